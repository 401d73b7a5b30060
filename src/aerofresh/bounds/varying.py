"""What the bound is told of a user's link whose true SNR varies.

A shown SNR tells nothing about who is awake, so only the true one matters. The bound is told the clock and the link's
random numbers in the very frames that are scored, which can only help it, and makes each chance a known sequence. For a
UAV that cannot move that sequence is exact. Otherwise the true SNR must rise with the nominal one, and is applied to
its ceiling (Eq. B14 of docs/methods.md).

Knowing the numbers loosens the bound, so they are withheld where no policy could learn them: where the shown SNR does
not read a slot's numbers, and the true one reads no earlier slot's. The bound is then told only that they are one of
several equally likely sets, and takes the mean chance over those. If the link reads nothing else, the upper confidence
limit of its mean chance serves all frames.

In continuous service a link with such hidden numbers and no clock has a mean chance for each run. Any other gets its
highest chance in the run, and is also bounded as a device that is awake wherever that chance is above 0, so that
outages count.

Axes: N slots, M devices, R frames or runs, S subproblems, and P pairs of a slot and a frame.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from aerofresh.arrays import Array, Scalar, ceil_div
from aerofresh.bounds.ceiling import ROUNDING_DB, Ceiling, can_move, perfect_links, success_ceiling
from aerofresh.errors import InputError
from aerofresh.own_code import blamed_on, errors_from_callbacks
from aerofresh.radio.link import Geometry, Link
from aerofresh.radio.own import checked_snr_db, in_equal_parts, is_monotone
from aerofresh.rollout.timetable import service_timetable
from aerofresh.scenario.model import Service
from aerofresh.world import Frame, Site, World
from aerofresh.world.draws import Use, uniforms
from aerofresh.world.variation import Now, Variation, as_played, probed

_TRUE = "true_snr_db"
_PATHS_AT_ONCE = 2**18
_MOST_SETS, _SET_WORK = 32, 20_000_000
_DISTINCT_SLOTS = 2**29  # after which the random numbers repeat
_FEWEST_SAMPLES, _MOST_SAMPLES = 1024, 65_536  # slots, for a mean chance
_PROBES, _PROBED_PATHS, _LATEST_CLOCK = 4096, 2**20, 100_000
_IRRELEVANT_DB = 30  # so far under the threshold, nothing arrives


class Foresight(NamedTuple):
    world: World
    nominal: Ceiling
    read: set[Any]  # by the true SNR, from `Now`
    is_hidden: bool  # whether its numbers of a slot are new in each, and are not behind the shown SNR too

    @property
    def is_steady(self) -> bool:
        """Whether each poll of a run has the same chance, whatever a policy has seen."""
        return "clock" not in self.read and (self.is_hidden or self.read <= {"frame"})

    def in_frames(
        self, frames: Frame, device: Int[np.ndarray, "S"], first_slot: Int[np.ndarray, "S"], slots: int, all_slots: int
    ) -> Float[np.ndarray, "N S"]:
        """A ceiling for one device in each frame. Fewer sets of numbers are tried where `all_slots` would take long."""
        sets = int(np.clip(_SET_WORK // (all_slots * _paths(self.world.site)), 1, _MOST_SETS)) if self.is_hidden else 1
        _, first, row = np.unique([frames.stream, first_slot], axis=1, return_index=True, return_inverse=True)
        frames, slot = frames.only(first), np.arange(slots)[:, None] + first_slot[first]
        parts = np.array_split(slot, min(ceil_div(slot.size * self.world.site.device_count, _SET_WORK), slots))
        by_part = (self._success_prob(frames, part, part + frames.clock, sets) for part in parts)
        return np.vstack([success_prob[:, row.ravel(), device] for success_prob in by_part])

    def mean_in_runs(self, runs: Frame) -> Float[np.ndarray, "R M"]:
        """Of a steady link."""
        count = np.clip(_SET_WORK // (len(runs.stream) * _paths(self.world.site)), _FEWEST_SAMPLES, _MOST_SAMPLES)
        slot = np.arange(count if self.is_hidden else 1)[:, None]
        by_run = (self._success_prob(runs.only([run]), slot, slot, 1) for run in range(len(runs.stream)))
        mean_prob = np.vstack([prob.mean(axis=0, dtype=float) for prob in by_run])
        return _upper_limit(mean_prob, len(slot)) if self.is_hidden else mean_prob

    def averaged(self, site: Site) -> Ceiling | None:
        """One ceiling for all frames, for a steady link with no numbers of a frame. None where it would take long."""
        nominal, paths = self.nominal, _paths(site)
        rows_db = nominal.payload_db.reshape(-1, 1, site.device_count).astype(np.float32)
        samples = min(_SET_WORK // (max(len(rows_db), 4) * paths), _MOST_SAMPLES) if self.is_hidden else 1
        if not self.is_steady or "frame" in self.read or (self.is_hidden and samples < 4 * _FEWEST_SAMPLES):
            return None
        when, no_direct = (np.zeros(1, np.uint32), *np.zeros((2, 1), np.int32)), np.zeros(1, np.float32)
        by_row = [_over_sets(self.world.site, self.world.variation, samples, *when, row, no_direct) for row in rows_db]
        prob = np.reshape(by_row, nominal.payload_db.shape).astype(float)
        return nominal.with_payload(site, _upper_limit(prob, samples) if self.is_hidden else prob)

    def in_runs(self, service: Service, runs: Frame) -> Iterator[tuple[Int[np.ndarray, "N"], Float[np.ndarray, "N M"]]]:
        """For each run: the slots that it plays, in the times of `Service`, and the ceiling in each."""
        timetable = service_timetable(service)
        assert timetable.blocks is not None
        time = timetable.blocks.first_clock[:, None] + np.arange(timetable.block_slots)
        slot = np.flatnonzero(time < timetable.blocks.end[:, None])
        time = time.ravel()[slot]
        for run, first_clock in enumerate(runs.clock):
            clock = time if service.first_report is not None else first_clock + slot
            yield time, self._success_prob(runs.only([run]), slot[:, None], clock[:, None], 1)[:, 0]

    @errors_from_callbacks()
    def _success_prob(
        self, frames: Frame, slot: Int[np.ndarray, "N R"], clock: Int[np.ndarray, "N R"], sets: int
    ) -> Float[np.ndarray, "N R M"]:
        site, nominal, count = self.world.site, self.nominal, len(frames.stream)
        by_class, stage = nominal.classes_in(frames), nominal.stage[slot.clip(max=len(nominal.stage) - 1)]
        nominal_db = nominal.payload_db[:, *by_class].astype(np.float32) if can_move(site) else None
        success_prob = np.empty((clock.size, site.device_count), np.float32)
        at_once = ceil_div(_PATHS_AT_ONCE, sets * _paths(site))
        for first in range(0, clock.size, at_once):  # all parts have one size, so that they compile once
            row, frame = np.divmod(np.arange(first, first + at_once).clip(max=clock.size - 1), count)
            pairs = frames.stream[frame], slot[row, frame].astype(np.int32), clock[row, frame].astype(np.int32)
            pair_db = None if nominal_db is None else nominal_db[stage[row, frame], frame]
            found = _over_sets(site, self.world.variation, sets, *pairs, pair_db, nominal.direct_prob[by_class][frame])
            success_prob[first : first + at_once] = np.asarray(found)[: clock.size - first]
        return success_prob.reshape(len(slot), count, -1)


def _upper_limit(mean_prob: Float[np.ndarray, "..."], samples: int) -> Float[np.ndarray, "..."]:
    """At least the upper end of Wilson's interval, at two standard errors."""
    return np.minimum(mean_prob + 2 * np.sqrt(mean_prob * (1 - mean_prob).clip(min=0) / samples) + 4 / samples, 1)


