"""A table that stands for a user's NumPy channel while a route is planned or steered.

Planning asks about a million positions, and such a function takes one at a time. Scoring still calls the function.
"""

from itertools import product
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from aerofresh.arrays import Array, namespace
from aerofresh.radio.link import Geometry
from aerofresh.radio.own import GainFunction
from aerofresh.world import Site
from aerofresh.world.terrain import Tabulated

_FLEET_NODES, _SITE_NODES, _ALTITUDES = 48, 16, 12
_AROUND_MAST_M = np.array([-160, -60, -25, -8, 8, 25, 60, 160])
_MARGIN_SHARE = 0.15
_MOST_CELLS = 20_000_000


class GainTable(NamedTuple):
    """A link that is linear in dB between its nodes. They are closest over the fleet and near the masts."""

    axes: tuple[Array, Array, Array]  # east and north in metres, and the logarithm of the altitude
    gain_db: Float[Array, "east north up G M"]  # from the power that is sent to the SNR

    @property
    def has_ceiling(self) -> bool:
        return False

    def only(self, devices: Array) -> Self:
        return self._replace(gain_db=self.gain_db[..., devices])

    def snr_db(self, sent_dbm: Array, geometry: Geometry) -> Array:
        assert geometry.positions_m is not None
        uav_m = geometry.positions_m[1]
        xp, sides = namespace(uav_m), []
        for axis, value in zip(self.axes, (uav_m[..., 0], uav_m[..., 1], xp.log(uav_m[..., 2].clip(0.1))), strict=True):
            below = (axis[1:-1] <= value[..., None]).sum(axis=-1)
            low, high = xp.asarray(axis)[below], xp.asarray(axis)[below + 1]
            share = ((value - low) / (high - low)).clip(0, 1)[..., None, None]
            sides.append([(below, 1 - share), (below + 1, share)])
        table_db = xp.asarray(self.gain_db)
        gain_db = sum(a * b * c * table_db[i, j, k] for (i, a), (j, b), (k, c) in product(*sides))
        return sent_dbm + gain_db - geometry.second_loss_db


def with_gain_table(site: Site) -> Site:
    """The site stays as it is on a map, with a large fleet, and for a fixed loop, which takes few positions."""
    if not isinstance(site.link, GainFunction) or site.limits.travel_m is None or isinstance(site.terrain, Tabulated):
        return site
    if site.continuous and not site.steering:
        return site
    limits, devices_m, masts_m = site.limits, site.devices_m, site.base_stations_m
    east_m, north_m = (_axis_m(devices_m[:, axis], masts_m[:, axis]) for axis in range(2))
    up_m = site.start_m[2] * np.array([1, 1.01], np.float32)
    if limits.climb_m > 0 and limits.max_altitude_m > limits.min_altitude_m:
        up_m = np.geomspace(limits.min_altitude_m, limits.max_altitude_m, _ALTITUDES, dtype=np.float32)
    if len(east_m) * len(north_m) * len(up_m) * len(devices_m) * len(masts_m) > _MOST_CELLS:
        return site
    nodes_m = np.stack(np.meshgrid(east_m, north_m, up_m, indexing="ij"), axis=-1)
    gain_db = np.array([site.link.snr_db(np.float32(0), site.geometry(row_m)) for row_m in nodes_m], np.float32)
    return site._replace(link=GainTable((east_m, north_m, np.log(up_m)), gain_db))


def _axis_m(devices_m: Float[Array, "M"], masts_m: Float[Array, "G"]) -> Float[Array, "_"]:
    def spanning(points_m: Array, nodes: int) -> Array:
        margin_m = _MARGIN_SHARE * np.ptp(points_m) + _AROUND_MAST_M[-2]
        return np.linspace(points_m.min() - margin_m, points_m.max() + margin_m, nodes)

    everything_m = np.concatenate([devices_m, masts_m, [0]])
    parts_m = spanning(devices_m, _FLEET_NODES), spanning(everything_m, _SITE_NODES), masts_m[:, None] + _AROUND_MAST_M
    return np.unique(np.concatenate([part_m.ravel() for part_m in parts_m]).round().astype(np.float32))
