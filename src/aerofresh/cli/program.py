"""What happens around every command: parsing, showing the result, and the exit status."""

import inspect
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from aerofresh.cli import commands, process
from aerofresh.cli.interrupts import INTERRUPTED
from aerofresh.cli.options import note
from aerofresh.cli.progress import shown_progress
from aerofresh.errors import InputError
from aerofresh.own_code import errors_from_callbacks

if TYPE_CHECKING:
    from aerofresh.results.base import Result

BAD_INPUT, CLOSED_PIPE = 2, 141


def run_as_process() -> int:
    """The `aerofresh` program."""
    return process.ending_quickly(main)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Without `argv` it takes the process's, and sets the process up."""
    try:
        if argv is None:
            process.set_up()
            argv = sys.argv[1:]
        _run(argv)
    except InputError as error:
        note(f"aerofresh: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        process.discard_stdout()
        return CLOSED_PIPE
    return 0


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.rstrip('.')}. See `{self.prog} --help`.")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="aerofresh",
        description="Age of Information with a UAV-borne reflecting surface.",
        epilog="Start with `aerofresh compare paper`. Each command has its own --help.",
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.set_defaults(command=None, json=False, view=None)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, add_arguments in commands.COMMANDS.items():
        about = inspect.getdoc(add_arguments) or ""
        command = subparsers.add_parser(name, help=about.partition("\n")[0], description=about, allow_abbrev=False)
        command.set_defaults(command=name, run=commands.run)
        add_arguments(command)
    return parser


def _run(argv: Sequence[str]) -> None:
    parser = build_parser()
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        return _print(f"aerofresh {version('aerofresh')}")
    if args.command is None:
        return _print(parser.format_help().rstrip())
    folder = args.out if args.view else None
    if folder is not None:
        from aerofresh.report import folder as report_folder

        report_folder.check(folder, args.view, args.force)
    with process.reserved_stdout() as args.stdout, errors_from_callbacks(), shown_progress() as args.progress:
        result = args.run(args)
    if result is not None:
        _show(result, args, folder, shlex.join(["aerofresh", *argv]))


def _show(result: "Result", args: Namespace, folder: str | None, command: str) -> None:
    try:
        _print(result.to_json() if args.json else str(result))
    finally:  # a reader that has left must not cost the report
        if folder is not None:
            page = result.save(Path(folder), command=command, force=args.force, figure_width=args.figure_width)
            note(f"Wrote {page}, with its figures and data.")


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        process.discard_stdout()
        raise InputError(f"Cannot write to standard output: {error.strerror}. Send it elsewhere.") from None
