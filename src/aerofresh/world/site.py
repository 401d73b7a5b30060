"""All that any policy may know: geometry, radio, limits and weights."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self, TypeAlias

import jax
import numpy as np
from jaxtyping import Bool, Float

from aerofresh.arrays import Array, Flag, Scalar, ceil_div, namespace
from aerofresh.radio.clutter import Clutter, Hop
from aerofresh.radio.direct import DirectLink
from aerofresh.radio.fading import Fading
from aerofresh.radio.link import NEAREST_M, NO_LINK_DB, Geometry, Link, geometry_of
from aerofresh.scenario.aircraft import Rotorcraft
from aerofresh.world.battery import Battery
from aerofresh.world.duty_cycle import DutyCycle
from aerofresh.world.flight import UP, Limits, length_m
from aerofresh.world.terrain import Losses, SmoothEarth, Tabulated, Traced

_MOST_QUANTILES, _FEWEST_QUANTILES, _QUANTILE_CELLS = 32, 2, 1_000_000
_HALVINGS = 11

Varied: TypeAlias = Callable[[Array, Geometry], Array]  # from the nominal SNR of each path through the UAV to another


class ChannelDraw(NamedTuple):
    """What the clutter draws of a frame or run decide, wherever the UAV is."""

    quantile: Float[Array, "*#P #M"]  # the draws themselves: 0 is the clearest spot, and 1 the deepest in the clutter
    shadow_db: Float[Array, "*#P M"]
    direct_prob: Float[Array, "*#P M"] | None  # that the direct link carries an update
    direct_db: Float[Array, "*#P M"] | None  # the SNR at which the payload would carry as many


class Hops(NamedTuple):
    """What a UAV's position decides, whatever the draws are."""

    geometry: Geometry
    sent_dbm: Float[Array, "*#P M"]  # less what the maps take from the first hop
    first: Hop | None  # of the first hop through the clutter


