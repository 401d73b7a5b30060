"""A user's own code: finding it as `module:object`, pickling it, and reporting its faults as theirs."""

import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from aerofresh import gymnasium_id
from aerofresh.errors import InputError

_NOT_THE_USERS = (Path(__file__).parent, Path(sysconfig.get_path("stdlib")))
_INSTALLED = {"site-packages", "dist-packages"}
# By id, with the object, which keeps that id from being used again. An instance or a partial does not know its name.
_imported: dict[int, tuple[Any, str]] = {}
# A list for each `errors_from_callbacks` that is open. Callbacks run on XLA's threads, so this cannot be per thread.
_caught: dict[object, list[BaseException]] = {}


@cache
def is_users_file(name: str) -> bool:
    """Whether a source file belongs neither to Python, nor to aerofresh, nor to an installed package."""
    path = Path(name)
    return _INSTALLED.isdisjoint(path.parts) and not any(map(path.is_relative_to, _NOT_THE_USERS))


def import_object(name: str) -> Any:
    """Import from the installed packages, or from the folder in front of the name, by default the current one.

    A fault in the user's module keeps its traceback.
    """
    place, _, attribute = name.rpartition(":")
    module_name = Path(place).name.removesuffix(".py")
    if not all(part.isidentifier() for part in (*module_name.split("."), *attribute.split("."))):
        raise InputError(f"{name!r} is not module:object. For `choose` in mine.py in this folder, write mine:choose.")
    if (folder := os.fspath(Path(place).parent.absolute())) not in sys.path:
        sys.path.append(folder)  # last, so that a stray numbers.py cannot replace a library's module
    gymnasium_id.register()
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"{name}: no module {module_name} in {folder} or among the installed packages. "
            "Run from the folder that holds it, write FOLDER/module:object, or add that folder to PYTHONPATH."
        ) from None
    try:
        found = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        source = getattr(module, "__file__", None) or module_name
        raise InputError(
            f"{name}: {source} has no {attribute}. Check the names of the module and the object."
        ) from None
    _imported[id(found)] = found, _with_folder(module_name, attribute)
    return found


def has_imported() -> bool:
    return bool(_imported)


def import_name(own: Any) -> str | None:
    """What `import_object` takes for `own` in any folder. None where another process could not import it."""
    if id(own) in _imported:
        return _imported[id(own)][1]
    module_name, attribute = getattr(own, "__module__", "__main__"), getattr(own, "__qualname__", "")
    module = sys.modules.get(module_name)
    if module_name == "__main__" or not getattr(module, "__file__", None):
        return None
    found = reduce(lambda holder, part: getattr(holder, part, None), attribute.split("."), module)
    return _with_folder(module_name, attribute) if found is own else None


def _with_folder(module_name: str, attribute: str) -> str:
    file = getattr(sys.modules[module_name], "__file__", None)
    if not file or not is_users_file(file):
        return f"{module_name}:{attribute}"
    path = Path(file).absolute()
    depth = module_name.count(".") + (path.stem == "__init__")
    return f"{path.parents[depth] / module_name}:{attribute}"


@contextmanager
def pickled_by_value(package: str = "") -> Iterator[None]:
    """Make cloudpickle write out the functions and classes of the user's modules, and of `package`, not their names."""
    import cloudpickle

    already = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name and name not in already
        if name == package or _is_users_module(module)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_users_module(module: ModuleType) -> bool:
    file = vars(module).get("__file__") or ""
    return file.endswith(".py") and is_users_file(file)


@contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Turn an exception into one message that names the user's innermost line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        place = ""
        for frame, line in traceback.walk_tb(error.__traceback__):
            # Code that was sent to a worker has lost its file's name, but its globals have not.
            if is_users_file(file := frame.f_globals.get("__file__") or frame.f_code.co_filename):
                place = f" in {file}, line {line}, in {frame.f_code.co_name}"
        summary = str(error).strip().partition("\n")[0]
        raise InputError(f"{what} failed{place}: {type(error).__name__}: {summary}") from error


def catching(callback: Callable[..., Any]) -> Callable[..., Any]:
    """For `jax.pure_callback`, which would log an exception with its traceback and then raise an error of its own."""

    def call(*arrays: Any) -> Any:
        try:
            return callback(*arrays)
        except BaseException as error:
            if not _caught:  # under a caller's own `jit`, only JAX can report it
                raise
            for errors in list(_caught.values()):
                errors.append(error)
            return None  # with no result, the compiled code stops at once

    return call


@contextmanager
def errors_from_callbacks() -> Iterator[None]:
    """Where compiled code stops because `catching` caught an exception, raise that exception."""
    key = object()
    errors = _caught[key] = []
    try:
        yield
    except Exception as stopped:
        if errors and not isinstance(stopped, InputError):
            raise errors[-1] from errors[-1].__cause__
        raise
    finally:
        del _caught[key]
