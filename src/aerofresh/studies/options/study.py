"""Score each way of reaching the devices, and recommend the simplest that meets the target."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from aerofresh.errors import InputError
from aerofresh.own_code import errors_from_callbacks
from aerofresh.radio.fresnel import hop_profile
from aerofresh.results.options import Option, Options, Path
from aerofresh.scenario import load_scenario
from aerofresh.scenario.model import Floats, Scenario
from aerofresh.scenario.schema import OptionName, OptionsKeys
from aerofresh.studies.options.choices import CHOOSERS, Inapplicable, choices, max_spreading_factor
from aerofresh.studies.options.judge import Judge
from aerofresh.studies.plan.design import target_of
from aerofresh.studies.progress import Progress, silent
from aerofresh.world import build_site
from aerofresh.world.terrain import Traced

_WITHIN_1_PERCENT = 1.01
_BLOCKED_DB = 6.0  # the loss of a ray that grazes a knife edge


@errors_from_callbacks()
def options(
    scenario: Any,
    target_esa: float | str | None = None,
    *,
    target_worst_age: float | str | None = None,
    allow_unserved: int = 0,
    margin_db: float | None = None,
    frames: int | None = None,
    seed: int = 0,
    set: Any = None,
    progress: Progress = silent,
) -> Options:
    """Score no UAV, another spreading factor, a taller mast, a second gateway, a relay and a surface.

    The targets and the margin are as for `plan`. Each option's `scenario` is the one to deploy, and `compare` scores
    `lookahead` on it to the same figures.
    """
    scenario = load_scenario(scenario, set)
    if not scenario.settings.channel.is_physical:
        raise InputError(
            f"{scenario.name} has the paper's channel, which has no direct link to weigh a UAV against. "
            'Set channel.model = "physical", or try `aerofresh options valley --target-esa 10min`.'
        )
    target = target_of(scenario, target_esa, target_worst_age, allow_unserved, margin_db)
    judge, slot_s = Judge(scenario, target, frames, seed), scenario.settings.frame.slot_s
    rows: list[Option] = []
    progress("Scoring options", 0, len(CHOOSERS))
    for name, choice in choices(scenario, judge):
        if isinstance(choice, Inapplicable):
            rows.append(Option(name, why_not=choice.why_not, fault=choice.fault))
        else:
            rows.append(judge.option(name, choice))
        progress("Scoring options", len(rows), len(CHOOSERS))

    recommended = next((row for row in rows if row.meets_target), None)
    nearest = None if recommended else _nearest(rows, judge, target.allow_unserved)
    return Options(
        scenario=scenario,
        recommended=recommended.name if recommended else None,
        nearest=nearest.name if nearest else None,
        options=tuple(nearest if nearest and nearest.name == row.name else row for row in rows),
        target_esa_s=target.esa and target.esa * slot_s,
        target_worst_age_s=target.worst_age and target.worst_age * slot_s,
        allow_unserved=target.allow_unserved,
        margin_db=target.margin_db,
        max_mast_m=(scenario.settings.options or OptionsKeys()).max_mast_m,
        max_spreading_factor=max_spreading_factor(scenario),
        paths=_paths(scenario, recommended or nearest),
        frames=frames,
        seed=seed,
    )


def _nearest(rows: list[Option], judge: Judge, allow_unserved: int) -> Option | None:
    """Of those that leave the fewest devices too many unserved, the simplest that is about the freshest."""
    scored = [(row, row.scenario, row.with_margin) for row in rows if row.scenario and row.with_margin]
    too_many = [max(len(found.unserved) - allow_unserved, 0) for _, _, found in scored]
    near = [one for one, count in zip(scored, too_many, strict=True) if count == min(too_many)]
    if not near:
        return None
    if min(too_many) == 0:
        shortfalls = np.array([judge.confirmation(variant).shortfall for _, variant, _ in near])
        near = near[int((shortfalls <= _WITHIN_1_PERCENT * shortfalls.min()).argmax()) :]
    row, variant, _ = near[0]
    return replace(row, with_margin=judge.confirmation(variant).with_margin)


def _paths(scenario: Scenario, named: Option | None) -> tuple[Path, ...]:
    """Of the device whose direct link the map blocks most. An option that moves no antenna has no path of its own."""
    terrain, fleet = build_site(scenario, np.float64, traced=True).terrain, scenario.fleet
    if not isinstance(terrain, Traced):
        return ()
    blocked_db = terrain.diffraction_db(*terrain.ends).min(axis=0) * (fleet.weight > 0)
    if blocked_db[device := int(blocked_db.argmax())] < _BLOCKED_DB:
        return ()
    paths = [_path("as-is", scenario, device, None)]
    if named is not None and named.scenario is not None and named.name not in ("as-is", "spreading-factor"):
        paths.append(_path(named.name, named.scenario, device, named.stations_m))
    return tuple(paths)


def _path(name: OptionName, scenario: Scenario, device: int, uavs_m: Floats | None) -> Path:
    """Each hop goes to the antenna that the map blocks least."""
    terrain = build_site(scenario, np.float64, traced=True).terrain
    assert isinstance(terrain, Traced)
    ends_m = [terrain.ends.devices_m[device]]
    via_m = [] if uavs_m is None else [uavs_m.reshape(-1, 3) - terrain.origin_m]
    for antennas_m in (*via_m, terrain.ends.base_stations_m):
        ends_m.append(antennas_m[terrain.diffraction_db(antennas_m, ends_m[-1]).argmin()])
    ends_m = [end_m + terrain.origin_m for end_m in ends_m]
    hops = (hop_profile(terrain.ground, *pair, terrain.wavelength_m) for pair in pairwise(ends_m))
    return Path(name, scenario.fleet.ids[device], tuple(hops))
