"""The commands. A new one is a function here that adds its arguments, and a name in `COMMANDS`.

The function's docstring is the command's help. Each argument is passed, under its own name, to the function of the
same name in `aerofresh`. That is imported last, so that neither `--help` nor a scenario error waits for JAX.
"""

import inspect
import re
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

import aerofresh
from aerofresh.cli import options
from aerofresh.errors import InputError


def run(args: Namespace, **keywords: Any) -> Any:
    """Call the command's function with the arguments that it takes. `keywords` add to them or replace them.

    `args` also has `progress`, and `stdout`, the real standard output, for a command that writes as it goes.
    """
    if "scenario" in args and "scenario" not in keywords:
        keywords |= {"scenario": options.scenario(args), "set": None}
    function = getattr(aerofresh, args.command)
    taken = inspect.signature(function).parameters
    return function(**{name: value for name, value in vars(args).items() if name in taken} | keywords)


def init(parser: ArgumentParser) -> None:
    """Write a commented scenario for your own device file and log.

    It asks for what the files cannot tell. Without a terminal, give that as options.
    """
    # Otherwise argparse takes a southern position, -37.8,144.9, for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.add_argument("devices", metavar="DEVICES", help="ids and positions: delimited text, xlsx, GeoJSON or KML")
    parser.add_argument("--out", required=True, type=options.path, metavar="FILE", help="the scenario to write")
    parser.add_argument("--log", metavar="FILE", help="when each device reported: text, xlsx or LoRaWAN uplink events")
    parser.add_argument("--radio", metavar="NAME", help="lora-sf7 to lora-sf12; for another radio, --set its keys")
    parser.add_argument("--base-station", metavar="PLACE", help="LATITUDE,LONGITUDE or X,Y, or its id in DEVICES")
    parser.add_argument("--environment", metavar="NAME", help="open, suburban, urban, dense-urban or high-rise")
    parser.add_argument("--terrain", metavar="FILE", help="elevations: a GeoTIFF, an SRTM tile or another raster")
    parser.add_argument("--buildings", metavar="FILE", help="footprints with heights, such as GeoJSON or GeoPackage")
    options.add(parser, "--force", help="changes nothing here: init replaces only its own unedited scenarios")
    options.add(parser, "--set", "--json")
    parser.set_defaults(run=_run_init)


def _run_init(args: Namespace) -> Any:
    starter = run(args, ask=_ask if sys.stdin is not None and sys.stdin.isatty() else None)
    for line in starter.notes:
        options.note(line)
    return starter


