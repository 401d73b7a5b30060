"""States of format version 1, which has its arrays by position and knows no continuous service."""

from collections.abc import Mapping, Sequence
from typing import Any

from aerofresh.policies.routes.gain_table import GainTable
from aerofresh.radio.own import GainFunction
from aerofresh.radio.paper import PaperLink
from aerofresh.radio.surface import SurfaceLink
from aerofresh.world import Site

_PARTS = ("policy", "carried", "measured_db", "slot", "age_sum")  # in the file's order
_LATER_FIELDS = (".alive_odds",)
_CHANNEL_ARRAYS = {PaperLink: 2, SurfaceLink: 4, GainFunction: 1, GainTable: 1}


def named(arrays: Sequence[Any], fresh: Mapping[str, Any], layout: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays under the names of `layout`, with `fresh` values for what the format lacks. Empty if they do not fit.

    Within each part the file has the pytree's own order, and has the arrays of a policy's site too.
    """
    held: list[str | None] = []
    for name in (name for part in _PARTS for name in layout if name.partition(".")[0] == part):
        if isinstance(layout[name], Site):
            held += [None] * _site_arrays(layout[name])
        elif not name.endswith(_LATER_FIELDS):
            held.append(name)
        if name.endswith(".half_weight_slots"):
            held.append(None)  # a distance that steering kept from the mast
    if len(held) != len(arrays):
        return {}
    found = {name: fresh[name] for name, leaf in layout.items() if name not in held and not isinstance(leaf, Site)}
    found |= {name: array for name, array in zip(held, arrays, strict=True) if name is not None}
    found["carried.state.position_m"] = found["carried.state.position_m"][None]  # it had no axis of UAVs
    return found


def _site_arrays(site: Site) -> int:
    """Eleven that every site had, and those of its flight, its channel, its blockage and its fading."""
    has_blockage = site.clutter is not None and bool(site.clutter.air.a.any())
    optional = (site.limits.travel_m is not None) + 4 * has_blockage + (site.fading is not None)
    return 11 + optional + _CHANNEL_ARRAYS.get(type(site.link), 0)
