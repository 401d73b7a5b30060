"""What `sweep` shows."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from aerofresh.report import folder, intervals, phrases, style, units
from aerofresh.report.page import Chart, Page, Table
from aerofresh.report.text import csv_text, listed, shortened
from aerofresh.results.scores import BOUND, Comparison, Point, PolicyResult, Sweep, rank
from aerofresh.scenario.grid import point_name, typed
from aerofresh.scenario.keys import flatten
from aerofresh.scenario.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CHARTS = ("sweep",)
FILES = ("results.csv",)

_OF_POLICY = (
    *("esa", "ci95", "esa_s", "knowledge", "above_bound", "behind_best", "behind_best_ci95"),
    *("training_samples", "energy_wh", "unserved_count", "peak_aoi", "stale_share"),
)
_OF_POINT = ("lower_bound", "lower_bound_ci95", "never_served", "frames", "interval_spans", "continuous", "flyable")
_MOST_SUBPLOTS = 12
_KEY_NAMES = {
    "devices.count": "Devices",
    "devices.power_dbm": "Transmit power",
    "uav.count": "UAVs",
    "frame.slots": "Slots in a frame",
    "frame.slot_s": "Slot length",
    "lorawan.spreading_factor": "Spreading factor",
}
_UNITS = {"_m_per_s": "m/s", "_dbm": "dBm", "_dbi": "dBi", "_db": "dB", "_mhz": "MHz", "_m": "m", "_s": "s"}


def describe(result: Sweep) -> Page:
    points = f"{counted(len(result.points), 'point')} of {listed(list(result.varied))}"
    flyable = [point for point in result.points if point.comparison.flyable]
    best = min(flyable or result.points, key=lambda point: _rank(point.comparison, point.comparison.best))
    unit_at = units.shared_unit([(one.scenario, one.best.esa) for _, one in result.points])
    return Page(
        title=f"{shortened(result.scenario.name, 60)}: {points}",
        answer=" ".join([*_unflyable(result, best), _answer(result, best, unit_at)]),
        warnings=_warnings(result, best),
        assumptions=_assumptions(result, best),
        tables=[_scores(result, unit_at), _unserved(result)],
        notes=_notes(result),
        charts=[_chart(result, unit_at)],
        files={"results.csv": partial(csv_text, map(_as_typed, rows(result)))},
        scenario=result.scenario,
        left_unset=_varying_defaults(result),
        rebuilding=folder.rebuilding(
            "sweep",
            result.scenario,
            result.points[0].comparison.policy_sources,
            vary=[f"{key}={','.join(_typed_values(result, key))}" for key in result.varied],
            frames=result.frames,
            layouts=result.layouts > 1 and result.layouts,
            train_seeds=result.train_seeds,
            seed=result.seed,
            out="rebuilt",
        ),
    )


def rows(result: Sweep) -> list[dict[str, Any]]:
    return [
        {**values, "policy": name}
        | {column: getattr(policy, column) for column in _OF_POLICY}
        | {column: getattr(comparison, column) for column in _OF_POINT}
        for values, comparison in result.points
        for name, policy in comparison.policies.items()
    ]


def _unflyable(result: Sweep, best: Point) -> list[str]:
    points = [point for point in result.points if not point.comparison.flyable]
    if not points or not best.comparison.flyable:
        return phrases.unflyable(best.comparison.scenario)
    return [
        f"{len(points):,} of {len(result.points):,} points cannot be flown, such as {point_name(points[0].values)}.",
        phrases.unflyable(points[0].comparison.scenario)[0],
        "Such points have the ages of an ideal aircraft, and this answer leaves them out.",
    ]


def _rank(comparison: Comparison, policy: PolicyResult) -> tuple[float, float]:
    # In seconds, since the slot's length may be among what is varied.
    return rank(comparison.scenario, policy.unserved_count, policy.esa_s)


def _warnings(result: Sweep, best: Point) -> list[str]:
    compared, policy = _compared(result), best.comparison.best
    warnings = phrases.warnings(
        best.comparison.scenario,
        policy.unserved,
        by=f"At that point, {policy.name}",
        growing=[policy.name] if policy.still_growing else [],
        endurance_s=policy.endurance_s,
    )
    if all(point.comparison.scenario.settings.uav.payload == "relay" for point in result.points):
        warnings += [
            f"The UAV carries a relay, so {key} changes nothing. For a surface, add --set uav.payload=surface."
            for key in result.varied
            if key.startswith("ris.")
        ]
    if unsettled := [point_name(point.values) for point in result.points if point is not best and _is_unsettled(point)]:
        warnings.append(
            f"Ages had not settled at {counted(len(unsettled), 'other point')}, such as {unsettled[0]}, "
            "so the ESA there depends on how long it is scored."
        )
    return [*warnings, *dict.fromkeys(note for one in compared for note in one.policy_notes)]


def _is_unsettled(point: Point) -> bool:
    service = point.comparison.scenario.service
    return point.comparison.best.still_growing or (service is not None and not service.is_long_enough)


def _assumptions(result: Sweep, best: Point) -> list[str]:
    """Those of the best point, marked where another point's differ."""
    spans = intervals.spans(_compared(result))
    own = phrases.assumptions(best.comparison.scenario, spans)
    others = [phrases.assumptions(point.comparison.scenario, spans) for point in result.points]
    return [line if all(line in lines for lines in others) else f"{line} Other points differ." for line in own]


