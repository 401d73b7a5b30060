"""What a plan can solve for, and the search for its least setting that meets a target.

Each design variable has whole-number settings, whose distances the search measures in dB.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from aerofresh import limits
from aerofresh.scenario import load_scenario
from aerofresh.scenario.model import Scenario
from aerofresh.scenario.payload import largest_panel, panel_keys

_STEP_DB = 6.0206  # twice the elements
_FINEST_DB = 0.04  # half a per cent of the elements
_CURVE_DB = (-12, -6, -3, 3, 6)
_WITHIN_1_PERCENT = 1.01
_MOST_REJECTIONS = 8  # by then more has stopped helping, and only chance decides


class DesignVariable(Protocol):
    least: int
    start: int
    most: int
    may_peak: bool  # whether a setting can do worse than a lower one, by more than chance
    is_costly: bool  # whether a trial takes longer at a higher setting, so that the search must work upwards

    def shifted(self, setting: int, gain_db: float) -> int:
        """The setting that adds about this much to the link budget. It may lie outside the variable's range."""

    def gain_db(self, setting: int) -> float:
        """The setting's part in the link budget, up to a constant."""

    def tenth_less(self, setting: int) -> int: ...

    def applied(self, setting: int) -> Scenario: ...


class _Count:
    """A number of things. Twice as many are 6 dB more, as a panel's elements are."""

    least = 1

    def shifted(self, setting: int, gain_db: float) -> int:
        return round(setting * 10 ** (gain_db / 20))

    def gain_db(self, setting: int) -> float:
        return 20 * math.log10(setting)

    def tenth_less(self, setting: int) -> int:
        return setting * 9 // 10


class Elements(_Count):
    """Of a panel that the UAV can fly, whatever the scenario's own payload is."""

    is_costly = False

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self.most = scenario, largest_panel(scenario.settings).elements
        self.start = min(scenario.settings.ris.elements, self.most)
        # A real panel's weight shortens the sorties, and its narrower beam loses more to pointing error.
        self.may_peak = scenario.settings.channel.is_physical

    def applied(self, setting: int) -> Scenario:
        return load_scenario(self._scenario, panel_keys(self._scenario.settings, setting))


class Power:
    """The fleet's highest transmit power, in tenths of a dBm. Powers from a file keep their differences."""

    least, most = (10 * power_dbm for power_dbm in limits.PLANNED_POWER_DBM)
    may_peak = is_costly = False

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.start = int(np.clip(round(10 * scenario.fleet.power_dbm.max()), self.least, self.most))

    def shifted(self, setting: int, gain_db: float) -> int:
        return setting + round(10 * gain_db)

    def gain_db(self, setting: int) -> float:
        return setting / 10

    def tenth_less(self, setting: int) -> int:
        return self.shifted(setting, 10 * math.log10(0.9))

    def applied(self, setting: int) -> Scenario:
        fleet, devices = self._scenario.fleet, self._scenario.settings.devices
        if devices.file is None and devices.power_shift_db is None:
            return load_scenario(self._scenario, {"devices.power_dbm": setting / 10})
        # A device file may give powers of its own, which only a shift of them all can change.
        shift_db = (devices.power_shift_db or 0) + setting / 10 - float(fleet.power_dbm.max())
        return load_scenario(self._scenario, {"devices.power_shift_db": round(shift_db, 6)})


class Uavs(_Count):
    """On station at one time, each with the scenario's own payload."""

    start, may_peak, is_costly = 1, False, True

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.most = min(self.applied(1).room_for_uavs, limits.MOST_PLANNED_UAVS)

    def applied(self, setting: int) -> Scenario:
        return load_scenario(self._scenario, {"uav.count": setting})


DESIGN_VARIABLES: dict[str, Callable[[Scenario], DesignVariable]] = {"elements": Elements, "power": Power, "uavs": Uavs}


