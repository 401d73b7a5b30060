"""The paper's two baselines (section IV), and two from the literature on the Age of Information (AoI)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from aerofresh.arrays import Array, Scalar
from aerofresh.policies.choose import best_device, best_devices, is_chosen
from aerofresh.policies.recipe import Briefing, Fitted
from aerofresh.policies.routes.team import build_team
from aerofresh.world import Action, Observation, Outcome, Site
from aerofresh.world.draws import Use, uniforms
from aerofresh.world.flight import UP, stepped_altitudes_m, towards
from aerofresh.world.separation import passing_move_m
from aerofresh.world.site import in_parts


class RandomWalk(NamedTuple):
    """Polls any device, and steps up, down or not at all, each at random."""

    step_m: Scalar

    def start(self, seen: Observation) -> None:
        return None

    def act(self, memory: None, seen: Observation, noise: Float[Array, "4"]) -> tuple[None, Action]:
        if seen.position_m.ndim > 1:  # each UAV gets two numbers of its own, from a stream that the noise names
            stream = (noise[0] * 2**24).astype(jnp.uint32)
            noise = uniforms(stream, noise[1] * 2**24, Use.POLICY, 2 * len(seen.position_m)).reshape(2, -1)
        device = jnp.minimum((noise[0] * len(seen.age)).astype(jnp.int32), len(seen.age) - 1)
        return None, Action(device, (jnp.floor(noise[1, ..., None] * 3) - 1) * self.step_m * UP)

    def hear(self, memory: None, action: Action, outcome: Outcome) -> None:
        return None


def fit_random_walk(briefing: Briefing) -> Fitted:
    return Fitted(RandomWalk(briefing.site.limits.step_m))


class HoverGreedy(NamedTuple):
    """Polls the covered device with the highest AoI."""

    site: Site
    hover_m: Float[Array, "*U 3"]

    def start(self, seen: Observation) -> None:
        return None

    def act(self, memory: None, seen: Observation, noise: Float[Array, "4"]) -> tuple[None, Action]:
        device = best_devices((seen.age + 1).astype(jnp.float32) * self.site.covered(seen.snr_db))
        return None, Action(device, _towards_m(self.site, self.hover_m, seen))

    def hear(self, memory: None, action: Action, outcome: Outcome) -> None:
        return None


def widest_cover_m(site: Site) -> Float[Array, "*U 3"]:
    """Above each start, a whole number of steps from it, where most devices are covered. Ties: nearest, then lower."""
    if site.uav_count > 1:
        return np.array([widest_cover_m(site.alone(uav)) for uav in range(site.uav_count)])
    positions_m = site.start_m * (1 - UP) + stepped_altitudes_m(site.limits, site.start_m[2])[:, None] * UP
    return positions_m[in_parts(lambda some_m: site.cover_prob(some_m).sum(axis=-1, dtype=float), positions_m).argmax()]


def _towards_m(site: Site, hover_m: Float[Array, "*U 3"], seen: Observation) -> Float[Array, "*U 3"]:
    return passing_move_m(site.limits, seen.position_m, towards(site.limits, hover_m - seen.position_m))


def fit_hover_greedy(briefing: Briefing) -> Fitted:
    return Fitted(HoverGreedy(briefing.site, widest_cover_m(briefing.site)))


class RoundRobin(NamedTuple):
    """Polls the covered devices in turn. Its memory is the device that it polled last."""

    site: Site
    hover_m: Float[Array, "*U 3"]

    def start(self, seen: Observation) -> Scalar:
        return jnp.int32(-1)

    def act(self, memory: Scalar, seen: Observation, noise: Float[Array, "4"]) -> tuple[Scalar, Action]:
        waiting = jnp.arange(self.site.device_count) > memory
        device = best_device((1.0 + waiting) * self.site.covered(seen.snr_db))
        move_m = _towards_m(self.site, self.hover_m, seen)
        return jnp.where(device >= 0, device, memory), Action(device, move_m)

    def hear(self, memory: Scalar, action: Action, outcome: Outcome) -> Scalar:
        return memory


class LongestUnpolled(NamedTuple):
    """Round-robin for several UAVs, which cover different devices and so cannot share one place in a cycle.

    Each polls the covered device that has waited longest. Its memory is the slots since each device's last poll.
    """

    site: Site
    hover_m: Float[Array, "U 3"]

    def start(self, seen: Observation) -> Float[Array, "M"]:
        return jnp.ones(self.site.device_count)

    def act(self, memory: Array, seen: Observation, noise: Float[Array, "4"]) -> tuple[Array, Action]:
        device = best_devices(memory * self.site.covered(seen.snr_db))
        move_m = _towards_m(self.site, self.hover_m, seen)
        return memory * ~is_chosen(device, self.site.device_count) + 1, Action(device, move_m)

    def hear(self, memory: Array, action: Action, outcome: Outcome) -> Array:
        return memory


def fit_round_robin(briefing: Briefing) -> Fitted:
    kind = RoundRobin if briefing.site.uav_count == 1 else LongestUnpolled
    return Fitted(kind(briefing.site, widest_cover_m(briefing.site)))


class Whittle(NamedTuple):
    """Polls by Whittle's index on the mean activity (Kadota et al., arXiv 1801.01803; Eq. I2 of docs/methods.md)."""

    site: Site
    activity: Float[Array, "M"]
    hover_m: Float[Array, "*U 3"]

    def start(self, seen: Observation) -> None:
        return None

    def act(self, memory: None, seen: Observation, noise: Float[Array, "4"]) -> tuple[None, Action]:
        prob, age = self.activity * self.site.usable_prob(seen.snr_db), seen.age.astype(jnp.float32)
        # w r a ((a - 1) / 2 + 1 / r), with r multiplied in, since it may be 0.
        device = best_devices(self.site.weight * age * (prob * (age - 1) / 2 + (prob > 0)))
        return None, Action(device, _towards_m(self.site, self.hover_m, seen))

    def hear(self, memory: None, action: Action, outcome: Outcome) -> None:
        return None


def fit_whittle(briefing: Briefing) -> Fitted:
    site, rhythms = briefing.site, briefing.rhythms
    assert rhythms is not None
    in_place = site._replace(limits=site.limits._replace(travel_m=None, airspace=None, separation_m=None))
    hover_m = build_team(in_place, rhythms, briefing.buffered, briefing.seed).place
    return Fitted(Whittle(site, rhythms.mean_activity(), hover_m))
