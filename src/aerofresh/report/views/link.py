"""What `link` shows: who can be reached, and from how high."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from aerofresh.report import folder, phrases, style
from aerofresh.report.charts import site
from aerofresh.report.charts.ages import MOST_NAMED_DEVICES, name_devices
from aerofresh.report.page import Chart, Page, Table
from aerofresh.report.text import MISSING, csv_text, fixed, percent, rows_of, shortened
from aerofresh.results.base import fields_of
from aerofresh.results.link import LinkBudget
from aerofresh.scenario.model import Floats
from aerofresh.scenario.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHARTS = ("map", "snr", "delivery-by-altitude", "phases")
FILES = ("links.csv", "phases.csv")

_RANGES = {"frequency_mhz": ("frequencies", "MHz"), "distance_m": ("distances", "m"), "mast_m": ("masts", "m")}

_PATHS = {"snr_db": "Through the surface", "direct_snr_db": "Direct", "relay_snr_db": "Active relay"}
_NOTABLE_DB = 0.05
_SERVED_CHANCE = 0.95  # of being covered, as `compare` asks


def describe(result: LinkBudget) -> Page:
    scenario, uav = result.scenario, phrases.place(result.scenario, result.uav_m)
    covered, payload = np.array([device.covered for device in result.devices]), phrases.carries(scenario)
    if payload is None:
        covered = np.array([(device.direct_cover_chance or 0) > 0.5 for device in result.devices])
    files = {"links.csv": partial(csv_text, rows(result))}
    if result.phases_rad:
        files["phases.csv"] = partial(csv_text, _phase_rows(result))
    caption = f"Coverage for a typical device, {f'with the UAV {uav}' if payload else 'by the direct link'}."
    site_map = site.site_map(
        scenario, result.coverage, np.array([result.uav_m]), (covered, "not covered"), style.PLAIN, caption
    )
    which = "The first UAV" if scenario.settings.uav.count > 1 else "The UAV"
    notes = [f"{which} is {uav}. Over that spot, {result.best_altitude_m:,.0f} m is best for the fleet."]
    if payload and not result.delivery_by_altitude.any():
        notes = [f"{which} is {uav}. Over that spot its {payload} delivers nothing from any altitude."]
    if result.uav_m[2] > (ceiling_m := scenario.settings.uav.max_altitude_m):
        notes.append(
            f"{result.uav_m[2]:,.0f} m is above the ceiling of {ceiling_m:g} m (uav.max_altitude_m), "
            "so no policy may fly there."
        )
    if scenario.settings.uav.count > 1:
        notes.append("These links are the first UAV's alone. For all of them together, use `aerofresh compare`.")
    if payload and result.base_station_diffraction_db >= _NOTABLE_DB:
        notes.append(f"The hop to the base station loses {result.base_station_diffraction_db:.1f} dB to diffraction.")
    return Page(
        title=phrases.title(scenario),
        answer=" ".join(result.verdict),
        assumptions=phrases.radio_assumptions(scenario),
        tables=[_budget(result), _devices(result)],
        notes=[*notes, *_panel_notes(result)] if payload else [],
        charts=[site_map, _snr_chart(result), *([_altitude_chart(result)] if payload else []), *_phase_charts(result)],
        files=files,
        scenario=scenario,
        rebuilding=folder.rebuilding("link", scenario, altitude_m=result.uav_m[2]),
    )


def _panel_notes(result: LinkBudget) -> list[str]:
    if phrases.carries(result.scenario) != "surface":
        return []
    phased = "each device" if len(result.phases_rad) == len(result.devices) else f"the first {len(result.phases_rad):,}"
    phases = f"--json and --out give its phases for {phased}."
    if not result.phases_rad:
        phases = "It has too many phases to list, so --json gives none and --out writes no phases.csv."
    settings, first, facing = result.scenario.settings, result.devices[0], ""
    if settings.channel.is_physical and settings.ris.mount == "fixed" and first.panel_tilt_deg is not None:
        tilt = f"{abs(first.panel_tilt_deg):.0f}° {'above' if first.panel_tilt_deg > 0 else 'below'} the horizon"
        facing = f" It faces a bearing of {first.panel_azimuth_deg:.0f}°, {tilt}."
    return [f"The panel has {phrases.panel(result.panel)}.{facing} {phases}"]


def verdict(result: LinkBudget) -> tuple[str, ...]:
    scenario, payload = result.scenario, phrases.carries(result.scenario)
    if result.direct_model is None:
        covers = f"From here the surface covers {_share([device.covered for device in result.devices])}."
        physical = 'For the direct link and an active relay, set channel.model = "physical".'
        return *phrases.unflyable(scenario), covers, physical
    sentences = [*phrases.unflyable(scenario), _without_uav(result)]
    chances = np.array([device.delivery_chance for device in result.devices])
    any_path = np.mean([device.any_path_chance for device in result.devices])
    if payload is None:
        sentences.append(f"With fading, shadowing and blockage, {any_path:.0%} of updates arrive.")
    else:
        with_direct = f", and {any_path:.0%} with the direct link" if any_path - chances.mean() > 0.005 else ""
        sentences.append(
            f"From here the {payload} reaches {_share(_snrs_db(result) >= result.threshold_db)}; with fading, "
            f"shadowing and blockage, {chances.mean():.0%} of updates arrive through it{with_direct}."
        )
    if payload == "surface":
        relayed = _share(_snrs_db(result, "relay_snr_db") >= result.threshold_db)
        sentences.append(f"An active {result.relay_power_dbm:g} dBm relay there would reach {relayed}.")
    measured = [device.direct_is_measured for device in result.devices]
    if all(measured):
        return *sentences, "The direct link is measured."
    made_for = []
    for quantity, (low, high) in result.direct_model.exceeded.items():
        noun, unit = _RANGES[quantity]
        made_for.append(f"{noun} of {low:,} to {high:,} {unit}" if high > low else f"{noun} of {low:,} {unit}")
    rough = f"; it was made for {' and '.join(made_for)}, so it is rough here" if made_for else ""
    direct = f"is measured for {_share(measured)}, and for the others" if any(measured) else "is"
    return *sentences, f"The direct link {direct} a median estimate ({result.direct_model.name}){rough}."


def _without_uav(result: LinkBudget) -> str:
    station, counts = phrases.base_station(result.scenario), result.scenario.fleet.weight > 0
    chance = np.array([device.direct_cover_chance for device in result.devices], float)
    least_percent = math.floor(100 * chance[counts].min())
    if result.needs_uav is False:
        odds = f", with a chance of at least {least_percent}% despite shadowing" if least_percent < 99 else ""
        devices = "every device" if counts.all() else "every device with a weight"
        return f"This site needs no UAV: {devices} reaches {station} directly{odds}."
    if result.needs_uav is None:
        return (
            f"This site may need no UAV: each device is likely to reach {station} directly, but shadowing leaves the "
            f"weakest a chance of only {least_percent}%. Measure it before you decide."
        )
    likely = np.count_nonzero((chance > 0.5) & (chance < _SERVED_CHANCE))
    more = f", and {likely:,} more if shadowing allows" if likely else ""
    return f"Without a UAV, {station} serves {_share(chance >= _SERVED_CHANCE)}{more}."


def _share(chosen: Any) -> str:
    return f"{np.count_nonzero(chosen):,} of {counted(len(chosen), 'device')}"


def _budget(result: LinkBudget) -> Table:
    """Three real devices, so that each column adds up."""
    snr_db = _snrs_db(result)
    linked = np.argsort(snr_db)[: np.isfinite(snr_db).sum()].tolist() if result.budget_db else []
    places = {"strongest": -1, "median": len(linked) // 2, "weakest": 0} if linked else {}
    shown = {linked[place]: word for word, place in places.items()}
    totals = {"SNR": snr_db, f"margin over {result.threshold_db:g} dB": snr_db - result.threshold_db}
    rows = [[term, *(fixed(db[device]) for device in shown)] for term, db in {**result.budget_db, **totals}.items()]
    headings = [f"{word}\n{result.devices[device].id}" if len(shown) > 1 else "dB" for device, word in shown.items()]
    return Table("Link budget in dB, without fading, shadowing or blockage", ["term", *headings], rows if shown else [])


def _devices(result: LinkBudget) -> Table:
    payload, settings = phrases.carries(result.scenario), result.scenario.settings
    order, is_sorted = phrases.worst_first(-_snrs_db(result, "snr_db" if payload else "direct_snr_db"))
    devices, is_mapped = [result.devices[index] for index in order], result.scenario.surroundings.ground is not None
    columns = {"device": [one.id for one in devices]}
    if payload:
        columns["distance\n(m)"] = [fixed(one.distance_m, 0) for one in devices]
        if is_mapped:
            columns["diffraction\n(dB)"] = [fixed(one.diffraction_db, 1) for one in devices]
        columns["SNR\n(dB)"] = [fixed(one.snr_db) for one in devices]
        columns["delivery"] = [percent(one.delivery_chance, 0) for one in devices]
        columns["best\naltitude\n(m)"] = [fixed(one.best_altitude_m, 0) for one in devices]
        columns["delivery\nthere"] = [percent(one.best_delivery_chance, 0) for one in devices]
    if payload == "surface":
        columns["relay\nSNR\n(dB)"] = [fixed(one.relay_snr_db, 1) for one in devices]
    if is_mapped:
        columns["direct\ndiffraction\n(dB)"] = [fixed(one.direct_diffraction_db, 1) for one in devices]
    columns["direct\nSNR\n(dB)"] = [fixed(one.direct_snr_db, 1) for one in devices]
    if settings.channel.direct:
        columns["any\npath" if payload else "delivery"] = [percent(one.any_path_chance, 0) for one in devices]
    columns = {name: cells for name, cells in columns.items() if name == "device" or set(cells) != {MISSING}}
    title = counted(len(devices), "device")
    if is_sorted:
        title += ", weakest first"
    note = "Delivery is the chance that one poll of an awake device gets through."
    if settings.channel.is_physical:
        note = f"Delivery is the chance that one update gets through{f' the {payload}' if payload else ''}."
    if payload and settings.channel.direct:
        note += ' "Any path" counts the direct link too.'
    if payload == "surface" and settings.channel.is_physical and not np.isfinite(_snrs_db(result)).all():
        note += " A device with no SNR has no path through the panel, as when it lies behind it."
    return Table.of_columns(title, columns, note, long=True)


def rows(result: LinkBudget) -> Iterator[dict[str, Any]]:
    terms = rows_of({_column_name(term): values for term, values in result.budget_db.items()})
    for device in result.devices:
        yield fields_of(device) | next(terms, {})


def _column_name(term: str) -> str:
    name = "_".join(re.findall(r"\w+", term.lower()))
    return name if name.endswith("_dbm") else f"{name}_db"


def _phase_rows(result: LinkBudget) -> Iterator[dict[str, Any]]:
    for name, phases_rad in result.phases_rad.items():
        row, column = np.divmod(np.arange(len(phases_rad)), result.panel.columns)
        yield from rows_of({"row": row, "column": column, "phase_rad": phases_rad}, id=name)


def _snrs_db(result: LinkBudget, field: str = "snr_db") -> Floats:
    """NaN where there is no link."""
    return np.array([getattr(device, field) for device in result.devices], float)


def _snr_chart(result: LinkBudget) -> Chart:
    def draw(figure: "Figure") -> None:
        axes, count = figure.subplots(), len(result.devices)
        for (field, name), look in zip(_PATHS.items(), style.looks(_PATHS).values(), strict=True):
            # Where the payload is no surface, its SNR is the relay's or the direct link's.
            is_repeated = field == "snr_db" and phrases.carries(result.scenario) != "surface"
            if is_repeated or np.isnan(values_db := _snrs_db(result, field)).all():
                continue
            if count <= MOST_NAMED_DEVICES:
                style.curve(axes, np.arange(count), values_db, name, look, linestyle="none", markevery=1)
            else:
                style.curve(axes, np.arange(1, count + 1), -np.sort(-values_db), name, look)
        if count <= MOST_NAMED_DEVICES:
            name_devices(axes, [device.id for device in result.devices])
        else:
            axes.set_xlabel("Devices, from the strongest to the weakest")
            style.whole_ticks(axes.xaxis)
        axes.axhline(result.threshold_db, label="Threshold", **style.REFERENCE)
        axes.set_ylabel("SNR (dB)")

    return Chart("snr", "Each device's SNR, without fading or shadowing. A device with no link has no mark.", draw)


def _altitude_chart(result: LinkBudget) -> Chart:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        alone = len(result.altitudes_m) == 1
        axes.plot(result.altitudes_m, 100 * result.delivery_by_altitude, "o" if alone else "-", color=style.PLAIN.color)
        axes.axvline(result.best_altitude_m, label=f"Best, {result.best_altitude_m:,.0f} m", **style.BOUND)
        axes.axvline(result.uav_m[2], label=f"UAV, {result.uav_m[2]:,.0f} m", **style.REFERENCE)
        axes.set(xlabel="Altitude (m)", ylabel="Chance of delivery (%)", ylim=(-2, 102))

    caption = "The fleet's mean chance that an update gets through the UAV's payload, from each permitted altitude."
    return Chart("delivery-by-altitude", caption, draw, (6.4, 3.2))


def _phase_charts(result: LinkBudget) -> list[Chart]:
    if not result.phases_rad:
        return []
    name, phases_rad = next(iter(result.phases_rad.items()))

    def draw(figure: "Figure") -> None:
        grid = np.full((result.panel.rows, result.panel.columns), np.nan)  # the last row may be short
        grid.flat[: len(phases_rad)] = np.degrees(phases_rad) % 360
        axes = figure.subplots()
        image = axes.imshow(grid, "cividis", vmin=0, vmax=360, interpolation="nearest")
        figure.colorbar(image, label="Phase (degrees)", ticks=range(0, 361, 90))
        axes.set(xlabel="Column of elements", ylabel="Row of elements")
        axes.grid(False)
        figure.set_layout_engine("compressed")
        for axis in (axes.xaxis, axes.yaxis):
            style.whole_ticks(axis)

    caption = f"The panel's phases, aligned for device {shortened(name, 60)}."
    if len(phases_rad) > 1 and np.allclose(np.cos(phases_rad - phases_rad[0]), 1):
        caption += " They are all equal, because the panel faces halfway between the two ends, as a mirror would."
    return [Chart("phases", caption, draw)]
