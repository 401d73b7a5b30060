"""What `plan` shows, but for its verdict."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from aerofresh.report import folder, mission, phrases, route, style, units
from aerofresh.report.charts import ages, day, site
from aerofresh.report.page import Chart, Page, Table
from aerofresh.report.text import csv_text, number, percent, rows_of, shortened
from aerofresh.report.verdict import unit_of, verdict
from aerofresh.results.base import fields_of
from aerofresh.results.plan import Plan
from aerofresh.scenario.payload import kilograms
from aerofresh.scenario.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHARTS = ("curve", "map", "altitude", "ages-by-device", *day.CHARTS)
FILES = ("curve.csv", "losses.csv", "ages-by-device.csv", *route.FILES, *day.FILES, *mission.FILES)

_POLICY = "lookahead"
_AXES = {"elements": ("elements", "Elements"), "power": ("power_dbm", "Power (dBm)"), "uavs": ("uavs", "UAVs")}


def describe(result: Plan) -> Page:
    scenario, fleet, unit = result.scenario, result.scenario.fleet, unit_of(result)
    served, look = site.served(scenario, result.unserved), style.looks([_POLICY])[_POLICY]
    goes = "the UAV goes" if result.uavs == 1 else "the UAVs go"
    caption = f"The site, where {goes} in {route.shown_part(scenario, result.route_m)}, and what that covers."
    if not result.uavs:
        caption = "The site, and what the direct link covers."
    if result.margin_db:
        caption += f" Coverage is with the margin of {result.margin_db:g} dB taken off."
    devices = {"id": fleet.ids} | route.place_columns(scenario, fleet.position_m)
    devices |= {"mean_age": result.mean_age, "unserved": (~served[0]).astype(int)}
    charts = [
        _curve_chart(result, unit),
        site.site_map(scenario, result.coverage, result.routes_m, served, look, caption),
    ]
    if result.uavs:
        charts.append(site.altitude(scenario, {_POLICY: result.routes_m}))
    if math.isfinite(result.esa):
        charts += day.charts(scenario, result.sorties.day, _POLICY, look, unit)
        charts.append(ages.by_device(scenario, {"Mean age": {_POLICY: result.mean_age}}, unit))
    return Page(
        title=phrases.title(scenario),
        answer=" ".join(verdict(result)),
        warnings=_warnings(result, unit),
        assumptions=phrases.assumptions(scenario, result.interval_spans if result.ci95 else None, result.margin_db),
        tables=[_design(result, unit), _losses(result, unit), _curve(result, unit)],
        notes=[*_mass_notes(result), *mission.notes(result.sorties, _POLICY)],
        charts=charts,
        files={
            "curve.csv": partial(csv_text, rows(result)),
            "losses.csv": partial(csv_text, map(fields_of, result.losses)),
            "ages-by-device.csv": partial(csv_text, rows_of(devices)),
            **route.files(scenario, result.routes_m),
            **day.files(scenario, result.sorties.day),
            **mission.files(scenario, result.sorties),
        },
        scenario=scenario,
        rebuilding=folder.rebuilding(
            "plan",
            scenario,
            target_esa=result.target_esa,
            target_worst_age=result.target_worst_age,
            allow_unserved=result.allow_unserved or None,
            margin_db=result.margin_db,
            solve_for=result.solved_for,
            choose_place=result.choose_place,
            frames=result.frames,
            seed=result.seed,
        ),
    )


def rows(result: Plan) -> list[dict[str, Any]]:
    return list(map(fields_of, result.curve))


def _warnings(result: Plan, unit: units.Unit) -> list[str]:
    growing = [_POLICY] if result.still_growing else []
    warnings = phrases.warnings(
        result.scenario, result.unserved, by="This design", growing=growing, endurance_s=result.endurance_s
    )
    slight = [loss for loss in result.losses if result.margin_db < loss.loss_db <= result.margin_db + 1]
    if result.feasible and slight and not (loss := slight[0]).meets_target:
        if loss.unserved_count > result.allow_unserved:
            outcome = f"{counted(loss.unserved_count, 'device')} would be unserved"
        elif result.target_worst_age is not None and loss.worst_age > result.target_worst_age:
            outcome = f"the stalest device's mean age would be {unit.text(loss.worst_age)}"
        else:
            outcome = f"the ESA would be {unit.text(loss.esa, loss.ci95)}"
        warnings.append(
            f"The design misses the target if links are only {loss.loss_db - result.margin_db:g} dB weaker than it "
            f"allows for: {outcome}. Raise --margin-db for one that has room."
        )
    return [*warnings, *mission.warnings(result.scenario, result.sorties)]


def _mass_notes(result: Plan) -> list[str]:
    settings = result.scenario.settings
    if result.solved_for != "elements" or settings.ris.mass_kg is None:
        return []
    if settings.channel.is_physical:
        return ["ris.mass_kg is taken for the mass of the scenario's own panel. Other sizes weigh in proportion."]
    return ["On the paper's channel a panel has no size, so each that was tried weighs ris.mass_kg."]


def _design(result: Plan, unit: units.Unit) -> Table:
    scenario = result.scenario
    rows = [
        *_payload_rows(result),
        ["transmit power", f"{result.power_dbm:g} dBm"],
        ["margin", f"{result.margin_db:g} dB"],
        *_flight_rows(result),
        ["unserved", f"{len(result.unserved):,} of {len(scenario.fleet.ids):,} ({result.allow_unserved:,} allowed)"],
        ["ESA", unit.text(result.esa, result.ci95)],
        ["lower bound", unit.text(result.lower_bound)],
    ]
    if result.worst_device is not None:
        stalest = f"{unit.text(result.worst_age, result.worst_age_ci95)} ({shortened(result.worst_device, 24)})"
        rows.append(["stalest served device", stalest])
    if result.peak_aoi is not None:
        rows.append(["peak AoI", f"{unit.text(result.peak_aoi)} (the mean age just before a delivery)"])
    if result.stale_share is not None and (stale_s := scenario.settings.frame.stale_after_s):
        rows.append(["stale share", f"{percent(result.stale_share)} of the time above {units.clock_time(stale_s)}"])
    if result.uavs and result.flyable:
        rows.append(["propulsion", f"{number(result.power_w, 3)} W{' in all' if result.uavs > 1 else ''}"])
        if result.endurance_s is not None:
            rows.append(["endurance", units.clock_time(result.endurance_s)])
    needs = result.sorties.needs
    if needs.sorties_per_day and needs.sortie_s:
        charge, sortie = units.clock_time(scenario.settings.uav.charge_s), units.clock_time(needs.sortie_s)
        rows.append(["sorties a day", f"{number(needs.sorties_per_day, 2)}, of {sortie} each"])
        rows.append(["aircraft needed", f"{needs.aircraft_needed:,}"])
        rows.append(["batteries needed", f"{needs.batteries_needed:,}, if each charges in {charge}"])
    title = "The least design that meets the target" if result.feasible else "The best design that was tried"
    notes = [f"Scored with {_POLICY} on {result.scored_on}.", *phrases.reference_ages(scenario, unit)]
    if result.unserved and scenario.settings.channel.is_physical:
        notes.append("A plan also counts a device as unserved if other draws of the channel might well leave it so.")
    return Table(title, ["quantity", "value"], rows, " ".join(notes), text_columns=2)


def _payload_rows(result: Plan) -> list[list[str]]:
    scenario, aircraft = result.scenario, result.scenario.aircraft
    if not result.uavs:
        return []
    rows = [["panel", phrases.panel(result.panel)]]
    if phrases.carries(scenario) == "relay":
        rows = [["relay", f"{scenario.settings.uav.relay_power_dbm:g} dBm"]]
    if aircraft.payload_kg is not None and aircraft.max_payload_kg is not None:
        rows.append(["payload", f"{kilograms(aircraft.payload_kg)}, of at most {kilograms(aircraft.max_payload_kg)}"])
    if result.most_elements is not None and result.flyable:
        rows.append(["largest panel to fly", counted(result.most_elements, "element")])
    return rows


def _flight_rows(result: Plan) -> list[list[str]]:
    rows = []
    for uav, (hover_m, route_m) in enumerate(zip(result.hovers_m, result.routes_m, strict=True), 1):
        flown = f"{route.length_m(route_m):,.0f} m in {units.length(result.scenario, len(route_m))}"
        flight = f"flies {flown}; --out gives the route"
        if hover_m is not None:
            flight = f"hovers {phrases.place(result.scenario, hover_m)}"
        rows.append(["UAV" if result.uavs == 1 else f"UAV {uav}", flight])
    return rows or [["UAV", "none"]]


def _losses(result: Plan, unit: units.Unit) -> Table:
    columns = {
        "extra loss\n(dB)": [f"{loss.loss_db:g}" for loss in result.losses],
        "unserved": [f"{loss.unserved_count:,}" for loss in result.losses],
        f"ESA\n({unit.name})": [unit.cell(loss.esa, loss.ci95) for loss in result.losses],
        "target": ["met" if loss.meets_target else "missed" for loss in result.losses],
    }
    note = f"{'The' if result.uavs == 1 else 'Each'} UAV keeps its place or route." if result.uavs else ""
    if result.continuous and len({loss.unserved_count for loss in result.losses}) > 1:
        note += f" {phrases.SERVED_ONLY}"
    if result.margin_db:
        note += f" The answer is the row of {result.margin_db:g} dB, which is the margin."
    return Table.of_columns("If every link is weaker than the model says", columns, note.strip(), text_columns=0)


def _curve(result: Plan, unit: units.Unit) -> Table:
    columns = {
        "UAVs": [f"{point.uavs}" for point in result.curve],
        "elements": [f"{point.elements:,}" for point in result.curve],
        "power\n(dBm)": [f"{point.power_dbm:g}" for point in result.curve],
        "unserved": [f"{point.unserved_count:,}" for point in result.curve],
        f"ESA\n({unit.name})": [unit.cell(point.esa, point.ci95) for point in result.curve],
        f"stalest served\ndevice ({unit.name})": [unit.cell(point.worst_age) for point in result.curve],
    }
    if phrases.carries(result.scenario) != "surface":
        del columns["elements"]
    if result.solved_for != "uavs":
        del columns["UAVs"]
    note = "These are the search's own scores, so they can differ a little from the answer's."
    if result.continuous:
        note += " Far from the target they may rest on a few runs."
    if result.continuous and any(point.unserved_count for point in result.curve):
        note += f" {phrases.SERVED_ONLY} It counts an unserved device in the runs that do serve it."
    return Table.of_columns("The designs that were tried", columns, note, text_columns=0)


def _curve_chart(result: Plan, unit: units.Unit) -> Chart:
    field, axis_label = _AXES[result.solved_for]
    # The search also tries the largest design there is, which would squeeze all the others into a corner.
    points = [one for one in result.curve if one.elements <= 30 * result.elements]
    points = [one for one in points if one.power_dbm <= result.power_dbm + 30]
    x, look = np.array([getattr(point, field) for point in points]), style.looks([_POLICY])[_POLICY]
    esa, ci95, worst = unit.of([(point.esa, point.ci95 or 0, point.worst_age) for point in points]).T
    unserved = np.array([point.unserved_count for point in points])
    # These designs are kept off the line: in continuous service, dropping a weak device lowers the ESA.
    refused = unserved > result.allow_unserved

    def draw(figure: "Figure") -> None:
        axes, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        if not refused.all():
            axes.errorbar(x, np.where(refused, np.nan, esa), ci95, label="ESA", markersize=4, **look.keywords)
        if refused.any():
            label = "ESA, but too many unserved"
            axes.errorbar(x[refused], esa[refused], ci95[refused], fmt="x", color=style.UNSERVED_COLOUR, label=label)
        if result.target_esa is not None:
            axes.axhline(result.target_esa * unit.per_slot, label="target ESA", **style.BOUND)
        if result.target_worst_age is not None:
            stalest = np.where(refused, np.nan, worst)
            axes.plot(x, stalest, "s--", color=look.color, markersize=4, mfc="white", label="stalest device")
            axes.axhline(result.target_worst_age * unit.per_slot, label="target for the stalest", **style.REFERENCE)
        chosen = "answer" if result.feasible else "best tried"
        axes.plot(getattr(result, field), unit.of(result.esa), "o", color="black", mfc="none", ms=12, label=chosen)
        axes.set(ylabel=f"Age ({unit.name})", ylim=(0, axes.get_ylim()[1] * 1.05))
        below.plot(x, unserved, ".-", color=style.UNSERVED_COLOUR)
        below.set_xlabel(axis_label)
        style.unserved_axis(below)
        if result.solved_for == "elements":
            below.set_xscale("log")
            style.log_ticks(below.xaxis)
        elif result.solved_for == "uavs":
            below.set_xticks(x)

    caption = "Designs that the search tried, each planned afresh, with 95% intervals."
    if result.continuous:
        caption += f" {phrases.SERVED_ONLY}"
    return Chart("curve", caption, draw, (6.4, 4.6))
