"""Score a policy on many frames, a chunk at a time, so that memory does not grow with frames x slots x devices."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Shaped

from aerofresh.arrays import Array, Scalar, ceil_div, narrowed
from aerofresh.cores import in_threads, thread_count
from aerofresh.rollout.measure import Sums, measure, measures_of
from aerofresh.rollout.metrics import Airtime, GreatestAge, Metric, PeakAoi, PeaksOfFrame, Propulsion, StaleShare
from aerofresh.rollout.play import Policy, choose_strategy, for_each_frame
from aerofresh.rollout.timetable import Timetable, frame_timetable, service_timetable
from aerofresh.rollout.xla import Strategy, calls_python
from aerofresh.scenario.lorawan import uplink_s
from aerofresh.scenario.model import Scenario
from aerofresh.world import Frame, World
from aerofresh.world.traffic import UsersActivation

# Devices x frames in a chunk: a CPU is fastest inside its cache, a GPU needs work to fill it.
_CELLS = {"cpu": 2**15}
_ACCELERATOR_CELLS = 2**22
_FEWEST_FRAMES = 16  # frames in a chunk share the SNRs along a route
_HELD_NUMBERS = 2**22
_LEAST_THREADED_DEVICE_SLOTS = 10_000_000
_CURVE_POINTS = 100


class Score(NamedTuple):
    """A frame is also a run of continuous service. Means are over the frames that have a value, and NaN if none has."""

    frame_esa: Float[Array, "frames"]  # NaN for a run that serves nobody
    batch_esa: Float[Array, "frames batches"]
    counted: Bool[Array, "runs M"]  # whom each run's ESA is for. It has no rows for frames, which count everyone
    routes_m: Float[Array, "slots U 3"]  # in the first frame
    # Means:
    age_by_slot: Float[Array, "points"]
    unserved_share: Float[Array, "M"]
    mean_age: Float[Array, "M"]
    peak_age: Float[Array, "M"]
    peak_aoi: Float[Array, "M"]
    stale_share: Float[Array, "M"]
    airtime_share: Float[Array, "M"]
    power_w: Scalar  # while in the air; 0 with no UAV
    aloft_share: Scalar

    @property
    def route_m(self) -> Float[Array, "slots 3"]:
        """The first UAV's."""
        return self.routes_m[:, 0]


def timetable_of(scenario: Scenario) -> Timetable:
    if scenario.service is None:
        return frame_timetable(scenario.settings.frame.slots)
    return service_timetable(scenario.service)


def score_scenario(
    scenario: Scenario, world: World, policy: Policy, frames: Frame, timetable: Timetable | None = None
) -> Score:
    """With the scenario's frame or span, and all its measures."""
    frame = scenario.settings.frame
    metrics: list[Metric] = [Propulsion(scenario.aircraft.rotorcraft.power_w())] if scenario.settings.uav.count else []
    if scenario.service is None and world.empty_buffers is None and frame.slots < 2**15:
        metrics.append(PeaksOfFrame())
    else:
        metrics += [GreatestAge(), PeakAoi()]
    if frame.stale_after_s is not None:
        # Ages are whole slots, so rounding down changes nothing. A hair is added for the division's own rounding.
        metrics.append(StaleShare(min(int(frame.stale_after_s / frame.slot_s + 1e-6), 2**30)))
    if (lorawan := scenario.settings.lorawan) is not None:
        metrics.append(Airtime(uplink_s(lorawan) / frame.slot_s))
    return score(world, policy, frames, timetable or timetable_of(scenario), narrowed(metrics))


def score(
    world: World,
    policy: Policy,
    frames: Frame,
    timetable: Timetable | None = None,
    metrics: list[Metric] | None = None,
) -> Score:
    """By default on frames of `Site.slots`. A measure that `metrics` lacks is NaN, or 0 for the power."""
    timetable = timetable or frame_timetable(int(world.site.slots))
    metrics, site = metrics or [], jax.device_get(world.site)
    by_frame = []
    totals: dict[str, Array] = {}
    for number, sums in enumerate(_in_chunks(_score_chunk, frames, world, policy, timetable, metrics)):
        measured = measures_of(site, timetable, metrics, sums)
        counted = ~np.isnan(measured.mean_age) & (site.weight > 0)
        by_frame.append((measured.esa, measured.batch_esa, counted[:0].copy() if timetable.blocks is None else counted))
        of_ages = {"age_by_slot": measured.age_by_slot, "mean_age": measured.mean_age}
        for name, values in (of_ages | {"unserved_share": measured.unserved} | measured.others).items():
            totals[name] = totals.get(name, 0.0) + _sum_and_count(values)
        if number == 0 and sums.route_m is not None:
            routes_m = sums.route_m[0]
    means: dict[str, Array] = dict.fromkeys(
        ("peak_age", "peak_aoi", "stale_share", "airtime_share"), np.full(world.site.device_count, np.nan)
    )
    with np.errstate(invalid="ignore"):
        means |= {"power_w": 0.0, "aloft_share": 0.0} | {name: total / count for name, (total, count) in totals.items()}
    ages = means["age_by_slot"]
    means["age_by_slot"] = np.cumsum(ages) if timetable.blocks is None else _in_equal_parts(ages, timetable)
    esa, batch_esa, counted = (np.concatenate(parts) for parts in zip(*by_frame, strict=True))
    return Score(esa, batch_esa, counted, routes_m, **means)


