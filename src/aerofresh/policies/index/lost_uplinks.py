"""The belief that a device is resting after an uplink that did not arrive.

No observation shows such a rest. The device's AoI stays high, so without this belief it would draw every poll.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from aerofresh.arrays import Array
from aerofresh.world import Site


class LostUplinks(NamedTuple):
    resting_prob: Float[Array, "M"]
    rest_slots: Int[Array, "M"]  # still to go, if the earliest of the failed polls drew the uplink

    @classmethod
    def prior(cls, site: Site) -> Self | None:
        if site.duty_cycle is None or not site.duty_cycle.polled:
            return None
        return cls(jnp.zeros(site.device_count), jnp.zeros(site.device_count, jnp.int32))

    def after(
        self, site: Site, polled: Bool[Array, "M"], news_prob: Float[Array, "M"], success_prob: Array, delivered: Array
    ) -> "LostUplinks":
        """Eq. D4, Bayes' rule. `success_prob` is that the polled device has rested and its link holds.

        With r for `resting_prob`, n for `news_prob` and s for the link's chance, a failed poll changes r to
        (r + (1 - r) n (1 - s)) / (1 - (1 - r) n s). It returns to 0 with a delivery, or a rest after the first failure.
        """
        assert site.duty_cycle is not None
        lost_prob = news_prob * (1 - self.resting_prob - success_prob)
        if_failed = ((self.resting_prob + lost_prob) / jnp.maximum(1 - news_prob * success_prob, 1e-6)).clip(0, 1)
        resting_prob = jnp.where(polled, if_failed * ~delivered, self.resting_prob)
        rest_slots = jnp.where(self.resting_prob > 0, self.rest_slots, site.duty_cycle.gap_slots) - 1
        return LostUplinks(resting_prob * (rest_slots > 0), rest_slots)


class UnheardUplinks(NamedTuple):
    """For devices that are not polled, and so also send while the surface is aimed elsewhere."""

    none_prob: Float[Array, "M"]  # that the device has sent nothing since its last delivery
    watched_share: Float[Array, "M"]  # of the recent slots in which an uplink would have begun a rest that still lasts

    def rested_prob(self, long_run_prob: Float[Array, "M"]) -> Float[Array, "M"]:
        """Eq. D5, for a device that is awake.

        It sends once for all the slots in which it is awake during a rest, which are K = 1 / `long_run_prob` on
        average. Of the K - 1 in which it would be resting, `watched_share` are ruled out.
        """
        return self.none_prob + (1 - self.none_prob) / (1 + (1 / long_run_prob - 1) * (1 - self.watched_share))

    def in_vain(
        self, site: Site, age: Int[Array, "M"], awake_prob: Float[Array, "M"], link_prob: Array, heard_prob: Array
    ) -> "UnheardUplinks":
        """After a slot without a delivery. The last two are 0 for the devices that the surface was not aimed at."""
        assert site.duty_cycle is not None
        none_prob = jnp.minimum(self.none_prob * (1 - awake_prob) / jnp.maximum(1 - heard_prob, 1e-6), 1)
        step = 1 / (site.duty_cycle.gap_slots - 1)
        watched_share = jnp.minimum(self.watched_share + step * (link_prob - (1 - link_prob) * self.watched_share), 1)
        return UnheardUplinks(jnp.where(site.duty_cycle.resting(age), self.none_prob, none_prob), watched_share)

    def delivered(self, heard: Bool[Array, "M"]) -> "UnheardUplinks":
        return UnheardUplinks(jnp.where(heard, 1, self.none_prob), self.watched_share * ~heard)