def _paths(site: Site) -> int:
    return site.uav_count * len(site.base_stations_m) * site.device_count


@jax.jit(static_argnames="sets")
def _over_sets(site: Site, variation: Variation, sets: int, *pairs: Array) -> Float[Array, "P M"]:
    """The mean over sets of the slot's numbers, the first of which is the one that is played."""

    def with_numbers(slot: Scalar, stream: Scalar, clock: Scalar, nominal_db: Array | None) -> Float[Array, "M"]:
        true_db = partial(variation.snr_db, _TRUE, Now(site, stream, slot, clock))
        if nominal_db is not None:
            return site.success_prob(_at_any_place(site, true_db, nominal_db + ROUNDING_DB) + ROUNDING_DB)
        draw = site.drawn(uniforms(stream, 0, Use.CLUTTER, site.device_count))
        snr_db = site.snr_db(as_played(site.starts_m), draw, true_db)
        return site.success_prob(snr_db.reshape(-1, site.device_count).max(axis=0) + ROUNDING_DB)

    def of_pair(stream: Scalar, slot: Scalar, clock: Scalar, nominal_db: Array | None, direct_prob: Array) -> Array:
        slots = slot + _DISTINCT_SLOTS // sets * np.arange(sets, dtype=np.int32)
        by_set = jax.vmap(with_numbers, (0, None, None, None))(slots, stream, clock, nominal_db)
        return jax.numpy.maximum(by_set, direct_prob).mean(axis=0)

    return jax.vmap(of_pair)(*pairs)