def _ask(question: str) -> str:
    for line in question.splitlines():
        options.note(line)
    print("> ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        raise InputError("The input ended before an answer. Give it as an option: see `aerofresh init --help`.")
    return answer


def link(parser: ArgumentParser) -> None:
    """Show each device's link budget: who can be reached, and from where."""
    options.add_scenario(parser)
    parser.add_argument("--altitude-m", type=float, metavar="METRES", help="of the UAV (default: where it starts)")
    options.add(parser, "--json")
    options.add_report(parser, "link")


def compare(parser: ArgumentParser) -> None:
    """Train what needs training and score every policy on the same frames."""
    options.add_scenario(parser)
    options.add(parser, "--policy", "--frames", "--layouts", "--train-seeds", "--seed", "--json")
    options.add_report(parser, "comparison")


def train(parser: ArgumentParser) -> None:
    """Train a policy and save it, for `--policy FILE` in other commands."""
    options.add_scenario(parser)
    parser.add_argument("--policy", required=True, metavar="NAME", help="ppo, ppo-shared, learner or any built-in one")
    parser.add_argument("--out", required=True, type=options.path, metavar="FILE", help="such as ppo.safetensors")
    options.add(parser, "--force", help="replace a saved policy of another name; never a file of your own")
    options.add(parser, "--frames", "--seed", "--json")


def bound(parser: ArgumentParser) -> None:
    """Compute the ESA that no policy can beat."""
    options.add_scenario(parser)
    parser.add_argument("--exact", action="store_true", help="also find the optimum, for a small bernoulli fleet")
    options.add(parser, "--frames", help="frames to average over, where the bound depends on them (default: compare's)")
    options.add(parser, "--seed", "--json")
    options.add_report(parser, "bound")


def plan(parser: ArgumentParser) -> None:
    """Find the smallest surface that can be flown, the least power or the fewest UAVs that meet a target."""
    options.add_scenario(parser)
    _add_targets(parser)
    about = "what to lower (default: uavs if they carry relays, else elements)"
    parser.add_argument("--solve-for", choices=["elements", "power", "uavs"], help=about)
    about = "move the UAV's start to the best spot (default: on the physical channel, if it hovers and has no position)"
    parser.add_argument("--choose-place", action=BooleanOptionalAction, help=about)
    options.add(parser, "--frames", "--seed", "--json")
    options.add_report(parser, "plan")


def weigh_options(parser: ArgumentParser) -> None:
    """Score each way to reach the devices, with a UAV or without, and recommend the simplest that meets a target."""
    options.add_scenario(parser)
    _add_targets(parser)
    options.add(parser, "--frames", "--seed", "--json")
    options.add_report(parser, "options")


def _add_targets(parser: ArgumentParser) -> None:
    parser.add_argument("--target-esa", metavar="AGE", help="for the mean age over devices: 90s, 10min, 1.5h, or slots")
    parser.add_argument("--target-worst-age", metavar="AGE", help="for the stalest device's mean age")
    about = "devices that may go unserved (default: %(default)s)"
    parser.add_argument("--allow-unserved", type=int, default=0, metavar="N", help=about)
    about = "taken off every SNR (default: 3 on the physical channel, else 0)"
    parser.add_argument("--margin-db", type=float, metavar="DB", help=about)


def sweep(parser: ArgumentParser) -> None:
    """Compare policies over a grid of settings, on all cores or on a cluster.

    Each finished trial is stored in DIR at once, and the same command resumes.
    """
    options.add_scenario(parser)
    about = "a key and its values, as in ris.elements=64,128; repeat it for a grid"
    parser.add_argument("--vary", action="append", required=True, metavar="KEY=V1,V2", help=about)
    options.add(parser, "--policy", "--frames", "--layouts", "--train-seeds", "--seed")
    options.add(parser, "--workers", "--cluster", "--json")
    options.add_report(parser, "sweep", required=True, help="write results.csv, the plot and the report here")
    parser.set_defaults(run=_run_sweep)


def _run_sweep(args: Namespace) -> Any:
    from aerofresh.scenario.grid import parse_grid

    return run(args, vary=parse_grid(args.vary), report=False)  # `main` writes the report, with the command in it


def reproduce(parser: ArgumentParser) -> None:
    """Recompute the paper's Fig. 2(a)-(d) and check its claims.

    Each finished trial is stored at once, and the same command resumes.
    """
    parser.add_argument("--quick", action="store_true", help="fewer points, layouts, frames and training samples")
    options.add(parser, "--policy", help="to draw beside the paper's three, in place of learner; repeatable")
    options.add(parser, "--frames", help="frames to score (default: 1000, or 100 with --quick)")
    options.add(parser, "--layouts", default=None, help="generated fleets (default: 10, or 5 with --quick)")
    options.add(parser, "--train-seeds", "--seed", "--set", "--workers", "--cluster", "--json")
    about = "for the figures, their numbers and the report (default: %(default)s)"
    options.add_report(parser, "reproduction", default="reproduction", help=about)
    parser.set_defaults(run=_run_reproduce)


def _run_reproduce(args: Namespace) -> Any:
    from aerofresh.scenario import parse_overrides

    return run(args, set=parse_overrides(args.set), report=False)


def control(parser: ArgumentParser) -> None:
    """Run a policy live, over JSON lines or MQTT.

    It prints the first slot's decision. Send each outcome as a line such as {"delivered": true}, and it prints the
    next. With --mqtt it runs on the wall clock, and hears the outcomes from a LoRaWAN network server.
    """
    options.add_scenario(parser)
    about = "a built-in policy, a saved policy's file or module:object (default: %(default)s)"
    parser.add_argument("--policy", default="lookahead", metavar="NAME", help=about)
    about = "save here after each slot, and resume from it"
    parser.add_argument("--state", type=options.path, metavar="FILE", help=about)
    about = "the first slot's number on the clock of the rhythms or the log (default: 0, or the saved state's)"
    parser.add_argument("--clock", type=int, metavar="N", help=about)
    about = "run for one frame only, deciding as in frame K of compare (default: 0)"
    parser.add_argument("--mission", type=int, nargs="?", const=0, metavar="K", help=about)
    about = "the broker with the uplink events of ChirpStack or The Things Stack: mqtt://HOST:PORT, or mqtts://"
    parser.add_argument("--mqtt", metavar="URL", help=about)
    parser.add_argument("--publish", metavar="URL", help="another broker for the decisions (default: that of --mqtt)")
    parser.add_argument("--topic", metavar="FILTER", help="of the uplink events (default: every application's)")
    options.add(parser, "--frames", help="with --mission, how many frames that compare scored")
    options.add(parser, "--seed")
    parser.set_defaults(run=_run_control)


def _run_control(args: Namespace) -> None:
    # `control` hands these on to the controller, so its signature does not name them.
    passed = {name: getattr(args, name) for name in ("clock", "mission", "frames", "seed", "progress")}
    scenario = options.scenario(args)
    import jax

    # On a CPU, JAX would hand each call to a thread of its own, and waking that takes longer than a decision. The
    # setting holds for the whole process, so a `Controller` in a user's program leaves it alone.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    run(args, scenario=scenario, answers=args.stdout, **passed)


COMMANDS = {
    one.__name__.removeprefix("weigh_"): one  # the module `options` has that command's name
    for one in (init, link, weigh_options, compare, train, bound, plan, sweep, reproduce, control)
}
