"""Where several UAVs should hover together, by best responses: each in turn moves to its best place, given the others.

The surrogate is the square-root rule. A device that is delivered at the rate r has a mean AoI of about 1 / (2 r), and
a UAV shares out its polls by water-filling over the rates that the others already give.

Axes: P places, L classes of the clutter draw, M devices.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from aerofresh.arrays import Array
from aerofresh.policies.routes.surrogates import ServiceSurrogate, class_shares
from aerofresh.world.site import in_parts

_ROUNDS, _FILLING_STEPS = 3, 6
_TINY = 1e-9
_LEAST_GAIN = 1e-3  # in the logarithm of the ESA, for which a UAV prefers a place to its first


def delivery_probs(surrogate: ServiceSurrogate, places_m: Float[Array, "P 3"]) -> Float[Array, "P L M"]:
    """Of a well-timed poll."""
    site = surrogate.site
    success_prob = in_parts(lambda some_m: site.usable_prob(site.snr_db(some_m[:, None], surrogate.draw)), places_m)
    return success_prob * surrogate.news_prob


def best_places(surrogate: ServiceSurrogate, probs: Sequence[Float[Array, "P L M"]]) -> Int[Array, "U"]:
    """Each UAV's, from the `delivery_probs` of the places that it has to choose from."""
    chosen = np.zeros(len(probs), int)
    rates = np.zeros((len(probs), *probs[0].shape[1:]), np.float32)
    covers = rates > 0
    for _ in range(_ROUNDS):
        for uav, prob in enumerate(probs):
            rates[uav] = covers[uav] = 0
            others = rates.sum(axis=0)
            added = _water_filled(surrogate, prob, others)
            costs = _costs(surrogate, others + added, covers.any(axis=0) | (prob > 0))
            costs[0] -= _LEAST_GAIN
            chosen[uav] = best = costs.argmin()
            rates[uav], covers[uav] = added[best], prob[best] > 0
    return chosen


def _water_filled(
    surrogate: ServiceSurrogate, prob: Float[Array, "P L M"], others: Float[Array, "L M"]
) -> Float[Array, "P L M"]:
    """The rates that a UAV adds. Each device that it polls ends at sqrt(weight x prob) times one level.

    Given the others' rates o, this minimises the sum of weight / r: r = max(o, level x sqrt(weight x prob)), with the
    level at which the polls that it takes, (r - o) / prob, sum to 1.
    """
    site = surrogate.site
    if site.overhears and site.relays:  # it needs no aim
        return np.maximum(prob - others, 0)
    root, is_polled = np.sqrt(site.weight * prob), site.weight * prob > 0
    polls_per_rate = surrogate.copies * class_shares(site) / np.maximum(prob, _TINY)
    for _ in range(_FILLING_STEPS):  # those that the others serve above the level drop out
        cost = polls_per_rate * is_polled
        level = (1 + np.einsum("plm,lm->p", cost, others)) / (np.einsum("plm,plm->p", cost, root) + _TINY)
        added = level[:, None, None] * root - others
        is_polled &= added > 0
    return np.minimum(added * is_polled, prob)


def _costs(surrogate: ServiceSurrogate, rate: Float[Array, "P L M"], served: Array) -> Float[Array, "P"]:
    age = np.maximum(1 / np.maximum(2 * rate, _TINY), 1 + surrogate.sleep_slots)
    if surrogate.site.continuous:
        return surrogate.miss_cost(served) + surrogate.log_esa(age, served)
    # In a frame every device counts, and none can be staler than one that is never heard.
    return surrogate.log_esa(1 / np.hypot(1 / age, 2 / (surrogate.site.slots + 1)), np.ones_like(served))
