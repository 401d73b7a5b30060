"""A sweep gives compare's numbers wherever it runs and whatever is killed, and never reuses what has changed."""

import csv
import json
import os
import runpy
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from aerofresh import Fitted, InputError, Recipe, compare, load_scenario, sweep, train
from aerofresh.cores import usable_cores
from aerofresh.policies.baselines import fit_random_walk
from aerofresh.scenario.grid import parse_grid, typed
from aerofresh.studies.parallel.dispatch import Job, finished
from aerofresh.studies.parallel.packing import packed
from aerofresh.studies.parallel.workers import LocalWorker

SMALL = {"devices.count": 3, "frame.slots": 12}
OPTIONS = {"frames": 8, "train_seeds": 1, "set": SMALL}
ELEMENTS = [60, 80, 100, 120, 140, 160]

# A policy that holds its worker at the fourth point for as long as a file exists, so that a kill comes in mid-sweep.
GATED = """
import os, pathlib, time
import aerofresh

def fit(briefing):
    gate = pathlib.Path({gate!r})
    if briefing.scenario.settings.ris.elements == 120 and gate.exists():
        gate.with_name(f"held-{{os.getpid()}}").touch()
        while gate.exists():
            time.sleep(0.02)
    return lambda seen: (seen.age * seen.covered).argmax()

gated = aerofresh.Recipe("gated", "trained", fit)
"""


