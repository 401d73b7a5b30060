"""Which device an id stands for, by the rules that match a log to the device file."""

from functools import lru_cache

import numpy as np

from aerofresh.io.readers.ids import Names
from aerofresh.io.readers.table import tidy
from aerofresh.scenario.assemble import Readings, read_listing
from aerofresh.scenario.model import Scenario

_REMEMBERED_IDS = 100_000


class Ids:
    """The fleet's ids, and the device file's other names for them, such as EUIs."""

    def __init__(self, scenario: Scenario) -> None:
        ids, listing = scenario.fleet.ids, read_listing(scenario.settings, scenario.name, Readings(scenario.readings))
        aliases = listing.only(np.fromiter(map(set(ids).__contains__, listing.ids), bool)).aliases
        self._exact = {name: index for index, name in enumerate(ids)}
        self._columns = [Names(list(column)) for column in (ids, *aliases.values())]
        self.index = lru_cache(_REMEMBERED_IDS)(self._index)

    def _index(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        found = (int(column.devices([tidy(name)])[0]) for column in self._columns)
        return next((index for index in found if index >= 0), None)