class Site(NamedTuple):
    """Points are east, north and up from the ground under the first UAV's start, which keeps them exact in float32.

    A UAV's position has, in place of the last, its altitude above the ground beneath it. An SNR is steady, which is
    without the slot's fading, and is that of the base station which hears the device best.
    """

    devices_m: Float[Array, "M 3"]
    base_stations_m: Float[Array, "G 3"]
    starts_m: Float[Array, "U 3"]
    limits: Limits
    slots: Scalar  # of a frame; in continuous service, the horizon that stands for it
    slot_s: Scalar
    weight: Float[Array, "M"]  # their mean is 1
    sent_dbm: Float[Array, "M"]  # power and antenna gain, less the device's own loss
    threshold_db: Scalar
    link: Link | None  # through the UAV's payload; None where there is no UAV
    rotorcraft: Rotorcraft
    continuous: Flag  # whether service goes on with no last slot
    polled: Flag  # if not, a device sends whenever it is awake
    relays: Flag  # whether the payload hears every device at once, as a relay does and a surface does not
    steering: Flag  # whether a planned route may change in flight, which an autopilot on its own cannot do
    # The paper's system has none of these:
    fading: Fading | None = None
    clutter: Clutter | None = None
    terrain: SmoothEarth | Tabulated | Traced | None = None
    direct: DirectLink | None = None
    obstacle_db: Float[Array, "G 1"] | None = None  # base_station.direct_loss_db, where any is above 0
    battery: Battery | None = None  # where the UAV lands to swap it
    duty_cycle: DutyCycle | None = None  # of LoRaWAN devices
    variation: Flag | None = None  # whether `World.variation` is there

    @property
    def device_count(self) -> int:
        return self.weight.shape[-1]

    @property
    def uav_count(self) -> int:
        """It is 1 with no UAV, where the base station polls."""
        return len(self.starts_m)

    @property
    def start_m(self) -> Float[Array, "3"]:
        return self.starts_m[0]

    @property
    def base_station_m(self) -> Float[Array, "3"]:
        return self.base_stations_m[0]

    @property
    def has_ceiling(self) -> bool:
        """Whether the link depends on the hops alone, so that it can be asked about any device or region of space."""
        return getattr(self.link, "has_ceiling", True)

    @property
    def link_varies(self) -> bool:
        """Whether a user's link depends on the clock or on random numbers. The site's own SNRs are then only nominal.

        A position no longer decides the SNRs, so they must not be remembered by it or shared between frames. In each
        slot, `Episode.seen` has those that a policy is shown, and `Episode.actual` those that count.
        """
        return bool(self.variation)

    @property
    def overhears(self) -> bool:
        """Whether uplinks can arrive that no action has chosen."""
        return not self.polled and (bool(self.relays) or self.direct is not None)

    @property
    def covered_db(self) -> Scalar:
        """The least SNR at which a device is covered."""
        return self.threshold_db if self.fading is None else self.threshold_db + self.fading.covered_margin_db

    def only(self, devices: Array) -> Self:
        """With some of the devices. A fixed panel still faces them all."""
        per_device = {name: getattr(self, name) for name in ("devices_m", "weight", "sent_dbm", "clutter")}
        parts = {
            name: part.only(devices) for name in ("terrain", "direct") if (part := getattr(self, name)) is not None
        }
        return self._replace(**jax.tree.map(lambda values: values[devices], per_device), **parts)

    def alone(self, uav: int) -> Self:
        """With one of the UAVs."""
        if self.uav_count == 1:
            return self
        limits, battery = self.limits._replace(separation_m=None), self.battery
        if (airspace := limits.airspace) is not None:
            way_home = airspace.way_home._replace(values=airspace.way_home.values[..., uav, :])
            limits = limits._replace(airspace=airspace._replace(way_home=way_home))
        battery = battery and battery._replace(pad_altitude_m=battery.pad_altitude_m[uav, 0])
        return self._replace(starts_m=self.starts_m[uav, None], limits=limits, battery=battery)

    def point_m(self, position_m: Float[Array, "*P 3"]) -> Float[Array, "*P 3"]:
        """Where a UAV at this position is."""
        if self.terrain is None or isinstance(self.terrain, SmoothEarth):
            return position_m
        return position_m + namespace(position_m).asarray(self.terrain.height_m(position_m[..., :2]))[..., None] * UP

    def geometry(self, position_m: Float[Array, "*P 3"]) -> Geometry:
        return geometry_of(self.devices_m, self.point_m(position_m), self.base_stations_m)

    def hops(self, position_m: Float[Array, "*P 3"], losses: Losses | None = None) -> Hops:
        """A caller that already has the terrain's `losses` there may pass them."""
        geometry = self.geometry(position_m)
        if self.terrain is None or self.clutter is None:
            return Hops(geometry, self.sent_dbm, None)
        first_db, second_db = self.terrain.losses(position_m) if losses is None else losses
        if self.obstacle_db is not None:
            first_db = first_db + self._behind_obstacle_db(geometry)
        first_m = geometry.first_m[..., 0, :]
        first = self.clutter.hop(first_m, geometry.cos_first[..., 0, :] * first_m, position_m[..., 2:])
        return Hops(geometry._replace(second_loss_db=second_db[..., None]), self.sent_dbm - first_db, first)

    def clear_snr_db(self, position_m: Float[Array, "*P 3"]) -> Float[Array, "*P M"]:
        """Through the payload, without shadowing or blockage."""
        hops = self.hops(position_m)
        return self._payload_db(hops, 0.0 if hops.first is None else hops.first.clear_loss_db)

    def drawn(self, quantile: Float[Array, "*P #M"]) -> ChannelDraw | None:
        """From each device's uniform number. None where the channel has no clutter."""
        if self.clutter is None or self.fading is None:
            return None
        shadow_db = self.clutter.shadow_db(quantile)
        if self.direct is None:
            return ChannelDraw(quantile, shadow_db, None, None)
        prob = self.direct.success_prob(self.sent_dbm - self.threshold_db, self.clutter, quantile, shadow_db)
        as_payload_db = self.threshold_db + self.fading.margin_db(prob)
        return ChannelDraw(quantile, shadow_db, prob, namespace(prob).where(prob > 0, as_payload_db, NO_LINK_DB))

    def snr_db(
        self, position_m: Float[Array, "*P 3"], draw: ChannelDraw | None, varied: Varied | None = None
    ) -> Float[Array, "*P M"]:
        """The SNR that a policy sees: that of the better path, through the payload or direct."""
        return self.snr_over_db(self.hops(position_m), draw, varied)

    def snr_over_db(self, hops: Hops, draw: ChannelDraw | None, varied: Varied | None = None) -> Float[Array, "... M"]:
        if draw is None or self.clutter is None or hops.first is None:
            return self._payload_db(hops, 0.0, varied)
        snr_db = self._payload_db(hops, self.clutter.loss_db(hops.first, draw.quantile, draw.shadow_db), varied)
        return snr_db if draw.direct_db is None else namespace(snr_db).maximum(snr_db, draw.direct_db)

    def covered(self, snr_db: Float[Array, "*P"]) -> Bool[Array, "*P"]:
        """Whether a poll at this SNR has at least `fading.LEAST_SUCCESS_PROB` of getting through."""
        return snr_db >= self.covered_db

    def success_prob(self, snr_db: Float[Array, "*P"]) -> Float[Array, "*P"]:
        """The chance that an update sent at this SNR survives the slot's fading and pointing error."""
        if self.fading is None:
            return self.covered(snr_db).astype(snr_db.dtype)
        return self.fading.success_prob(snr_db - self.threshold_db)

    def usable_prob(self, snr_db: Float[Array, "*P"]) -> Float[Array, "*P"]:
        """`success_prob` for a scheduler.

        In continuous service it is 0 for a device that is not covered, which would age without end and draw every poll.
        """
        chance = self.success_prob(snr_db)
        return chance * self.covered(snr_db) if self.continuous and self.fading is not None else chance

    def mean_success_prob(self, position_m: Float[Array, "*P 3"], quantiles: int | None = None) -> Float[Array, "*P M"]:
        """The chance, over the clutter draws and the fading, that one poll of an awake device gets through.

        It takes so many `quantiles` of the draws with a line of sight, and as many of those without. By default a large
        job takes fewer.
        """
        draws = self._over_draws(self.hops(position_m), quantiles)
        return sum(chance * self.success_prob(snr_db) for chance, snr_db in draws)

    def cover_prob(self, position_m: Float[Array, "*P 3"]) -> Float[Array, "*P M"]:
        """The chance, over the clutter draws, that each device is covered. It is the last draw that covers it."""
        hops = self.hops(position_m)
        if hops.first is None:
            return self.covered(self.snr_over_db(hops, None)).astype(position_m.dtype)
        quantile = 0 * hops.first.ground_db + 0.5
        for halving in range(2, _HALVINGS + 2):
            is_covered = self.covered(self.snr_over_db(hops, self.drawn(quantile)))
            quantile = quantile + (2 * is_covered.astype(quantile.dtype) - 1) / 2**halving
        return (quantile * 2 ** (_HALVINGS + 1) - 1) / (2 ** (_HALVINGS + 1) - 2)  # which makes both ends exact

    def power_w(self, position_m: Array, next_m: Array, last_move_m: Array | None) -> Float[Array, "*P"]:
        """Of propulsion, in a slot that leads from one position to the next."""
        velocity = (self.point_m(next_m) - self.point_m(position_m)) / self.slot_s
        east, north, up = (velocity[..., axis] for axis in range(3))
        acceleration = 0.0
        if last_move_m is not None and self.limits.acceleration_m is not None:
            change_m = next_m - position_m - last_move_m
            acceleration = length_m(change_m[..., :2])[..., 0] / self.slot_s**2
        sqrt = namespace(east).sqrt
        return self.rotorcraft.power_w(sqrt(east**2 + north**2), up, acceleration, sqrt)

    def _behind_obstacle_db(self, geometry: Geometry) -> Float[Array, "*P M"]:
        """A UAV beside a mast is behind that mast's obstacle too, or parking there would be a way round it.

        Nothing says where the obstacle stands. It counts in full within an eighth of the direct link's length from the
        antenna, and not at all beyond a quarter.
        """
        direct_m = ((self.base_stations_m[:, None] - self.devices_m) ** 2).sum(axis=-1) ** 0.5
        return (self.obstacle_db * (2 - 8 * geometry.second_m / (direct_m + NEAREST_M)).clip(0, 1)).max(axis=-2)

    def _over_draws(self, hops: Hops, quantiles: int | None) -> Iterator[tuple[Scalar, Array]]:
        """The SNRs that devices can have, each after its chance."""
        if hops.first is None:
            yield 1.0, self.snr_over_db(hops, None)
            return
        los_prob = hops.first.los_prob
        count = quantiles or min(max(_QUANTILE_CELLS // los_prob.size, _FEWEST_QUANTILES), _MOST_QUANTILES)
        for first, chance in ((0, los_prob), (los_prob, 1 - los_prob)):
            for number in range(count):
                yield chance / count, self.snr_over_db(hops, self.drawn(first + chance * ((number + 0.5) / count)))

    def _payload_db(self, hops: Hops, loss_db: Array | float, varied: Varied | None = None) -> Float[Array, "... M"]:
        sent_dbm = hops.sent_dbm - loss_db
        if self.link is None:
            return 0 * sent_dbm + NO_LINK_DB
        by_base_station_db = self.link.snr_db(sent_dbm[..., None, :], hops.geometry)
        if varied is not None:
            by_base_station_db = varied(by_base_station_db, hops.geometry)
        return by_base_station_db[..., 0, :] if len(self.base_stations_m) == 1 else by_base_station_db.max(axis=-2)


def in_parts(function: Callable[[Array], Array], positions_m: Float[Array, "P 3"]) -> Array:
    """`function` of many positions, a few at a time, since all at once can be too large for a large fleet."""
    return np.concatenate([function(part_m) for part_m in np.array_split(positions_m, ceil_div(len(positions_m), 32))])