def _sum_and_count(values: Shaped[np.ndarray, "frames *rest"]) -> Float[np.ndarray, "2 *rest"]:
    """Over the frames that have a value."""
    total = np.einsum("f...->...", values, dtype=np.result_type(values, np.float32))
    if not np.isnan(total).any():
        return np.array([total, np.full_like(total, len(values))], float)
    has_value = ~np.isnan(values)
    return np.array([np.einsum("f...->...", part, dtype=float) for part in (np.where(has_value, values, 0), has_value)])


def _in_equal_parts(age_by_block: Array, timetable: Timetable) -> Array:
    """The blocks at a stretch's ends are scored only in part, and a curve needs points that are evenly spaced."""
    slots = timetable.scored_slots()
    ages, ends = age_by_block[slots > 0], np.append(0, np.cumsum(slots[slots > 0]))
    edges = np.linspace(0, ends[-1], min(_CURVE_POINTS, ends[-1]) + 1)
    age_sums, known_slots = (
        np.diff(np.interp(edges, ends, np.append(0, np.cumsum(values * np.diff(ends)))))
        for values in (np.nan_to_num(ages), ~np.isnan(ages))
    )
    return age_sums / np.where(known_slots > 0, known_slots, np.nan)


def esa_and_unserved(world: World, policy: Policy, frames: Frame, timetable: Timetable) -> tuple[Array, Array]:
    """Each frame's ESA and unserved devices and nothing else, which compiles faster."""
    site = jax.device_get(world.site)
    parts = [measures_of(site, timetable, [], one) for one in _in_chunks(_esa_chunk, frames, world, policy, timetable)]
    return np.concatenate([part.esa for part in parts]), np.concatenate([part.unserved for part in parts])


def strategy_for(world: World, policy: Policy, frames: Frame, timetable: Timetable, count: int) -> Strategy:
    """For scoring `count` frames like these."""
    all_slots = count * timetable.block_count * timetable.block_slots
    return choose_strategy(world, policy, frames, _chunk_frames(world, timetable, count), all_slots)


def _chunk_frames(world: World, timetable: Timetable, frames: int) -> int:
    """All chunks have one size, so that they compile once."""
    devices = world.site.device_count
    route_slots = timetable.route_slots + (0 if timetable.blocks is None else timetable.block_slots)
    held_per_frame = route_slots * world.site.uav_count + timetable.block_count * devices // 8
    if isinstance(world.activation, UsersActivation):
        held_per_frame += world.activation.shape[0] * devices // 8
    most = max(_CELLS.get(jax.default_backend(), _ACCELERATOR_CELLS) // devices, _FEWEST_FRAMES)
    most = min(most, _HELD_NUMBERS // held_per_frame)
    return ceil_div(frames, ceil_div(frames, max(most, 1)))


def _in_chunks(
    function: Callable[..., Sums], frames: Frame, world: World, policy: Policy, timetable: Timetable, *others: Any
) -> Iterator[Sums]:
    """The chunks do not depend on the cores, so neither does the rounding of their sums."""
    count, site = len(frames.stream), world.site
    size, strategy = _chunk_frames(world, timetable, count), strategy_for(world, policy, frames, timetable, count)
    is_long = count * timetable.block_count * timetable.block_slots * site.device_count >= _LEAST_THREADED_DEVICE_SLOTS
    if is_long:
        size = min(size, strategy.frames_for_a_thread(count))
    compiled, on_device = strategy.jit(function), jax.device_put((world, policy, timetable, *others))

    def arguments(first: int) -> tuple[Any, ...]:
        return frames.only(np.minimum(np.arange(first, first + size), count - 1)), *on_device

    def play(first: int) -> Sums:
        return jax.tree.map(itemgetter(slice(count - first)), jax.device_get(compiled(*arguments(first))))

    firsts = range(0, count, size)
    has_idle_cores = is_long and strategy is not Strategy.ALL_CORES and len(firsts) > 1
    if has_idle_cores and not calls_python(compiled, *arguments(0)):  # a user's code need not be thread-safe
        return in_threads(play, firsts, thread_count(site.device_count, len(site.base_stations_m)))
    return map(play, firsts)


def _score_chunk(strategy: Strategy, frames: Frame, *shared: Any) -> Sums:
    """With the first frame's route alone."""
    sums = for_each_frame(strategy, measure, frames, *shared)
    return sums._replace(route_m=sums.route_m[:1])


def _esa_chunk(strategy: Strategy, frames: Frame, *shared: Any) -> Sums:
    def of_frame(frame: Frame, world: World, policy: Policy, timetable: Timetable) -> Sums:
        return measure(frame, world, policy, timetable, [])._replace(saved_age=None, route_m=None)

    return for_each_frame(strategy, of_frame, frames, *shared)
