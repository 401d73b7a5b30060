"""Where trials run: in processes on this machine, on a dask cluster, or on the caller's executor."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from typing import Any

import loky

from aerofresh import compilation_cache, limits
from aerofresh.cores import usable_cores
from aerofresh.errors import InputError

_CONNECT_S = 10
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_WORKER_ENVIRONMENT = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # workers may share one GPU
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take compiled code for a leak, and restart the worker
    "PYTHONSAFEPATH": "1",  # a stray numbers.py in the current folder must not replace a library's module
}


@contextmanager
def executors_for(workers: int | None, cluster: str | None, executor: Any) -> Iterator[list[Executor]]:
    """By default a local worker for each core. A given number of `workers` share the cores out."""
    if sum(choice is not None for choice in (workers, cluster, executor)) > 1:
        raise InputError("Give only one of workers, cluster and executor.")
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= limits.MAX_WORKERS):
        raise InputError(f"The number of workers is {workers}. Use a whole number from 1 to {limits.MAX_WORKERS:,}.")
    with ExitStack() as stack:
        if cluster is not None:
            executor = stack.enter_context(_dask_client(cluster))
        if executor is not None:
            yield [executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor]
        else:
            cores = usable_cores()
            count = workers or len(cores)
            yield [stack.enter_context(LocalWorker(cores[number % len(cores) :: count])) for number in range(count)]


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--cluster needs dask. Install aerofresh with its extra, aerofresh[cluster].") from None
    try:
        return Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No dask scheduler answers at {address!r} ({error}). Give tcp://HOST:PORT.") from None


class LocalWorker(ThreadPoolExecutor):
    """One loky process, which keeps to the given cores. If it dies, the call is tried once more in a new one.

    loky neither forks, which hangs JAX, nor imports the caller's script, so notebooks and unguarded scripts work.
    """

    def __init__(self, cores: list[int]) -> None:
        super().__init__(1)
        self._cores = cores
        self._child_end, self._parent_end = Pipe(duplex=False)
        self._process = self._new_process()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._process.shutdown(kill_workers=True)
        self._parent_end.close()
        super().shutdown(cancel_futures=True)
        self._child_end.close()

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with suppress(BrokenExecutor):
            return self._process.submit(function, *args, **kwargs).result()
        self._process = self._new_process()
        try:
            return self._process.submit(function, *args, **kwargs).result()
        except BrokenExecutor as error:
            raise InputError("A worker ended twice on one trial. If memory ran out, use fewer --workers.") from error

    def _new_process(self) -> Any:
        """It starts when it is first given work."""
        defaults = dict.fromkeys(_THREAD_VARIABLES, str(len(self._cores))) | _WORKER_ENVIRONMENT
        return loky.ProcessPoolExecutor(
            1, initializer=_set_up_worker, initargs=(self._cores, self._child_end), env=defaults | dict(os.environ)
        )


def _set_up_worker(cores: list[int], pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=_end_with_parent, args=(pipe,), daemon=True).start()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)  # XLA sizes its thread pools by this
    gc.set_threshold(200_000)  # imports and tracing make many objects, which the default would search again and again
    sys.stdout = sys.stderr
    compilation_cache.repair_when_damaged()


def _end_with_parent(pipe: Any) -> None:
    """Nothing is ever sent, but the pipe closes when the parent ends, even if it is killed."""
    with suppress(EOFError, OSError):
        pipe.recv()
    os._exit(0)