def _at_any_place(site: Site, true_db: Any, nominal_db: Float[Array, "M"]) -> Float[Array, "M"]:
    """With no geometry, and this nominal SNR on all of a device's paths."""
    by_path_db = true_db(nominal_db + np.zeros(_path_shape(site), np.float32), None)
    return by_path_db.reshape(-1, site.device_count).max(axis=0)


def _path_shape(site: Site) -> tuple[int, ...]:
    shape = len(site.base_stations_m), site.device_count
    return shape if site.uav_count == 1 else (site.uav_count, *shape)


class KnownLinks(NamedTuple):
    """All that the bound knows of the links. A poll's chance is the product of the two parts."""

    ceiling: Ceiling
    foresight: Foresight | None = None
    concession: str | None = None  # for a link that varies


def links_of(world: World, site: Site) -> KnownLinks:
    """For any link. `site` is the world's in float64."""
    variation = world.variation
    if variation is None or not variation.has(_TRUE):
        return KnownLinks(success_ceiling(site))
    follows_snr = site.has_ceiling and _rises_with_snr_alone(world.site, variation)
    if follows_snr or not can_move(site):
        read, shown = (probed(variation, method, world.site)[1] for method in (_TRUE, "shown_snr_db"))
        numbers = read - {"clock", "frame", "earlier"}
        is_hidden = bool(numbers) and "earlier" not in read and numbers.isdisjoint(shown)
        foresight = Foresight(world, success_ceiling(site), read, is_hidden)
        if follows_snr and (averaged := foresight.averaged(site)) is not None:
            return KnownLinks(
                averaged, concession="Your link's chance of success is known, as a mean over its numbers."
            )
        known = "its random numbers are known in advance"
        if is_hidden:
            known = "its numbers for a whole frame are known in advance, and a little about those of each slot"
        return KnownLinks(foresight.nominal.with_payload(site, 1.0), foresight, f"Your link's course and {known}.")
    if site.has_ceiling and variation.has("ceiling_snr_db"):
        assert site.link is not None
        stated = _StatedCeiling(site.link, variation.link)
        _check_stated(world.site, variation, stated)
        ceiling = success_ceiling(site._replace(link=stated))  # type: ignore[arg-type]
        return KnownLinks(ceiling, None, "Your link is always at its ceiling_snr_db.")
    remedy = "State a ceiling_snr_db, or set" if site.has_ceiling else "Set"
    return KnownLinks(
        perfect_links(site),
        concession="Every link works, because nothing limits your link's true SNR where the UAV may go. "
        f"{remedy} uav.climb_m_per_s = 0 and uav.speed_m_per_s = 0, for a tighter bound.",
    )


