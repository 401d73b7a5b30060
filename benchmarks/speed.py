"""Speed and memory away from the paper's case, each beside its yardstick. Name some of the tables, or get them all.

scoring   CPU and clock time per device and slot, beside the paper's case at the same sizes, and of one long run
commands  whole commands in new processes, with a cold and a warm compilation cache, beside importing JAX
memory    the peak of whole commands at the stated limits, and the refusals just past them
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CELLS, MOST_SLOTS, LONG_SLOTS, FLEETS = 80_000_000, 20_000, 200_000, (20, 120)
VALLEY_DEVICES = 16  # which come from its file
SCORED = [
    "paper",
    "paper activation.model=bursty",
    "paper activation.model=periodic",
    "paper frame.continuous=true",
    "paper uav.speed_m_per_s=10 uav.steering=false",
    "LOG",
    "factory-yard",
    "factory-yard uav.speed_m_per_s=10",
    "lora-farm",
    "lora-farm uav.speed_m_per_s=10 devices.power_dbm=-25",
    "valley",
    "valley uav.speed_m_per_s=10",
]
YARD = "compare factory-yard --policy lookahead --set devices.count=120 --frames 8 --set frame.slots="
FARM = "compare lora-farm --policy lookahead --set frame.slots=17280 --frames 40"
COMMANDS = [
    "--help",
    "compare paper --set ris.elemnts=100",
    "compare paper --policy lookahead",
    "compare paper --train-seeds 1",
    "compare paper",
    f"{YARD}120",
    f"{YARD}20000",
    FARM,
    f"{FARM} --set uav.speed_m_per_s=10",
    "compare lora-farm",
    "compare factory-yard",
    "compare valley",
    "options valley --target-esa 10min",
    "plan lora-farm --target-esa 10min",
]
MASTS = ", ".join(f"{{position_m = [{400 + 10 * number}, 75], height_m = 25}}" for number in range(99))
FLEET, ONCE = "--set devices.count=100000", "--frames 1 --train-seeds 1"
STATIONS = f"--set frame.slots=120 --policy lookahead --policy hover-greedy --set 'base_station.others=[{MASTS}]'"
AT_LIMITS = [
    f"train paper {FLEET} --set frame.slots=10000 --frames 1 --policy lookahead --out policy",
    f"train paper {FLEET} --set frame.slots=10001 --frames 1 --policy lookahead --out policy",
    "train paper --set devices.count=1000 --set frame.slots=1000000 --frames 1 --policy lookahead --out policy",
    "train paper --set frame.slots=1000000 --set uav.count=50 --frames 1 --policy hover-greedy --out policy",
    "compare paper --policy lookahead --frames 1000000",
    "compare paper --policy lookahead --frames 1000001",
    f"compare paper {FLEET} {ONCE} --set training.samples=480 --set training.practice_slots=480",
    f"compare paper {FLEET} {ONCE} --set training.samples=480 --policy ppo-shared",
    f"compare paper {FLEET} {ONCE} --policy hover-greedy --set uav.altitude_step_m=0.1",
    f"compare factory-yard {FLEET} {ONCE} --set frame.slots=120 --policy lookahead --set uav.speed_m_per_s=10",
    f"compare factory-yard {FLEET} {ONCE} --set frame.slots=120 --policy lookahead --set uav.count=50",
    f"compare factory-yard --set devices.count=10000 {ONCE} {STATIONS}",
    f"compare factory-yard --set devices.count=10000 {ONCE} {STATIONS} --set uav.count=50",
    f"compare factory-yard --set devices.count=10001 {ONCE} {STATIONS}",
    f"bound paper {FLEET} --set frame.slots=10000 --set activation.buffered=true --frames 2",
    "compare factory-yard --policy lookahead --frames 1 --set ris.elements=10000000",
    "compare paper --set devices.count=100001",
]


def log_scenario(folder: Path, devices: int) -> Path:
    """Devices that report every 40 slots or so."""
    import numpy as np

    generator = np.random.default_rng(0)
    places = (f"d{number},{x:.0f},{y:.0f}\n" for number, (x, y) in enumerate(generator.uniform(0, 500, (devices, 2))))
    times_s = 1_700_000_000 + generator.integers(30, 50, (devices, 500)).cumsum(axis=1)
    reports = (f"d{number},{time_s}\n" for number, own_s in enumerate(times_s) for time_s in own_s)
    (folder / "devices.csv").write_text("id,x_m,y_m\n" + "".join(places))
    (folder / "log.csv").write_text("id,time\n" + "".join(reports))
    keys = 'devices.file = "devices.csv"', 'activation.file = "log.csv"', 'channel.model = "paper"'
    (folder / "log.toml").write_text("\n".join([*keys, "base_station.position_m = [1500, 500]"]))
    return folder / "log.toml"


def scoring_ns(scenario, frames: int, slots: int | None = None):
    """Of `lookahead`, compilation apart: the CPU time, and the time on the clock."""
    import numpy as np

    from aerofresh.policies.briefing import fit_policy
    from aerofresh.policies.registry import resolve
    from aerofresh.rollout import score_scenario
    from aerofresh.rollout.timetable import frame_timetable, span_timetable
    from aerofresh.world import build_world, scored_frames

    world, times_s = build_world(scenario), []
    policy = fit_policy(resolve("lookahead"), scenario, world, 0).policy
    timetable = slots and (frame_timetable(slots) if scenario.service is None else span_timetable(0, slots))
    for _ in range(3):
        started_s = np.array([time.process_time(), time.perf_counter()])
        score_scenario(scenario, world, policy, scored_frames(scenario, frames, 0), timetable)
        times_s.append([time.process_time(), time.perf_counter()] - started_s)
    return np.min(times_s, axis=0) / (frames * len(scenario.fleet.ids) * (slots or scenario.played_slots)) * 1e9


def fleets_of(case: str) -> tuple[int, ...]:
    return (VALLEY_DEVICES,) if case.startswith("valley") else FLEETS


def scoring(only: str, folder: Path) -> None:
    from aerofresh import load_scenario

    print("Each cell has the CPU time, and then the time on the clock.\n")
    print("| Case | Devices x slots x frames | ns | Times the paper's case | One long run (ns) | Times side by side |")
    print("|" + " --- |" * 6)
    cases = [(case, devices) for case in SCORED if only in case for devices in fleets_of(case)]
    for case, devices in cases:
        name, *changes = case.split() + ([] if devices == VALLEY_DEVICES else [f"devices.count={devices}"])
        scenario = load_scenario(log_scenario(folder, devices)) if name == "LOG" else load_scenario(name, changes)
        slots = min(scenario.played_slots, MOST_SLOTS)
        frames = CELLS // (devices * slots)
        paper_ns = scoring_ns(load_scenario("paper", {"devices.count": devices, "frame.slots": slots}), frames)
        ns = scoring_ns(scenario, frames, slots if slots < scenario.played_slots else None)
        long_ns = scoring_ns(scenario, 1, None if name == "LOG" else LONG_SLOTS)
        cells = " | ".join(f"{cpu:.1f}; {clock:.1f}" for cpu, clock in (ns, ns / paper_ns, long_ns, long_ns / ns))
        print(f"| {case} | {devices} x {slots:,} x {frames:,} | {cells} |", flush=True)


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_gb: float
    status: int


def cost_of(arguments: list[str], folder: Path) -> Cost:
    """The compilation cache is in the folder."""
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    environment["XDG_CACHE_HOME"] = str(folder)
    started_s, quiet = time.perf_counter(), subprocess.DEVNULL
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, stdout=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    peak_gb = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - started_s, cpu_s, peak_gb, os.waitstatus_to_exitcode(status))


def commands(only: str, folder: Path) -> None:
    jax_s = min(cost_of(["-c", "import jax"], folder).wall_s for _ in range(5))
    print(f"Importing JAX takes {jax_s:.2f} s.\n")
    print("| Command | Cold (s) | CPU time (s) | Times that import | Warm (s) | CPU time (s) | Times that import |")
    print("|" + " --- |" * 7)
    for line in (line for line in COMMANDS if only in line):
        own = Path(tempfile.mkdtemp(dir=folder))
        costs = [cost_of(["-m", "aerofresh", *shlex.split(line)], own) for _ in ("cold", "warm")]
        cells = " | ".join(f"{cost.wall_s:.2f} | {cost.cpu_s:.2f} | {cost.wall_s / jax_s:.1f}" for cost in costs)
        print(f"| `{line}` | {cells} |", flush=True)


def memory(only: str, folder: Path) -> None:
    print("| Command | Exit status | CPU time (s) | Peak (GB) |\n|" + " --- |" * 4)
    for line in (line for line in AT_LIMITS if only in line):
        cost = cost_of(["-m", "aerofresh", *shlex.split(line)], Path(tempfile.mkdtemp(dir=folder)))
        shown = line.replace(MASTS, "99 tables")
        print(f"| `{shown}` | {cost.status} | {cost.cpu_s:.1f} | {cost.peak_gb:.2f} |", flush=True)


def main() -> None:
    tables = {table.__name__: table for table in (scoring, commands, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--only", default="", help="the rows that hold this text")
    args = parser.parse_args()
    for name in args.tables:
        with tempfile.TemporaryDirectory() as folder:
            tables[name](args.only, Path(folder))


if __name__ == "__main__":
    main()
