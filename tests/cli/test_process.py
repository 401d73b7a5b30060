"""What only a process of its own can show."""

import os
import re
import signal
import subprocess
import sys
import time

import pytest

from aerofresh import compilation_cache

MINE = """
import os, sys, time

os.write(1, b"written past sys.stdout\\n")

def stall(seen):
    import gymnasium

    gymnasium.spec("aerofresh/AerialRIS-v0")
    print("stalling", file=sys.stderr, flush=True)
    time.sleep(60)
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    environment = {name: value for name, value in os.environ.items() if "JAX" not in name or "CACHE" not in name}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")

    def start(line, *python_flags, stdout=subprocess.PIPE):
        command = [sys.executable, *python_flags, "-m", "aerofresh", *line.split()]
        return subprocess.Popen(
            command, cwd=tmp_path, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True
        )

    return start


@pytest.mark.parametrize("line", ["--help", "compare paper --set ris.elemnts=1 --out report"])
def test_help_and_a_scenario_error_load_nothing_heavy(start, line):
    imports = start(line, "-X", "importtime").communicate()[1]
    loaded = {entry.rpartition("|")[2].strip() for entry in imports.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"jax", "matplotlib", "scipy", "jinja2", "pyarrow", "gymnasium", "tomlkit"}


def test_a_key_out_of_range_is_reported_before_numpy_is_imported(start):
    imports = start("compare paper --set uav.start_altitude_m=1", "-X", "importtime").communicate()[1]
    assert "uav.start_altitude_m" in imports and "numpy" not in imports


def test_a_damaged_compilation_cache_changes_nothing_and_is_repaired(start, tmp_path):
    options = "--policy round-robin --frames 8 --set devices.count=2 --set frame.slots=4 --json"
    first = re.search(r'"esa": [\d.]+', start(f"compare paper {options}").communicate()[0])[0]
    entries = list((tmp_path / "cache").rglob("*-cache"))
    for command in ("compare paper", "sweep paper --vary ris.elements=100 --workers 1 --out out"):
        for entry in entries:
            entry.write_bytes(entry.read_bytes()[:100])
        out, err = start(f"{command} {options}").communicate()
        assert first in out
        assert "cache" not in err
        assert min(entry.stat().st_size for entry in entries) > 100


@pytest.mark.skipif(signal.getsignal(signal.SIGINT) == signal.SIG_IGN, reason="a background job ignores Ctrl-C")
@pytest.mark.parametrize("command", ["compare paper", "sweep paper --vary ris.elements=100 --workers 1"])
def test_ctrl_c_ends_quietly_with_130(start, tmp_path, command):
    with start(f"{command} --policy mine:stall --set frame.slots=4 --json --out report") as process:
        assert process.stderr.readline() == "written past sys.stdout\n"
        assert process.stderr.readline() == "stalling\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30) == ("", "")
    assert process.returncode == 130
    assert not (tmp_path / "report" / "report.html").exists()


def test_a_closed_pipe_is_quiet_and_costs_no_report(start, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    process = start("link paper --out report", stdout=writer)
    os.close(writer)
    assert process.communicate()[1].splitlines() == ["Wrote report/report.html, with its figures and data."]
    assert process.returncode == 141


@pytest.fixture
def environment(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    return os.environ


def test_the_users_own_cache_settings_are_kept(environment, tmp_path):
    own = {"JAX_COMPILATION_CACHE_DIR": "elsewhere", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "5"}
    environment.update(own)
    compilation_cache.turn_on()
    assert own.items() <= environment.items()
    assert list(tmp_path.iterdir()) == []


def test_a_cache_that_cannot_be_made_is_left_off(environment, tmp_path):
    (tmp_path / "aerofresh").write_text("a file")
    compilation_cache.turn_on()
    assert "JAX_COMPILATION_CACHE_DIR" not in environment


def test_the_oldest_entries_leave_a_full_cache(environment, tmp_path, monkeypatch):
    monkeypatch.setattr(compilation_cache, "MOST_BYTES", 250)
    folder = tmp_path / "aerofresh" / "jax"
    folder.mkdir(parents=True)
    for age_s in range(4):
        (folder / f"{age_s}-cache").write_bytes(bytes(100))
        os.utime(folder / f"{age_s}-cache", (time.time() - age_s,) * 2)
    compilation_cache.turn_on()
    assert sorted(entry.name for entry in folder.glob("*-cache")) == ["0-cache", "1-cache"]


def test_a_file_that_a_users_code_leaves_open_loses_nothing(start, tmp_path):
    (tmp_path / "noting.py").write_text(
        "notes = open('notes.txt', 'w')\n\ndef choose(seen):\n    notes.write('polled ')\n    return 0\n"
    )
    process = start("compare paper --policy noting:choose --frames 2 --set frame.slots=3 --json")
    assert "esa" in process.communicate()[0] and process.returncode == 0
    assert (tmp_path / "notes.txt").read_text().count("polled") >= 6