@pytest.fixture
def here():
    with ThreadPoolExecutor(1) as executor:
        yield executor


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The ESAs of the gated policy, from an unguarded script on local workers."""
    folder = tmp_path_factory.mktemp("script")
    call = f"aerofresh.sweep('paper', {{'ris.elements': {ELEMENTS}}}, gated, workers=1, **{OPTIONS})"
    (folder / "script.py").write_text(GATED.format(gate="no-gate") + f"print([row['esa'] for row in {call}.rows])")
    printed = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True, check=True)
    return [float(word) for word in printed.stdout.strip("[]\n").split(",")]


def until(found):
    deadline_s = time.monotonic() + 120
    while not (value := found()):
        assert time.monotonic() < deadline_s
        time.sleep(0.02)
    return value


def gated_command(folder, *more):
    (folder / "gate").touch()
    (folder / "mine.py").write_text(GATED.format(gate=str(folder / "gate")))
    words = f"sweep paper --vary ris.elements={','.join(map(str, ELEMENTS))} --policy mine:gated --frames 8 --out out"
    changes = [f"--set={key}={value}" for key, value in SMALL.items()]
    return [Path(sys.executable).with_name("aerofresh"), *words.split(), "--train-seeds=1", *changes, *more]


def held_worker(folder):
    return psutil.Process(int(until(lambda: next(folder.glob("held-*"), None)).name.removeprefix("held-")))


def written_esas(folder):
    return [float(row["esa"]) for row in csv.DictReader((folder / "out/results.csv").read_text().splitlines())]


def test_a_killed_sweep_leaves_no_worker_and_resumes(tmp_path, undisturbed):
    command = gated_command(tmp_path, "--workers=1")
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            worker = held_worker(tmp_path)
            until(lambda: len(list(tmp_path.glob("out/points/*.npz"))) >= 3)
        finally:
            process.kill()
    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    (tmp_path / "gate").unlink()
    kept = len(list(tmp_path.glob("out/points/*.npz")))
    rerun = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"{kept} of 12 trials were taken from an earlier run" in rerun.stdout
    assert written_esas(tmp_path) == undisturbed


def test_a_cluster_that_lacks_the_users_files_survives_losing_a_worker(tmp_path, undisturbed):
    elsewhere, started = tmp_path / "elsewhere", []
    elsewhere.mkdir()

    def dask(module, *words):
        command = [sys.executable, "-m", f"distributed.cli.{module}", "--host=127.0.0.1", "--no-dashboard", *words]
        started.append(subprocess.Popen([*command, "--scheduler-file=at"], cwd=elsewhere, stderr=subprocess.DEVNULL))

    try:
        dask("dask_scheduler", "--port=0", "--dashboard-address=127.0.0.1:0")
        for _ in range(2):
            dask("dask_worker", "--no-nanny", "--nthreads=1", "--local-directory=.")
        until(lambda: (elsewhere / "at").exists() and (elsewhere / "at").read_text().endswith("}"))
        address = json.loads((elsewhere / "at").read_text())["address"]
        started.append(subprocess.Popen(gated_command(tmp_path, f"--cluster={address}"), cwd=tmp_path))
        held_worker(tmp_path).kill()
        (tmp_path / "gate").unlink()
        assert started[-1].wait(120) == 0
    finally:
        for process in started:
            process.kill()
            process.wait()
    assert written_esas(tmp_path) == undisturbed


def test_a_local_worker_is_started_again_once(tmp_path):
    dies_once = (
        f"import os, pathlib; p = pathlib.Path({str(tmp_path / 'died')!r}); p.exists() or (p.touch(), os._exit(9))"
    )
    with LocalWorker(usable_cores()[:1]) as worker:
        assert worker.submit(exec, dies_once, {}).result() is None
        assert (tmp_path / "died").exists()
        with pytest.raises(InputError, match="ended twice"):
            worker.submit(os._exit, 7).result()


@pytest.mark.parametrize("options", [{"layouts": 2}, {"train_seeds": 2}])
def test_each_point_is_what_compare_gives(here, options):
    def fit(briefing):
        return Fitted(fit_random_walk(briefing).policy._replace(step_m=np.float32(briefing.seed)))

    policies = ["hover-greedy", Recipe("mine", "trained", fit)]
    result = sweep(
        "paper", ["ris.elements=80,120", "devices.power_dbm=18"], policies, executor=here, **OPTIONS | options
    )
    assert [list(point.values.values()) for point in result.points] == [[80, 18], [120, 18]]
    for values, comparison in result.points:
        direct = compare("paper", policies, frames=8, set=SMALL | values, **options).to_dict()
        for name, policy in comparison.to_dict()["policies"].items():
            assert policy | {"fit_s": 0} == direct["policies"][name] | {"fit_s": 0}
        assert comparison.lower_bound == direct["lower_bound"]


def test_only_trials_that_nothing_has_changed_are_reused(here, tmp_path):
    fleet = tmp_path / "fleet.csv"
    site = {"devices": {"file": str(fleet)}, "base_station": {"position_m": [900, 0]}, "channel": {"model": "paper"}}

    def computed(policy="round-robin", activity=0.5, channel=None, **options):
        fleet.write_text(f"id,x_m,y_m,activity\na,0,0,{activity}\nb,9,9,1\nc,5,0,1\n")
        scenario = load_scenario(site, {"frame.slots": 12}, channel=channel)
        options = {"frames": 8, "out": tmp_path / "out", "report": False, "executor": here} | options
        return sweep(scenario, {"ris.elements": np.array([90])}, policy, **options).computed_trials

    def from_file(source):
        (tmp_path / "own.py").write_text(source)
        return runpy.run_path(str(tmp_path / "own.py"))["own"]

    assert [computed(), computed(), computed("hover-greedy"), computed(activity=0.6), computed(seed=1)] == [
        2,
        0,
        1,
        2,
        2,
    ]
    source = "FIRST = {}\nclass own:\n    def act(self, seen):\n        return FIRST"
    assert [computed(from_file(source.format(first))) for first in (0, 0, 1)] == [1, 0, 1]
    source = "def own(devices_m, *others):\n    return devices_m[:, 0] * 0 - {}"
    assert [computed(channel=from_file(source.format(loss_db))) for loss_db in (90, 90, 99)] == [2, 0, 2]
    for seed in (0, 1):
        train(load_scenario(site, {"frame.slots": 12}), "round-robin", out=tmp_path / "saved", frames=8, seed=seed)
        assert [computed(tmp_path / "saved"), computed(tmp_path / "saved")] == [1, 0]
    for stored in (tmp_path / "out/points").iterdir():
        stored.write_bytes(stored.read_bytes()[:-30])
    assert computed() == 2


@pytest.mark.parametrize(
    "statement", ["import late.a.rule", "from late.a import rule", "importlib.import_module('late.a.rule')"]
)
def test_a_module_that_is_imported_inside_a_function_counts_as_its_code(here, tmp_path, monkeypatch, statement):
    package = tmp_path / "late" / "a"
    package.mkdir(parents=True)
    (package / "rule.py").write_text("from . import limits")
    (tmp_path / "own.py").write_text(f"import importlib\ndef own(seen):\n    {statement}\n    return 0")
    monkeypatch.syspath_prepend(tmp_path)
    own = runpy.run_path(str(tmp_path / "own.py"))["own"]

    def computed(limit):
        (package / "limits.py").write_text(f"LIMIT = {limit}")
        options = {"out": tmp_path / "out", "report": False, "executor": here}
        return sweep("paper", "ris.elements=90", own, **OPTIONS | options).computed_trials

    try:
        assert [computed(1), computed(1), computed(2)] == [2, 0, 1]
    finally:
        for name in ("late", "late.a", "late.a.rule", "late.a.limits"):
            sys.modules.pop(name, None)


def test_a_function_without_a_file_is_told_apart_by_its_code_and_data():
    def digest(source):
        notebook = {"__name__": "__main__"}
        exec(source, notebook)
        return packed(notebook["own"], "Your policy")[1]

    sources = [f"FIRST = {first}\ndef own(seen):\n    return FIRST {sign} 1" for first in (1, 2) for sign in "+-"]
    assert len({digest(source) for source in sources * 2}) == 4


def test_a_fault_names_the_point_and_the_users_line(here):
    with pytest.raises(InputError, match=r"At ris.elements = 9: Your policy .* in .*test_sweep.py, line \d+"):
        sweep("paper", "ris.elements=9", lambda seen: 1 / 0, executor=here, **OPTIONS)


def test_a_kind_of_job_stays_with_the_worker_that_compiled_it():
    class Instant:
        def submit(self, work, task):
            future = Future()
            future.set_result(self)
            return future

    jobs = [Job(f"{kind}{n}", "", kind, 1, None) for n in range(3) for kind in "abcd"]
    where = {(job.kind, executor) for job, executor in finished(None, jobs, [Instant(), Instant()])}
    assert sorted(kind for kind, _ in where) == list("abcd")


def test_values_are_read_as_they_are_typed():
    grid = {"uav.position_m": [[0, 1.5], [2, 3]], "ris.phase_bits": [1, None], "devices.file": ["a,b.csv", "c.csv"]}
    assert parse_grid([f"{key}={','.join(map(typed, values))}" for key, values in grid.items()]) == grid


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        ("ris.element=1", {}, "Did you mean ris.elements"),
        ("ris.elements", {}, "has no values"),
        ("ris.elements=1,1", {}, "twice"),
        ("ris.elements=5,0", {}, "At ris.elements = 0"),
        ({"ris.elements": range(1, 10**12)}, {}, "more than 10,000"),
        ({"ris.elements": range(1, 200)}, {"layouts": 1000}, "more than 100,000"),
        ("ris.elements=5", {"workers": 0}, "number of workers"),
    ],
)
def test_bad_input_is_refused_before_any_work(vary, options, message):
    with pytest.raises(InputError, match=message):
        sweep("paper", vary, "random-walk", **options)
