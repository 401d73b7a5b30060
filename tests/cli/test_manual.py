"""The manual names every option, JSON field and file that there is."""

import dataclasses
import inspect
import pkgutil
import re
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

import pytest

import aerofresh as package
from aerofresh import results
from aerofresh.cli.commands import COMMANDS
from aerofresh.report import views
from aerofresh.report.page import view
from aerofresh.results.base import Result


def page(name):
    return (Path(__file__).parents[2] / "docs" / f"{name}.md").read_text(encoding="utf-8")


def named_in(name):
    return {word for code in re.findall(r"`([^`\n]+)`", page(name)) for word in code.split()}


ONLY_IN_PYTHON = {"points", "values", "comparison", "sorties", "traces"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_named(aerofresh, capsys, command):
    with pytest.raises(SystemExit):
        aerofresh(f"{command} --help")
    options = re.findall(r"--[a-z][a-z-]*[a-z]", capsys.readouterr().out.partition("\n\n")[0])
    assert {command, *options} - named_in("commands") == set()
    assert command == "control" or f"\n## {command}\n" in page("results")


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(results.__path__)])
def test_every_field_is_named(name):
    module, fields = import_module(f"aerofresh.results.{name}"), set()
    for _, kind in inspect.getmembers(module, inspect.isclass):
        if kind.__module__ == module.__name__ and kind is not Result:
            fields.update(kind.__dataclass_fields__ if dataclasses.is_dataclass(kind) else kind._fields)
    pages = {"traces": ["python"], "sorties": ["python", "results"]}.get(name, ["results"])
    assert fields.difference(ONLY_IN_PYTHON, *map(named_in, pages)) == set()


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(views.__path__)])
def test_every_file_is_named(name):
    unnumbered = {re.sub(r"-\d+\.", ".", file) for file in view(name).FILES}  # further UAVs' missions have numbers
    named = named_in("results")
    files = {file for file in unnumbered if file.removesuffix(".csv") not in named}
    assert {*files, *view(name).CHARTS} - named == set()


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "control"])  # which names what it passes on
def test_every_option_reaches_the_function_of_the_same_name(command):
    parser = ArgumentParser()
    COMMANDS[command](parser)
    taken = inspect.signature(getattr(package, command)).parameters
    for_the_command_line = {"help", "json", "out", "figure_width", "force", "activation", "channel"}
    assert {action.dest for action in parser._actions} - for_the_command_line <= taken.keys()
