"""Surrogates for a route's ESA: free of sampling noise, and quick enough for a search to rank thousands.

They are heuristics, good for ranking and no more. One stands for a frame, and one for continuous service.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from aerofresh.arrays import Array, Scalar, ceil_div, narrowed
from aerofresh.policies.choose import best_device
from aerofresh.policies.index.scheduler import Scheduler, index
from aerofresh.policies.routes.circuit import Circuit
from aerofresh.policies.routes.following import absence_slots
from aerofresh.policies.routes.frame_search import Routes
from aerofresh.policies.routes.gain_table import GainTable
from aerofresh.policies.routes.mean_age import periodic_mean_age
from aerofresh.policies.routes.route import Corners, Route, route_through
from aerofresh.radio.link import NO_LINK_DB
from aerofresh.rollout.statistics import MOST_UNSERVED_SHARE
from aerofresh.rollout.xla import QUICK_TO_COMPILE
from aerofresh.world import Site
from aerofresh.world.site import ChannelDraw

SAFE_MISS_PROB = 0.02  # a sample of runs seldom finds a device unserved that blockage cuts off so rarely
_CELLS_AT_ONCE = 2**18  # a cell is one device at one position under one draw of blockage
_MOST_FRAME_DEVICES, _FEWEST_STEPS = 128, 12
# Classes of the clutter draw, each by its worst. Two of them end where a device becomes unserved, and unsafe.
_QUANTILES = np.array([0.3, 0.6, 0.85, 1 - MOST_UNSERVED_SHARE, 1 - SAFE_MISS_PROB, 0.997], np.float32)
_CLASS_SHARES = np.diff([0, *_QUANTILES[:-1], 1]).astype(np.float32)
_LEAST_STEP_SLOTS, _LEAST_RATE = 1e-3, 1e-9
_DECISIVE = slice(3, 5)
# In the logarithm of the ESA: of a device that is unserved, and unsafe, and of the whole fleet's chance of a miss.
MISS_COSTS, _MISSED_FLEET_COST = np.array([4, 1], np.float32), 20.0


class FrameSurrogate(NamedTuple):
    """The index policy on expected ages, not drawn ones, so that one pass stands for all frames.

    Only blockage, which lasts a whole frame, needs several passes. A large fleet is thinned, and time with it, which
    leaves the polls per device as they were.
    """

    site: Site
    news_prob: Float[Array, "M"]
    los_draws: Float[Array, "passes M"]
    step_starts_slots: Float[Array, "T"]
    step_slots: Scalar

    @property
    def cells(self) -> int:
        return self.los_draws.size * len(self.step_starts_slots)

    @property
    def is_cut_short(self) -> bool:
        return bool(self.step_starts_slots[-1] + 1.5 * self.step_slots < self.site.slots)

    @jax.jit(compiler_options=QUICK_TO_COMPILE)
    def costs(self, routes: Routes) -> Float[Array, "N"]:
        """The ESA of each route through these corners."""
        site, slots = self.site, self.step_starts_slots

        def one_route(corners: Corners) -> Scalar:
            positions_m = route_through(site, corners).position_m(site, slots)
            snr_db = jax.vmap(lambda los_draw: site.snr_db(positions_m, site.drawn(los_draw)))(self.los_draws)
            return _frame_esa(site.success_prob(snr_db), site.weight, self.news_prob, self.step_slots)

        at_once = min(2 ** max(_CELLS_AT_ONCE // self.cells, 1).bit_length(), len(routes))
        return jax.lax.map(one_route, routes, batch_size=at_once)

    def cost(self, route: Route) -> Scalar:
        """The ESA of one route of any kind."""
        site, positions_m = self.site, route.position_m(self.site, self.step_starts_slots)
        snr_db = site.snr_db(positions_m[None], site.drawn(self.los_draws[:, None]))
        return float(_compiled_frame_esa(site.success_prob(snr_db), site.weight, self.news_prob, self.step_slots))


def _frame_esa(
    success_prob: Float[Array, "passes T M"],
    weight: Float[Array, "M"],
    news_prob: Float[Array, "M"],
    step_slots: Scalar,
) -> Scalar:
    steps, wait_steps = success_prob.shape[1], 1 / jnp.maximum(news_prob, 1e-6)

    def one_step(carried: tuple[Array, ...], step: tuple[Array, ...]) -> tuple[tuple[Array, ...], None]:
        (age, total), (delivery_prob, absence, steps_left) = carried, step
        device = best_device(index(weight * delivery_prob * age, age, wait_steps + absence, steps_left))
        age = jnp.where(jnp.arange(len(age)) == device, age * (1 - delivery_prob), age) + 1
        return (age, total + age), None

    def one_pass(success_prob: Float[Array, "T M"]) -> Scalar:
        by_step = (success_prob * news_prob, absence_slots(success_prob, news_prob), jnp.arange(steps, 0, -1.0))
        (_, total), _ = jax.lax.scan(one_step, (jnp.zeros_like(news_prob),) * 2, by_step)
        return (total * weight).mean()

    return jax.vmap(one_pass)(success_prob).mean() / steps * step_slots


_compiled_frame_esa = jax.jit(_frame_esa, compiler_options=QUICK_TO_COMPILE)


def mean_news_prob(scheduler: Scheduler) -> Float[Array, "M"]:
    """That a poll over a good link clears all the AoI that the network has added."""
    return np.ones_like(scheduler.rhythms.activity) if scheduler.buffered else scheduler.rhythms.mean_activity()


def frame_surrogate(
    scheduler: Scheduler, draw_count: int, generator: np.random.Generator, most_steps: int | None = None
) -> FrameSurrogate:
    """`draw_count` is passes x devices: a large fleet averages over blockage in fewer passes.

    With `most_steps`, only the beginning of a long frame is played.
    """
    site, news_prob = scheduler.site, mean_news_prob(scheduler)
    devices, slots, weight = site.device_count, int(site.slots), site.weight
    if scheduler.buffered:  # the network adds AoI only once there has been a reading
        weight = weight * (1 - (1 - scheduler.rhythms.mean_activity()) ** (slots / 2))
    thinning = max(min(devices / _MOST_FRAME_DEVICES, slots / _FEWEST_STEPS), 1)
    count, steps = round(devices / thinning), round(slots / thinning)
    kept = np.argsort(news_prob * weight)[((np.arange(count) + 0.5) * devices / count).astype(int)]
    passes = 1 if site.clutter is None else ceil_div(draw_count, count)
    los_draws = (generator.random((passes, count)).argsort(axis=0) + generator.random(count)) / passes  # stratified
    thinned, starts_slots = site._replace(weight=weight).only(kept), np.arange(steps)[:most_steps] * slots / steps
    if isinstance(site.link, GainTable):
        thinned = thinned._replace(link=site.link.only(kept))
    return narrowed(FrameSurrogate(thinned, news_prob[kept], los_draws, starts_slots, slots / steps))


class ServiceSurrogate(NamedTuple):
    """A closed form. Devices that would go unserved count first, and the ESA of the others second.

    A covered device's deliveries are taken to be a Poisson process, so its mean AoI follows da/dt = 1 - rate x a. The
    fleet shares the polls by the square-root rule, the best for steady devices (Kadota et al., arXiv 1801.01803).
    """

    site: Site
    news_prob: Float[Array, "M"]  # that a well-timed poll over a good link brings a reading
    sleep_slots: Float[Array, "M"]  # the mean wait for a reading that a poll in every slot would still have
    reading_slots: Float[Array, "M"]  # the mean age of a buffered reading, which adds to the wait for it
    draw: ChannelDraw | None  # of each class
    copies: Scalar  # how many devices each one stands for, where a large fleet is thinned

    def cells(self, samples: int) -> int:
        return samples * self.site.device_count * len(class_shares(self.site))

    def only(self, devices: Array) -> "ServiceSurrogate":
        """Some devices, which stand for them all."""
        site, copies = self.site.only(devices), np.float32(self.copies * self.site.device_count / len(devices))
        news_prob, sleep_slots, reading_slots = (values[devices] for values in self[1:4])
        return ServiceSurrogate(site, news_prob, sleep_slots, reading_slots, class_draw(site), copies)

    def hover_cost(self, position_m: Float[Array, "3"]) -> Scalar:
        return self.cost(Circuit(position_m[None], np.ones(1, np.float32), np.ones(1, bool)))[0]

    def cost(self, circuit: Circuit) -> tuple[Scalar, Bool[Array, "classes M"]]:
        """Also the devices that it misses, in each of the `decisive` classes."""
        site, draw = self.site, self.draw
        direct_db = np.float32(NO_LINK_DB) if draw is None or draw.direct_db is None else draw.direct_db
        snr_db = site.snr_db(circuit.positions_m[:, None], draw)
        if not circuit.is_aloft.all():
            snr_db = np.where(circuit.is_aloft[:, None, None], snr_db, direct_db)
        covered, step_slots = site.covered(snr_db), np.maximum(circuit.step_slots, _LEAST_STEP_SLOTS)
        rate = _mean_rate(self._delivery_rate(snr_db, covered), snr_db - site.covered_db, step_slots)
        age = periodic_mean_age(np.maximum(rate, _LEAST_RATE), step_slots[:, None, None], circuit.lap, circuit.laps)
        served = covered.any(axis=0)
        return self.miss_cost(served) + self.log_esa(age, served), (~served & (site.weight > 0))[decisive(site)]

    def log_esa(self, age: Float[Array, "*P L M"], counts: Bool[Array, "*P L M"]) -> Float[Array, "*P"]:
        counted = self.site.weight * counts * class_shares(self.site)
        total = (counted * (age + self.reading_slots)).sum(axis=(-2, -1))
        return np.log(np.maximum(total / np.maximum(counted.sum(axis=(-2, -1)), 1e-9), 1))

    def miss_cost(self, served: Bool[Array, "*P L M"]) -> Float[Array, "*P"]:
        """What unserved devices add to the logarithm of the ESA."""
        missed = ~served & (self.site.weight > 0)
        counts = missed[..., decisive(self.site), :].sum(axis=-1)
        missed_share = (missed * class_shares(self.site)).sum(axis=-2).mean(axis=-1)
        return _MISSED_FLEET_COST * missed_share + counts @ MISS_COSTS[: counts.shape[-1]]

    def _delivery_rate(self, snr_db: Float[Array, "T L M"], covered: Bool[Array, "T L M"]) -> Float[Array, "T L M"]:
        """Per slot."""
        site, share = self.site, np.sqrt(self.site.weight / self.news_prob)
        all_shares = self.copies * covered.reshape(len(covered), -1) @ (share * class_shares(site)).ravel()
        # Polls in order of age leave half the AoI that polls at random do, as if there were twice as many.
        poll_rate = np.minimum(2 * share / np.maximum(all_shares, 1e-9)[:, None], 1)
        if site.overhears and site.relays:
            poll_rate[:] = 1
        success_prob = np.zeros(snr_db.shape, np.float32)
        success_prob[covered] = site.success_prob(snr_db[covered])
        return success_prob * np.minimum(poll_rate * self.news_prob, 1 / (1 + self.sleep_slots))[:, None]


def class_draw(site: Site, classes: slice = slice(None)) -> ChannelDraw | None:
    """For L classes of the clutter draw, which lasts and so is not averaged out. Without clutter there is one."""
    return narrowed(site.drawn(_QUANTILES[classes, None]))


def decisive(site: Site) -> slice:
    """The classes in which a miss makes a device unserved, and unsafe."""
    return slice(None) if site.clutter is None else _DECISIVE


def class_shares(site: Site) -> Float[Array, "L 1"]:
    return np.ones((1, 1), np.float32) if site.clutter is None else _CLASS_SHARES[:, None]


def service_surrogate(scheduler: Scheduler) -> ServiceSurrogate:
    site, rhythms = scheduler.site, scheduler.rhythms
    mean_activity = np.asarray(rhythms.mean_activity())
    persistence = 0 if rhythms.persistence is None else np.maximum(rhythms.persistence, 0)
    sleep_slots = (1 - mean_activity) / np.maximum(mean_activity * (1 - persistence), 1e-9)
    if rhythms.cycle is not None:  # regular wakings halve the wait that random ones have
        sleep_slots = np.where(rhythms.cycle.period_slots > 1, sleep_slots / 2, sleep_slots)
    zeros, activity = np.zeros_like(sleep_slots), np.maximum(rhythms.activity, 1e-9)
    news_prob, sleep_slots, reading_slots = (
        (zeros + 1, zeros, sleep_slots) if scheduler.buffered else (activity, sleep_slots, zeros)
    )
    if site.duty_cycle is not None:  # rests are regular too
        sleep_slots = np.maximum(sleep_slots, (site.duty_cycle.gap_slots - 1) / 2)
    site = site._replace(weight=site.weight * (mean_activity > 0))
    return narrowed(ServiceSurrogate(site, news_prob, sleep_slots, reading_slots, class_draw(site), 1.0))


def _mean_rate(rate: Float[Array, "T L M"], margin_db: Float[Array, "T L M"], step_slots: Float[Array, "T"]) -> Array:
    """From each sample to the next. A device comes into reach, or leaves it, where its SNR crosses over if linear."""
    rate, next_db = rate + np.roll(rate, -1, axis=0), np.roll(margin_db, -1, axis=0)
    crosses = np.nonzero((margin_db < 0) != (next_db < 0))
    first_db, next_db = margin_db[crosses], next_db[crosses]
    at_ends = np.minimum(1 / step_slots[crosses[0]], 1)  # the covered sample's own slot counts in any case
    rate[crosses] *= at_ends + 2 * (1 - at_ends) * np.maximum(first_db, next_db) / abs(first_db - next_db)
    return rate / 2