class Search:
    """A bisection for costly, noisy trials, in which more gain is only nearly always better.

    `shortfall` gives an age over its target, so a setting meets the target at 1 or less.
    """

    def __init__(self, variable: DesignVariable, shortfall: Callable[[int], float]) -> None:
        self._variable, self._shortfall = variable, shortfall
        self._tried: dict[int, float] = {}

    def least(self, confirmed: Callable[[int], bool]) -> int | None:
        """The least setting that meets the target and is then `confirmed`, if any. A tenth less does not meet it."""
        rejected: set[int] = set()
        while (setting := self._least_but(rejected)) is not None:
            if confirmed(setting):
                return setting
            rejected |= {lower for lower in self._tried if lower <= setting}
        return None

    def nearest_miss(self) -> int:
        """The least setting that does nearly as well as any; the scenario's own where the variable changes nothing."""
        tried = {setting: shortfall for setting, shortfall in self._tried.items() if setting < self._variable.most}
        if not tried:
            return self._variable.most
        best, worst = min(tried.values()), max(tried.values())
        if best > self._tried.get(self._variable.most, math.inf) * _WITHIN_1_PERCENT:
            return self._variable.most
        if best == worst or (self._variable.may_peak and worst <= best * _WITHIN_1_PERCENT):
            return self._variable.start
        # Where even the best saves little, being close to it must mean saving nearly as much.
        enough = min(best * _WITHIN_1_PERCENT, best + (worst - best) / 20)
        return min(setting for setting, shortfall in tried.items() if shortfall <= enough)

    def _least_but(self, rejected: set[int]) -> int | None:
        variable = self._variable
        self._try(variable.start)
        while True:
            answer = min((one for one in self._tried.keys() - rejected if self._tried[one] <= 1), default=None)
            wanted = self._larger(rejected) if answer is None else self._smaller(answer, rejected)
            if wanted is None:
                return answer
            self._try(wanted)

    def _larger(self, rejected: set[int]) -> int | None:
        """Nothing meets the target yet: climb until more stops helping, then descend until less does harm."""
        variable = self._variable
        if variable.is_costly:
            return self._upwards()
        if variable.most not in self._tried:
            return variable.most
        if variable.may_peak:
            return self._towards_peak()
        highest = max(self._tried.keys() - {variable.most}, default=variable.most)
        levelled = self._tried[variable.most] * _WITHIN_1_PERCENT
        if variable.most not in rejected and self._tried[highest] > levelled:
            return self._untried([variable.shifted(highest, _STEP_DB)])
        lowest = min(self._tried)
        return self._untried([variable.shifted(lowest, -_STEP_DB)]) if self._tried[lowest] <= levelled else None

    def _upwards(self) -> int | None:
        """Half as much again, unless the two highest settings did no good, and neither met the target."""
        settings = sorted(self._tried)
        shortfalls = [self._tried[setting] for setting in settings]
        if len(settings) > 2 and min(shortfalls[-2:]) > max(min(shortfalls[:-2]) / _WITHIN_1_PERCENT, 1):
            return None
        return self._untried([max(settings[-1] + 1, settings[-1] * 3 // 2)])

    def _towards_peak(self) -> int | None:
        """Try every doubling up to the most, descend until less does harm, and then look to each side of the best."""
        variable, best = self._variable, min(self._tried, key=self._tried.__getitem__)
        wanted = [variable.start]
        while wanted[-1] < variable.most:
            wanted.append(variable.shifted(wanted[-1], _STEP_DB))
        if self._tried[lowest := min(self._tried)] <= self._tried[best] * _WITHIN_1_PERCENT:
            wanted.append(variable.shifted(lowest, -_STEP_DB))
        beside = [variable.shifted(best, gain_db) for gain_db in (-_STEP_DB / 2, _STEP_DB / 2)]
        return self._untried([*wanted, *filter(self._is_in_a_gap, beside)])

    def _smaller(self, answer: int, rejected: set[int]) -> int | None:
        """Narrow the gap below the answer, then check a tenth less, then fill in the curve."""
        variable = self._variable
        below = max((one for one in self._tried if one < answer), default=None)
        if below is None:
            return self._untried([variable.shifted(answer, -_STEP_DB)])
        gap_db = variable.gain_db(answer) - variable.gain_db(below)
        # Once the confirmation has rejected a setting, the answer is marginal, and a finer step would be rejected too.
        rejections = sum(self._tried[one] <= 1 for one in rejected)
        if rejections > _MOST_REJECTIONS:
            return None
        finest_db = _FINEST_DB * 3**rejections
        closer = [variable.shifted(below, min(gap_db / 2, _STEP_DB))] if gap_db > finest_db else []
        around = [variable.shifted(answer, gain_db) for gain_db in _CURVE_DB if not variable.is_costly]
        return self._untried([*closer, variable.tenth_less(answer), *filter(self._is_in_a_gap, around)])

    def _is_in_a_gap(self, setting: int) -> bool:
        gain_db = self._variable.gain_db(max(setting, self._variable.least))
        return all(abs(gain_db - self._variable.gain_db(one)) > 1.5 for one in self._tried)

    def _untried(self, settings: list[int]) -> int | None:
        within = (min(max(setting, self._variable.least), self._variable.most) for setting in settings)
        return next((setting for setting in within if setting not in self._tried), None)

    def _try(self, setting: int) -> None:
        if setting not in self._tried:
            self._tried[setting] = self._shortfall(setting)