def _notes(result: Sweep) -> list[str]:
    if not result.reused_trials:
        return []
    reused = f"{result.reused_trials:,} of {result.reused_trials + result.computed_trials:,} trials"
    return [f"{reused} were taken from an earlier run with the same settings."]


def _varying_defaults(result: Sweep) -> list[str]:
    """Defaults that follow a varied key, as the UAV's place follows the devices. Written out, they would not."""
    points = [flatten(point.comparison.scenario.resolved()) for point in result.points]
    return [
        key
        for key, value in flatten(result.scenario.resolved()).items()
        if key not in result.scenario.stated and any(point.get(key) != value for point in points)
    ]


def _typed_values(result: Sweep, key: str) -> list[str]:
    return list(dict.fromkeys(folder.typed_setting(key, values[key], one.scenario) for values, one in result.points))


def _as_typed(row: dict[str, Any]) -> dict[str, Any]:
    return {name: typed(value) if isinstance(value, list | tuple | bool) else value for name, value in row.items()}


def _answer(result: Sweep, point: Point, unit_at: units.UnitAt) -> str:
    values, comparison = point
    best = comparison.best
    if not math.isfinite(best.esa):
        return phrases.nobody_served("At every point, even the best policy")
    lowest = "The lowest ESA"
    if comparison.continuous and _leaves_unserved(result):
        lowest = "With the fewest devices unserved, the lowest ESA"
    answer = (
        f"{lowest} is {unit_at(comparison.scenario).text(best.esa, best.ci95)}, by {best.name} at {point_name(values)}."
    )
    if len(comparison.policies) == 1:
        return answer
    leaders = (
        name
        for _, one in result.points
        for name, policy in one.policies.items()
        if math.isfinite(policy.esa) and _rank(one, policy) <= _rank(one, one.best)
    )
    name, wins = Counter(leaders).most_common(1)[0]
    return f"{answer} {name} is best, or level with the best, at {wins:,} of {counted(len(result.points), 'point')}."


def _leaves_unserved(result: Sweep) -> bool:
    return any(policy.unserved_count for _, one in result.points for policy in one.policies.values())


def _scores(result: Sweep, unit_at: units.UnitAt) -> Table:
    lines = []
    for values, comparison in result.points:
        unit = unit_at(comparison.scenario)
        cells = [unit.cell(policy.esa, policy.ci95) for policy in comparison.policies.values()]
        lines.append([*map(typed, values.values()), *cells, unit.cell(comparison.lower_bound)])
    note = ""
    if _leaves_unserved(result) and any(one.continuous for _, one in result.points):
        note = f"{phrases.SERVED_ONLY} The bound is for the devices that the best policy serves."
    headings = [*_headings(result), BOUND.replace(" ", "\n")]
    return Table(f"ESA ({unit.name}): lower is fresher", headings, lines, note, len(result.varied), long=True)


def _unserved(result: Sweep) -> Table:
    lines = []
    for values, comparison in result.points:
        counts = [phrases.unserved_count(policy.unserved_count) for policy in comparison.policies.values()]
        lines.append([*map(typed, values.values()), *counts])
    shown = lines if _leaves_unserved(result) else []
    return Table("Unserved devices", _headings(result), shown, text_columns=len(result.varied), long=True)


def _headings(result: Sweep) -> list[str]:
    return [*(key.replace(".", ".\n") for key in result.varied), *result.points[0].comparison.policies]


def _compared(result: Sweep) -> list[Comparison]:
    return [point.comparison for point in result.points]


