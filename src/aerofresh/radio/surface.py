"""The physical link through a passive panel: a flat reflector.

In the far field, the radar equation for a plate of area A, at angles ti and tr from its normal, gives

    received / sent = (A / (4 pi d1 d2))^2 cos(ti) cos(tr) x the panel's efficiency

That is free space on each hop, times the gain (4 pi A / lambda^2)^2 of an aperture that receives and sends again. Close
to a large panel it would overstate the gain, so it is capped at a mirror's, which is free space over d1 + d2.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from aerofresh.arrays import Array, Flag, Scalar, namespace
from aerofresh.radio.fading import los_power_share, phase_coherence
from aerofresh.radio.link import NO_LINK_DB, Geometry, receiver_db
from aerofresh.radio.panel import halfway
from aerofresh.radio.propagation import free_space_db, wavelength_m
from aerofresh.scenario.aircraft import panel_area_m2
from aerofresh.scenario.schema import Settings


class SurfaceLink(NamedTuple):
    area_m2: Scalar
    wavelength_m: Scalar
    level: Flag  # whether it faces straight down
    hardware_db: Scalar  # these three are its efficiency
    phase_bits_db: Scalar
    los_share_db: Scalar
    receiver_db: Scalar
    # A fixed panel faces halfway between this and a base station. Without it, a gimbal turns the panel for each device.
    fleet_m: Float[Array, "3"] | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(
            area_m2=panel_area_m2(settings),
            wavelength_m=wavelength_m(settings),
            level=Flag(settings.ris.mount == "level"),
            hardware_db=-float(settings.ris.loss_db),
            phase_bits_db=20 * math.log10(phase_coherence(settings)),
            los_share_db=10 * math.log10(los_power_share(settings.channel.rician_k_db)),
            receiver_db=receiver_db(settings),
        )

    def snr_db(self, sent_dbm: Float[Array, "*#path"], geometry: Geometry) -> Float[Array, "*#path"]:
        xp, cosines = namespace(geometry.first_m), self._cosines(geometry)
        gain_db = 20 * xp.log10(xp.minimum(self._far_field(geometry, cosines), self._mirror(geometry)))
        fixed_db = self.hardware_db + self.phase_bits_db + self.los_share_db + self.receiver_db
        return sent_dbm + xp.where(cosines > 0, gain_db + fixed_db - geometry.second_loss_db, NO_LINK_DB)

    def budget_db(self, geometry: Geometry) -> dict[str, Array | float]:
        cosines = self._cosines(geometry)
        return {
            "device to UAV": free_space_db(geometry.first_m, self.wavelength_m),
            "surface": 20 * math.log10(4 * math.pi * self.area_m2 / self.wavelength_m**2),
            "near field": 20 * np.log10(np.minimum(self._mirror(geometry) / self._far_field(geometry, cosines), 1)),
            "angles to the panel": 10 * np.log10(np.maximum(cosines, 1e-12)),
            "hardware loss": self.hardware_db,
            "phase bits": self.phase_bits_db,
            "line-of-sight share of the power": self.los_share_db,
            "UAV to base station": free_space_db(geometry.second_m, self.wavelength_m),
        }

    def _faced_station(self, geometry: Geometry) -> Array:
        """The one with the best hop, by its number. A fixed panel faces it, and sends to no other."""
        hop_db = free_space_db(geometry.second_m, self.wavelength_m) - geometry.second_loss_db + self.receiver_db
        return hop_db[..., 0].argmax(axis=-1)

    def _far_field(self, geometry: Geometry, cosines: Array) -> Array:
        """In amplitude, as is the mirror's."""
        spread = self.area_m2 / (4 * np.pi * geometry.first_m * geometry.second_m)
        xp = namespace(spread)
        return spread * xp.sqrt(xp.maximum(cosines, 1e-12))

    def _mirror(self, geometry: Geometry) -> Array:
        return self.wavelength_m / (4 * np.pi * (geometry.first_m + geometry.second_m))

    def _cosines(self, geometry: Geometry) -> Array:
        """cos(ti) cos(tr), or 0 behind the panel."""
        xp = namespace(geometry.first_m)
        if self.level:
            return xp.maximum(geometry.cos_first, 0) * xp.maximum(geometry.cos_second, 0)
        # A panel that halves the angle a between the hops has cos^2(a / 2). No other does better, so the lower bound,
        # which has no positions, takes that for a fixed panel too.
        if self.fleet_m is None or geometry.positions_m is None:
            return (1 + geometry.cos_between) / 2
        devices_m, uav_m, base_stations_m = geometry.positions_m
        faced = 0 if len(base_stations_m) == 1 else self._faced_station(geometry)
        normal = halfway(self.fleet_m - uav_m, xp.asarray(base_stations_m)[faced] - uav_m)[..., None, None, :]
        inward, outward = (
            sum((ends_m[..., axis] - uav_m[..., axis, None, None]) * normal[..., axis] for axis in range(3))
            for ends_m in (devices_m, base_stations_m[:, None])
        )
        is_faced = np.arange(len(base_stations_m))[:, None] == xp.asarray(faced)[..., None, None]
        return xp.maximum(inward / geometry.first_m, 0) * outward / geometry.second_m * is_faced
