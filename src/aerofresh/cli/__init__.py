"""The command line: parse, call a study, show its result."""

from aerofresh.cli.program import main, run_as_process

__all__ = ["main", "run_as_process"]