def _chart(result: Sweep, unit_at: units.UnitAt) -> Chart:
    """The key with most values runs along the axis, and each combination of the others gets a subplot."""
    key = max(result.varied, key=lambda key: (_are_numbers(result.varied[key]), len(result.varied[key])))
    subplots: dict[tuple[str, ...], list[Point]] = {}
    for point in result.points:
        others = tuple(point_name({name: one}) for name, one in point.values.items() if name != key)
        subplots.setdefault(others, []).append(point)
    shown = list(subplots.values())[:_MOST_SUBPLOTS]
    columns = min(len(shown), 2)
    depth = math.ceil(len(shown) / columns)
    heights = (3, 1) if _leaves_unserved(result) else (3,)

    def draw(figure: "Figure") -> None:
        is_narrow = columns > 1 and style.is_narrow(figure)
        grid = figure.add_gridspec(depth * len(heights), columns, height_ratios=heights * depth)
        for place, points in enumerate(shown):
            settings = [(name, value) for name, value in points[0].values.items() if name != key]
            row, column = place // columns * len(heights), place % columns
            axes = figure.add_subplot(grid[row, column], sharey=figure.axes[0] if place else None)
            axes.set_title("\n".join(_setting_label(*setting, is_narrow) for setting in settings))
            below = figure.add_subplot(grid[row + 1, column], sharex=axes) if len(heights) > 1 else None
            _plot(axes, below, key, points, unit_at)
            if column:  # the first column's axis serves the row
                axes.tick_params(labelleft=False)
                for one in filter(None, (axes, below)):
                    one.set_ylabel("")
        figure.axes[0].set_ylim(0, None)

    caption = f"ESA against {key}. {intervals.caption(_compared(result))}"
    if len(shown) < len(subplots):
        caption += f" These are the first {len(shown)} of {len(subplots):,} plots; results.csv has every point."
    return Chart("sweep", caption, draw, (6.4, 0.6 + (3.2 if depth == 1 else 2.6 * depth) * sum(heights) / 3))


def _plot(axes: "Axes", below: "Axes | None", key: str, points: Sequence[Point], unit_at: units.UnitAt) -> None:
    """The ESA on `axes`, and the unserved devices `below` it."""
    values = [point.values[key] for point in points]
    x = np.array(values if _are_numbers(values) else range(len(values)))
    compared = [points[index].comparison for index in np.argsort(x)]
    scaled, looks = [(one, unit_at(one.scenario)) for one in compared], style.looks(compared[0].policies)
    for name, look in looks.items():
        policies = [one.policies[name] for one in compared]
        pairs = zip(scaled, policies, strict=True)
        esa, ci95 = np.array([unit.of([policy.esa, intervals.drawn(one, policy)]) for (one, unit), policy in pairs]).T
        style.with_interval(axes, np.sort(x), esa, ci95, name, looks)
        if below is not None:
            style.curve(below, np.sort(x), [policy.unserved_count for policy in policies], name, look)
    style.with_interval(axes, np.sort(x), [unit.of(one.lower_bound) for one, unit in scaled], [], BOUND, looks)
    axes.set_ylabel(f"ESA ({scaled[0][1].name})")
    if below is not None:
        style.unserved_axis(below)
        axes.tick_params(labelbottom=False)
    _label_values(below or axes, key, values, x)


def _name_and_unit(key: str) -> tuple[str, str]:
    """For a figure. A key with no name of its own is spelt as words."""
    ending = next((ending for ending in _UNITS if key.endswith(ending)), "")
    words = key.removesuffix(ending).replace(".", " ").replace("_", " ").split()
    spelt = " ".join(word.upper() if word in ("uav", "ris", "snr") else word for word in words)
    return _KEY_NAMES.get(key, spelt[0].upper() + spelt[1:]), _UNITS.get(ending, "")


def _setting_label(key: str, value: Any, is_narrow: bool) -> str:
    name, unit = _name_and_unit(key)
    amount = f"{style.label(typed(value), 20)} {'' if value is None else unit}".strip()
    return f"{name}:\n{amount}" if is_narrow else f"{name}: {amount}"


def _label_values(axes: "Axes", key: str, values: Sequence[Any], x: np.ndarray) -> None:
    name, unit = _name_and_unit(key)
    axes.set_xlabel(f"{name} ({unit})" if unit else name)
    if not _are_numbers(values):
        labels = [style.label(typed(value), 20) for value in values]
        axes.set_xticks(x, labels, rotation=90 if sum(map(len, labels)) > 30 else 0)
    elif x.min() > 0 and x.max() >= 30 * x.min():
        axes.set_xscale("log")
        style.log_ticks(axes.xaxis)
    elif x.dtype.kind == "i":
        style.whole_ticks(axes.xaxis)


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)
