"""The command's hold on its process: standard streams and the time that it takes to start and to end."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TextIO

from aerofresh import compilation_cache, own_code
from aerofresh.cli import interrupts

_STDOUT, _STDERR = 1, 2


def set_up() -> None:
    for name, descriptor in (("stdout", _STDOUT), ("stderr", _STDERR)):
        if getattr(sys, name) is None:  # closed by the caller, so the next file to be opened would take its number
            _discard(descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w"))
    interrupts.watch()
    # Imports make a million objects that all stay alive, and at the default threshold they are searched many times.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    compilation_cache.turn_on()


def ending_quickly(command: Callable[[], int]) -> int:
    """Run the command. If it succeeds, Python will not take apart JAX's modules at exit, a tenth of a short run.

    A user's own code keeps the usual exit, and its open files are flushed: JAX holds on to the code, so Python would
    never close them.
    """
    status = None

    def end() -> None:
        if own_code.has_imported():
            for file in (one for one in gc.get_objects() if issubclass(type(one), io.IOBase)):
                with suppress(OSError, ValueError):  # it is closed already, or only for reading
                    file.flush()
        elif status == 0:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    atexit.register(end)  # the first registered runs last, so libraries still clean up
    status = command()
    return status


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """Send whatever is printed, by child processes too, to standard error, and yield the real standard output."""
    stdout = sys.stdout
    stdout.flush()
    with os.fdopen(os.dup(_STDOUT), "w", encoding="utf-8") as reserved, redirect_stdout(sys.stderr):
        os.dup2(_STDERR, _STDOUT)
        try:
            yield reserved if stdout is sys.__stdout__ else stdout
        finally:
            stdout.flush()
            os.dup2(reserved.fileno(), _STDOUT)


def discard_stdout() -> None:
    """Keep Python from failing again on what it flushes at exit."""
    if sys.stdout is sys.__stdout__:
        _discard(_STDOUT)


def _discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