def _probes(site: Site) -> tuple[np.random.Generator, tuple[Array, Array, Array]]:
    """Streams, slots and clocks. Half the clocks are within a frame, and the others far beyond it."""
    generator, count = np.random.default_rng(0), int(np.clip(_PROBED_PATHS // _paths(site), 2, _PROBES))
    clock = generator.integers(np.resize([site.slots, _LATEST_CLOCK], count), dtype=np.int32)
    return generator, (generator.integers(2**32, size=count, dtype=np.uint32), clock, clock)


def _rises_with_snr_alone(site: Site, variation: Variation) -> bool:
    """Whether the true SNR is the same without the geometry, and never falls where some nominal SNRs rise."""

    def holds(worse_db: Array, better_db: Array, *when: Scalar) -> Bool[Array, ""]:
        def true_db(nominal_db: Array, geometry: Geometry | None = None) -> Array:
            snr_db = variation.snr_db(_TRUE, Now(site, *when), nominal_db, geometry)
            return snr_db.clip(min=site.threshold_db - _IRRELEVANT_DB)

        placed_db = true_db(worse_db, site.geometry(as_played(site.starts_m)))
        is_same = abs(placed_db - true_db(worse_db)) <= ROUNDING_DB
        return (is_same & (true_db(better_db) >= placed_db - 100 * ROUNDING_DB)).all()

    generator, when = _probes(site)
    uniform = generator.random((3, len(when[0]), *_path_shape(site)), np.float32)
    worse_db = site.threshold_db + 80 * uniform[0] - 40
    try:
        return bool(jax.jit(jax.vmap(holds))(worse_db, worse_db + 20 * uniform[1] * (uniform[2] > 0.5), *when).all())
    except InputError:  # it needs the geometry; any other fault shows when it is played
        return False


@dataclass(frozen=True)
class _StatedCeiling:
    """A link whose SNR is the user's `ceiling_snr_db`."""

    nominal: Link
    link: Any

    def snr_db(self, sent_dbm: Array, geometry: Geometry) -> Array:
        return in_equal_parts(self.over, self.nominal.snr_db(sent_dbm, geometry), geometry)

    def over(self, nominal_db: Array, geometry: Geometry) -> Array:
        with blamed_on("Your link's ceiling_snr_db"):
            ceiling_db = self.link.ceiling_snr_db(nominal_db, geometry._replace(positions_m=None))
            return checked_snr_db(ceiling_db, nominal_db, refuse_nan=True)


def _check_stated(site: Site, variation: Variation, stated: _StatedCeiling) -> None:
    if not is_monotone(stated, len(site.base_stations_m)):
        raise InputError(
            "Your link's ceiling_snr_db falls somewhere as the power or a cosine rises, or as a hop shortens, so it "
            "gives no lower bound. Make it monotone, or leave it out."
        )

    def excess_db(position_m: Array, *when: Scalar) -> Float[Array, "M"]:
        def excess(nominal_db: Array, geometry: Geometry) -> Array:
            return variation.snr_db(_TRUE, Now(site, *when), nominal_db, geometry) - stated.over(nominal_db, geometry)

        return site._replace(direct=None).snr_db(position_m, None, excess).max()

    generator, when = _probes(site)
    count, limits = len(when[0]), site.limits
    positions_m = np.tile(site.starts_m, (count, 1, 1))
    positions_m[..., 2] = np.geomspace(limits.min_altitude_m, limits.max_altitude_m, count)[:, None]
    if limits.travel_m is not None:  # on the way between any two of the devices and base stations
        ends_m = generator.choice(np.vstack([site.devices_m, site.base_stations_m])[:, :2], (2, count, site.uav_count))
        positions_m[..., :2] = ends_m[0] + generator.random((count, 1, 1)) ** 2 * (ends_m[1] - ends_m[0])
    if (most_db := float(jax.jit(jax.vmap(excess_db))(as_played(positions_m), *when).max())) > ROUNDING_DB:
        raise InputError(
            f"Your link's true_snr_db exceeds its ceiling_snr_db by {most_db:.3g} dB in a simulated slot, so the lower "
            "bound would not hold. Raise the ceiling, or leave it out."
        )
