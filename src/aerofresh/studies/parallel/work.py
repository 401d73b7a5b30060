"""What a worker does. All that it needs comes with the task, and plain arrays go back."""

import json
import os
import pickle
from dataclasses import replace
from functools import cache, lru_cache
from multiprocessing.util import Finalize
from typing import Any, NamedTuple

import numpy as np

from aerofresh.cores import usable_cores
from aerofresh.errors import InputError
from aerofresh.policies.recipe import Fitted
from aerofresh.results.base import fields_of, plain
from aerofresh.results.scores import Bound
from aerofresh.rollout import Score
from aerofresh.scenario.model import Scenario
from aerofresh.studies.bound import bound
from aerofresh.studies.parallel.packing import package_digest
from aerofresh.studies.parallel.store import Arrays
from aerofresh.studies.parallel.workers import LocalWorker
from aerofresh.studies.trial import Trial, run_trial

_IMPORTED_BY = os.getpid()
_CURVE = "curve."


class Task(NamedTuple):
    package: str
    scenario: Scenario  # without the user's own models, which a plain pickle could not carry
    own_models: bytes
    recipe: bytes | None  # None for the lower bound
    frames: int
    seed: int
    train_seed: int


def work(task: Task) -> Arrays:
    if os.getpid() != _IMPORTED_BY:  # a caller's pool has forked this process, in which JAX may hang
        return _fresh_process().submit(work, task).result()
    if task.package != package_digest():
        raise InputError(f"A worker has aerofresh {package_digest()}, not {task.package}. Install the same on all.")
    scenario = replace(task.scenario, **_own_models(task.own_models))
    if task.recipe is None:
        fields = fields_of(bound(scenario, frames=task.frames, seed=task.seed)) | {"scenario": None}
        return {"bound": np.array(json.dumps(plain(fields)))}
    # Unpacked for each trial, so that nothing which a user's code keeps can reach the next.
    fitted, fit_s, score = run_trial(scenario, _unpacked(task.recipe), task.frames, task.seed, task.train_seed)
    curves = {_CURVE + name: np.asarray(curve, float) for name, curve in fitted.training_curves.items()}
    about = {"fit_s": fit_s, "samples": fitted.training_samples, "notes": fitted.notes}
    return score._asdict() | curves | {name: np.array(value) for name, value in about.items()}


def as_bound(arrays: Arrays, scenario: Scenario) -> Bound:
    return Bound(**json.loads(str(arrays["bound"])) | {"scenario": scenario})


def as_trial(arrays: Arrays) -> Trial:
    """The policy itself stays with the worker."""
    curves = {name.removeprefix(_CURVE): curve for name, curve in arrays.items() if name.startswith(_CURVE)}
    fitted = Fitted(None, int(arrays["samples"]), curves, notes=arrays["notes"].tolist())  # type: ignore[arg-type]
    return Trial(fitted, float(arrays["fit_s"]), Score(*(arrays[name] for name in Score._fields)))


def _unpacked(data: bytes) -> Any:
    try:
        return pickle.loads(data)
    except ImportError as error:
        raise InputError(f"A worker cannot load your code: {error}. Install that package on every worker.") from None


# The same functions again, because JAX would compile anew for equal ones.
_own_models = lru_cache(maxsize=1)(_unpacked)


@cache
def _fresh_process() -> LocalWorker:
    worker = LocalWorker(usable_cores())
    Finalize(None, worker.shutdown, exitpriority=30)  # or the pool's process would wait for its child at exit
    return worker
