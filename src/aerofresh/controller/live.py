"""A policy that is told each outcome, for a base station, a testbed or another simulator."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aerofresh import limits
from aerofresh.arrays import Array
from aerofresh.controller import compiled, saving
from aerofresh.controller.compiled import Carried
from aerofresh.controller.decisions import Decision, Decisions, TeamDecision
from aerofresh.controller.earlier import earlier_meaning
from aerofresh.controller.ids import Ids
from aerofresh.controller.reports import NOBODY, Report, Reports, check_whole
from aerofresh.controller.run import Run
from aerofresh.errors import InputError
from aerofresh.io import outputs
from aerofresh.own_code import errors_from_callbacks
from aerofresh.policies.adapters.host_policy import HostPolicy
from aerofresh.policies.briefing import fit_policy
from aerofresh.policies.index.scheduler import Scheduler
from aerofresh.policies.registry import resolve
from aerofresh.radio.link import NO_LINK_DB
from aerofresh.rollout.metrics import Tally
from aerofresh.scenario import load_scenario
from aerofresh.scenario.model import Floats, Scenario
from aerofresh.studies.progress import Progress, silent
from aerofresh.studies.trial import default_frames
from aerofresh.world import Action, build_world, scored_frames
from aerofresh.world.duty_cycle import LONG_AGO
from aerofresh.world.slot import NO_READING

CLOCK_SLOTS = 2**31  # the clock that a policy sees is int32, and starts again here
AMENDABLE_SLOTS = 100
_MOST_CARRIED_SLOTS = 2_000_000  # of a gap; a longer one would take minutes to play, so the policy starts again


class _Turn(NamedTuple):
    """A slot in which the policy has acted, and whose outcome it has yet to hear."""

    carried: Carried
    action: Action
    polled: list[int]  # by each UAV, as in the action, which is slow to read
    measured_db: Array
    seen_db: Floats


class _Played(NamedTuple):
    """All that it takes to play a slot again."""

    turn: _Turn
    report: Report
    age_sum: float  # these two as they were before it
    tally: Tally


class Controller:
    """Call `decide`, carry the decision out, and `report` its outcome, slot after slot.

    It runs without a last slot, from `clock`. With `mission=K` it runs for one frame, or one run of continuous service,
    and decides as in the Kth of the `frames` that `compare` scores with this `seed`.
    """

    @errors_from_callbacks()
    def __init__(
        self,
        scenario: Any = "paper",
        policy: Any = "lookahead",
        *,
        seed: int = 0,
        set: Any = None,
        clock: int | None = None,
        mission: int | None = None,
        frames: int | None = None,
        progress: Progress = silent,
    ) -> None:
        scenario = load_scenario(scenario, set)
        self._recipe, self._seed, self._mission, self._progress = resolve(policy), seed, mission, progress
        frames = default_frames(scenario) if frames is None else frames
        check_whole("frames", frames, 1, limits.MAX_FRAMES)
        check_whole("mission", mission or 0, 0, frames - 1)
        check_whole("clock", clock or 0, 0, CLOCK_SLOTS - 1)
        self._given_clock = clock
        self._prepare(scenario, frames, clock)

    def _prepare(self, scenario: Scenario, frames: int, clock: int | None) -> None:
        recipe, seed, mission, world = self._recipe, self._seed, self._mission, build_world(scenario)
        streams, clocks, charges = scored_frames(scenario, frames, seed)
        if clock is None:
            clock = 0 if mission is None else clocks[mission]
        self.scenario, self._decisions = scenario, Decisions(scenario, world.site)
        self._frames, self._charge = frames, None if charges is None or mission is None else charges[mission]
        self._run = Run(scenario, is_mission=mission is not None)
        self._identity = {
            "scenario": scenario.fingerprint(),
            "policy": recipe.checksum or recipe.name,
            "seed": int(seed),
            "mission": mission and int(mission),
        }
        self.ids = Ids(scenario)
        fitted = fit_policy(recipe, scenario, world, seed, partial(self._progress, f"Training {recipe.name}"))
        self._host_site, self._reports = world.site, Reports(scenario, world.site, self.ids)
        self._no_polls = Report.of_misses([NOBODY] * world.site.uav_count)
        self._site, self._policy = jax.device_put((world.site, fitted.policy))
        self._carried = compiled.begin(self._site, self._policy, np.int32(clock), streams[mission or 0], self._charge)
        self.slot = 0
        self._age_sum, self._tally = 0.0, Tally.empty(world.site)
        self._measured_db = self._reports.measured_db()
        self._pending: tuple[Decision | TeamDecision, _Turn] | None = None
        self._recent: deque[_Played] = deque(maxlen=AMENDABLE_SLOTS)
        if not isinstance(self._policy, HostPolicy):  # which is not pure, and so cannot be tried out
            carried, told = self._carried, self._no_polls.packed(world.site)
            for _ in range(2):  # compile now, not in the first slots
                _, memory, action = compiled.decide(self._site, self._policy, carried, self._measured_db)
                carried = carried._replace(memory=memory)
                carried = compiled.report(self._site, self._policy, carried, action, told, *self._rules)

    @property
    def clock(self) -> int:
        """This slot's number on the clock of the rhythms or the log."""
        return int(np.asarray(self._carried.state.clock))  # JAX's own conversion takes several times as long

    @property
    def ages(self) -> Array:
        """Each device's age in slots."""
        return np.array(self._carried.state.age)

    @property
    def esa(self) -> float | None:
        """The mean age over the slots so far, or None while there is none.

        In continuous service it is for the served devices, and leaves the warm-up out once that is over.
        """
        if self.scenario.service is None:
            return self._age_sum / self.slot if self.slot else None
        esa = float(self._tally.measures(self._host_site)["esa"])
        return None if np.isnan(esa) else esa

    @property
    def unserved(self) -> tuple[str, ...]:
        """The ids of the devices that were never in reach, or in continuous service never heard, in those slots."""
        tally = self._tally
        if self.scenario.service is None:
            tally = tally._replace(heard=np.ones_like(tally.heard))
        unserved = tally.measures(self._host_site)["unserved"]
        return tuple(self.scenario.fleet.ids[index] for index in np.flatnonzero(unserved))

    @property
    def finished(self) -> bool:
        return self._mission is not None and self.slot >= self.scenario.played_slots

    @errors_from_callbacks()
    def decide(self, snr_db: Any = None) -> Decision | TeamDecision:
        """The decision for this slot, which stands until it is reported or new SNRs are given.

        `snr_db` has measured SNRs, in the fleet's order or by id. The model fills in those that are missing or None.
        With several UAVs it is a list with those of each, and the decision has each one's part in `uavs`.
        """
        if self.finished:
            raise InputError(f"The mission ended after its {self.slot:,} slots. Start another.")
        if snr_db is not None:
            self._measured_db, self._pending = self._reports.measured_db(snr_db), None
        if self._pending is None:
            if self._keeps_objects:  # which cannot be taken back to an earlier slot
                self._recent.clear()
            turn, *places_m = self._turn(self._measured_db)
            self._pending = self._decisions.made(self.slot, self.clock, turn.polled, *places_m), turn
        return self._pending[0]

    @errors_from_callbacks()
    def report(self, delivered: Any, reading_age: Any = 0, snr_db: Any = None, overheard: Iterable[str] = ()) -> None:
        """End the slot. `reading_age` counts the slots since a buffered reading was taken; `snr_db` is for the next.

        `delivered` and `reading_age` may be lists with a value for each UAV, or have values by the polled devices' ids.
        `overheard` has the ids of the devices whose uplinks arrived with no aim, over the direct link or a relay.
        """
        if self._pending is None:
            raise InputError(f"Slot {self.slot} has no decision to report on. Call decide() first.")
        turn = self._pending[1]
        report = self._reports.report(self.slot, turn.polled, delivered, reading_age, overheard)
        self._measured_db = self._reports.measured_db(snr_db)
        self._end_slot(turn, report)

    @errors_from_callbacks()
    def skip(self, slots: int, snr_db: Any = None) -> None:
        """Let this slot and those after it pass with nobody polled. `snr_db` is for the slot that follows them.

        Each UAV flies to the last target that it was given, and waits there.
        """
        check_whole("slots", slots, 0, CLOCK_SLOTS)
        measured_db, end = self._reports.measured_db(snr_db), self.slot + int(slots)
        while self.slot < end and not self.finished:
            action = compiled.waiting(self._host_site)
            if self._pending is not None:
                action = action._replace(move_m=self._pending[1].action.move_m)
            self._end_slot(self._turn_as(action, self._reports.measured_db()), self._no_polls)
            self._measured_db = measured_db
            if self._mission is None and end - self.slot > AMENDABLE_SLOTS:
                self._leap(end - self.slot - 1)

    def awaits(self, slot: int, device: int) -> bool:
        """Whether a reading of the device with this index can still count for this slot, or for a recent one."""
        if slot == self.slot and self._pending is not None:
            report = Report.of_misses(self._pending[1].polled)
        elif 0 < self.slot - slot <= len(self._recent):
            report = self._recent[slot - self.slot].report
        else:
            return False
        if not 0 <= device < self._host_site.device_count:
            return False
        if device in report.polled:
            return device not in report.senders
        return self._host_site.overhears and device not in report.overheard

    @errors_from_callbacks()
    def amend(self, slot: int, device: int | None = None) -> None:
        """A recent slot did bring a new reading: from the device that it polled, or from one that was overheard.

        `device` is its index, which several UAVs need. The policy hears that slot and those since then again, with the
        polls and moves that were really made.
        """
        if device is None and self._host_site.uav_count > 1:
            raise InputError("Several UAVs polled in that slot. Give the index of the device: amend(slot, index).")
        is_recent = 0 < self.slot - slot <= len(self._recent)
        device = self._recent[slot - self.slot].turn.polled[0] if is_recent and device is None else device
        if not is_recent or device is None or not self.awaits(slot, device):
            raise InputError(f"Slot {slot} is not among the last {len(self._recent)} slots, or was no missed poll.")
        late, *since = reversed([self._recent.pop() for _ in range(self.slot - slot)])
        self.slot, self._age_sum, self._tally = slot, late.age_sum, late.tally
        self._end_slot(late.turn, late.report.with_arrival(device, self._host_site.overhears))
        for played in since:
            self._end_slot(self._turn_as(played.turn.action, played.turn.measured_db), played.report)

    def save(self, path: outputs.StrPath) -> None:
        """Write all that `resume` needs to take the same decisions from here on."""
        saving.save(Path(path), self._identity, self._snapshot())

    def resume(self, path: outputs.StrPath) -> None:
        """Go on from a saved state. This controller must have the same scenario, policy, seed and mission.

        If it was given a later `clock` than the state's, the slots in between pass with nobody polled.
        """
        stored = saving.read(Path(path))
        fingerprint, earlier = stored.identity.get("scenario"), None
        if fingerprint != self._identity["scenario"]:
            earlier = earlier_meaning(self.scenario, fingerprint)
        stored.check_identity(self._identity | ({} if earlier is None else {"scenario": fingerprint}))
        if earlier is not None:
            # A mission that began as a frame ends as one.
            scenario = earlier.scenario if self._mission is None else earlier.framed or earlier.scenario
            if scenario is not self.scenario:
                self._prepare(scenario, max(self._frames, (self._mission or 0) + 1), None)
            self._identity["scenario"] = fingerprint
        saved = stored.restored(self._snapshot(), self._layouts(stored))
        self._policy, self._carried = jax.device_put((saved["policy"], saved["carried"]))
        self._measured_db, self._tally, self._pending = saved["measured_db"], saved["tally"], None
        self.slot, self._age_sum = int(saved["slot"]), float(saved["age_sum"])
        self._recent.clear()
        if self._given_clock is not None and self._given_clock > self.clock and not self.finished:
            self.decide()  # each UAV was given this slot's target before the restart
            self.skip(self._given_clock - self.clock)

    def _layouts(self, stored: saving.Stored) -> Iterator[dict[str, Any]]:
        """The structures that a saved state can have: an earlier fit may have found another kind of route or rhythm."""
        snapshot = self._snapshot()
        yield snapshot
        if isinstance(self._policy, Scheduler):
            for policy in saving.scheduler_layouts(self._policy, stored):
                carried = jax.eval_shape(
                    compiled.begin, self._site, policy, self._carried.state.clock, self._carried.stream
                )
                yield snapshot | {"policy": policy, "carried": carried}

    def _snapshot(self) -> dict[str, Any]:
        if self._keeps_objects:
            raise InputError(
                f"{self._policy.what} keeps Python objects, which cannot be saved. "
                "Write it as a function of what is seen, or as a JAX policy, or run it without a saved state."
            )
        return {
            "policy": self._policy,
            "carried": self._carried,
            "measured_db": self._measured_db,
            "slot": np.int64(self.slot),
            "age_sum": np.float64(self._age_sum),
            "tally": self._tally,
        }

    @property
    def _keeps_objects(self) -> bool:
        return isinstance(self._policy, HostPolicy) and not self._policy.stateless

    @property
    def _rules(self) -> tuple[Array | None, bool]:
        """`played_slots` and `endless_frame`, for `compiled.report`."""
        continuous = self.scenario.service is not None
        backs_off_itself = continuous and isinstance(self._policy, Scheduler)
        played_slots = None if backs_off_itself else np.int32(self.scenario.played_slots)
        return played_slots, self._mission is None and not continuous

    def _turn(self, measured_db: Array) -> tuple[_Turn, Floats, Floats]:
        """Let the policy act. With the turn come the UAVs' positions and their targets."""
        packed, memory, action = compiled.decide(self._site, self._policy, self._carried, measured_db)
        rows, carried = np.array(packed, float), self._carried._replace(memory=memory)
        turn = _Turn(carried, action, rows[:, 0].astype(int).tolist(), measured_db, rows[:, 7:])
        return turn, rows[:, 1:4], rows[:, 4:7]

    def _turn_as(self, action: Action, measured_db: Array) -> _Turn:
        """A turn in which `action` is carried out, whatever the policy would choose."""
        turn, devices = self._turn(measured_db)[0], np.asarray(action.device)
        polled = devices.ravel().tolist()
        if polled not in (self._no_polls.polled, turn.polled):
            # A policy notes whom it chose, so each UAV is shown no link but that of the device which it polled.
            is_polled = np.arange(self._host_site.device_count) == devices[..., None]
            only_db = np.where(is_polled, measured_db, np.float32(NO_LINK_DB))
            turn = turn._replace(carried=self._turn(only_db)[0].carried)
        return turn._replace(action=action, polled=polled)

    def _end_slot(self, turn: _Turn, report: Report) -> None:
        self._recent.append(_Played(turn, report, self._age_sum, self._tally))
        if any(report.reading_age):
            report = report.without_old_readings(self.ages)
        told = report.packed(self._host_site)
        self._carried = compiled.report(self._site, self._policy, turn.carried, turn.action, told, *self._rules)
        self._pending = None
        self._measure(turn.seen_db, [*report.senders, *report.overheard])
        self.slot += 1
        if (restart := self._run.restart_at(self.slot)) is not None:
            begun = compiled.begin(self._site, self._policy, restart.clock, self._carried.stream, self._charge)
            self._carried = begun._replace(slot=jnp.uint32(restart.noise_slot))

    def _leap(self, slots: int) -> None:
        """Many slots with nobody polled. Every age grows by 1 in each, so their sums need no loop."""
        age, weight, tally = self.ages.astype(float), self.scenario.fleet.weight, self._tally
        self._age_sum += slots * float(np.average(age, weights=weight) + (slots + 1) / 2)
        unscored_slots = self._run.warmup_slots - self.slot
        if 0 <= unscored_slots < slots:
            tally = Tally.empty(self._host_site)
        else:
            unscored_slots = 0
        scored_slots, mean_age = slots - unscored_slots, age + (unscored_slots + 1 + slots) / 2
        self._tally = tally._replace(slots=tally.slots + scored_slots, age_sum=tally.age_sum + scored_slots * mean_age)

        if slots <= _MOST_CARRIED_SLOTS:
            self._carried = compiled.idle(self._site, self._policy, self._carried, np.int32(slots), *self._rules)
        else:
            state = self._carried.state._replace(
                age=np.minimum(age + slots, NO_READING).astype(np.int32),
                clock=np.int32((self.clock + slots) % CLOCK_SLOTS),
            )
            if state.unheard_slots is not None:  # every rest has long since ended
                state = state._replace(unheard_slots=np.full(len(age), LONG_AGO, np.int32))
            memory = compiled.first_memory(self._site, self._policy, state)
            self._carried = jax.device_put(self._carried._replace(state=state, memory=memory))
        self.slot += slots
        self._recent.clear()

    def _measure(self, seen_db: Floats, senders: list[int]) -> None:
        """Add the slot that has just been played."""
        age, weight, run = self.ages, self.scenario.fleet.weight, self._run
        self._age_sum += float(age @ weight / weight.sum())
        if self.slot == run.warmup_slots:
            self._tally = Tally.empty(self._host_site)
        if (scored := run.scored(self.slot)) is not None:
            clock, lifetimes = scored
            self._tally = self._tally.added(lifetimes, np.array([clock]), seen_db[None], np.array([senders]), age[None])
