"""What `options` shows, from a result with chosen numbers, and the site's map."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from aerofresh import load_scenario
from aerofresh.radio.fresnel import hop_profile
from aerofresh.report import style
from aerofresh.report.charts import site
from aerofresh.report.page import describe
from aerofresh.results.options import Option, Options, Path, WithMargin

NAME = "<b>=1+1$x^$"


@pytest.fixture(scope="module")
def result():
    given = load_scenario("valley")
    ids, masts = (NAME, *given.fleet.ids[1:]), [{"latitude": 36.33, "longitude": -84.184, "height_m": 15}] * 2
    masts[1] = {"latitude": 36.3558, "longitude": -84.1804, "height_m": 15}

    def row(name, keys, unserved=(), esa_s=None, **more):
        scenario = load_scenario(given, keys)
        scenario = replace(scenario, fleet=replace(scenario.fleet, ids=ids))
        found = WithMargin(unserved, esa_s, esa_s and 6.0, esa_s and 2 * esa_s)
        return Option(name, not unserved, 300.0, 3.0, unserved, len(unserved), scenario, found, frames=60, **more)

    rows = (
        row("as-is", {"uav.count": 0}, ids[:11]),
        Option("spreading-factor", why_not="left out"),
        Option("taller-mast", why_not="mast limit"),
        row("second-gateway", {"uav.count": 0, "base_station": masts}, esa_s=330.0),
        row("relay", {}, ids[:1], 390.0, stations_m=np.array([[[0.0, 0, 120]]])),
        Option("surface", why_not="unflyable", fault="It is too heavy."),
    )
    ends_m = np.array([*given.fleet.position_m[-1], 1.5]), np.array([*given.base_station_m, 15])
    path = Path("as-is", NAME, (hop_profile(given.surroundings.ground, *ends_m, 0.33),))
    return Options(rows[4].scenario, "second-gateway", None, rows, 600.0, None, 0, 3.0, 15.0, 10, (path,), None, 0)


def drawn(chart):
    with rc_context({"text.parse_math": False}):  # as in every saved figure
        figure = Figure(figsize=chart.size_in, layout="constrained")
        chart.draw(figure)
        FigureCanvasAgg(figure).draw()
    return figure


def marks(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines}


def test_the_answer_comes_first_and_the_table_fits_a_terminal(result):
    text = str(result)
    assert text.startswith("Recommended: second-gateway") and "No UAV is needed" in " ".join(text.split())
    assert "leaves out spreading-factor, which is simpler" in describe(result).answer
    (row,) = [line.split() for line in text.splitlines() if line.startswith("second-gateway  ")]
    assert row == ["second-gateway", "15", "m", "high", "met", "0", "5.0", "0", "5.5", "±", "0.1"]
    assert "surface is not scored: It is too heavy." in text and "options.max_mast_m" in text


def test_it_says_so_when_the_second_gateway_stands_in_a_keep_out_zone(result):
    row = result["second-gateway"]
    zone_m = row.scenario.base_stations_m[-1] + np.array([[-50.0, -50], [50, -50], [0, 50]])
    zoned = replace(row.scenario, surroundings=row.scenario.surroundings._replace(keep_out_m=(zone_m,)))
    rows = tuple(replace(one, scenario=zoned) if one is row else one for one in result.options)
    assert "keep-out zone" in describe(replace(result, options=rows)).notes[3]
    assert "keep-out zone" not in describe(result).notes[3]


def test_it_says_so_when_none_meets_the_target(result):
    page = describe(replace(result, recommended=None, nearest="relay"))
    assert page.answer.startswith("No option meets the target. The nearest is relay")
    assert "--allow-unserved 1" in page.answer and NAME in page.warnings[0]


def test_the_folder_has_each_scenario_and_names_stay_text(result, tmp_path, read_csv, monkeypatch):
    monkeypatch.setattr("aerofresh.report.folder.FIGURE_FORMATS", ())  # the page draws every figure anyway
    html = result.save(tmp_path).read_text(encoding="utf-8")
    assert sorted(path.stem for path in tmp_path.glob("*.toml")) == ["as-is", "rebuild", "relay", "second-gateway"]
    assert len(load_scenario(tmp_path / "second-gateway.toml").base_stations_m) == 2
    assert "<b>" not in html and html.count("&lt;b&gt;=1+1$x^$") == 2  # on the map, and under the profile
    first = read_csv((tmp_path / "served.csv").read_text())[0]
    assert (first["as-is"], first["second-gateway"], first["relay"]) == ("0", "1", "0")
    assert "aerofresh options rebuild.toml --target-esa 600.0s" in html


def test_the_map_has_the_relief_every_mast_and_no_uav_where_there_is_none(result):
    axes = drawn(describe(result).charts[0]).axes[0]
    assert len(axes.images) == 1 and len(marks(axes)["base station"]) == 2 and "UAV" not in marks(axes)


def test_a_map_shows_keep_out_zones_and_the_way_to_each_far_mast():
    farm = load_scenario("lora-farm", {"base_station": [{"position_m": [8500, 300]}, {"position_m": [450, -9000]}]})
    farm = replace(farm, surroundings=farm.surroundings._replace(keep_out_m=(np.array([[0, 0], [90, 0], [0, 90]]),)))
    chart = site.site_map(farm, None, np.array([[450.0, 300, 100]]), site.served(farm, ()), style.PLAIN, "")
    legend = drawn(chart).axes[0].get_legend_handles_labels()[1]
    assert {"keep-out zone", "UAV", "to base station 1, 8,050 m", "to base station 2, 9,300 m"} <= set(legend)


def test_names_overprint_neither_each_other_nor_a_device():
    crowd = load_scenario("paper", {"devices.count": 30})
    position_m = crowd.fleet.position_m * np.where(np.arange(30) < 20, 0.25, 1)[:, None]
    crowd = replace(crowd, fleet=replace(crowd.fleet, position_m=position_m))
    chart = site.site_map(crowd, None, np.array([[250.0, 250, 100]]), site.served(crowd, ["d7"]), style.PLAIN, "")
    axes = drawn(chart).axes[0]
    boxes = {label.get_text(): label.get_window_extent() for label in axes.texts if label.get_visible()}
    assert len(boxes) >= 24 and "d7" in boxes
    assert not any(one.overlaps(other) for one, other in combinations(boxes.values(), 2))
    assert not any(box.count_contains(axes.transData.transform(position_m)) for box in boxes.values())


def test_the_fresnel_zone_is_widest_half_way(result):
    (hop,) = result.paths[0].hops
    assert hop.fresnel_m.max() == pytest.approx(0.5 * np.sqrt(0.33 * hop.distance_m[-1]), rel=1e-3)
    assert (hop.ray_m - hop.terrain_m)[[0, -1]] == pytest.approx([1.5, 15])
