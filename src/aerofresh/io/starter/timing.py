"""How long a slot is, and whether a log's devices are polled and buffered."""

import numpy as np

from aerofresh.errors import InputError
from aerofresh.io.starter import LABEL
from aerofresh.scenario.assemble import Readings, read_listing, read_reports
from aerofresh.scenario.keys import Keys
from aerofresh.scenario.lorawan import uplink_s
from aerofresh.scenario.model import Floats
from aerofresh.scenario.reports import Reports, stretches_s
from aerofresh.scenario.rules import settle
from aerofresh.scenario.schema import Settings
from aerofresh.scenario.wording import duration

_USUAL_SLOTS = 100_000  # in the scored part; more are slow to simulate
_ROUNDS_PER_GAP = 10  # with so many rounds of polls between reports, the slot's length adds little to the age
_SLOT_CHOICES_S = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400)


def with_timing(keys: Keys, readings: Readings, notes: list[str]) -> Keys:
    settings = settle(keys, LABEL)
    if settings.lorawan is not None:
        notes.append(f"An uplink takes {duration(uplink_s(settings.lorawan))}, which sets the shortest slot.")
    if settings.activation.model != "log":
        return keys
    listing = read_listing(settings, LABEL, readings)
    is_polled = keys.get("activation.polled", settings.lorawan is None)
    chosen = {"activation.polled": is_polled, "activation.buffered": is_polled}
    settings = settle(chosen | keys, LABEL)
    slot_s, why = slot_for_log(read_reports(settings, listing, readings), settings, keys)
    notes.append(why)
    if settings.activation.buffered:
        notes.append("Readings are buffered: each report is a reading, which its device keeps until it is polled.")
    return chosen | {"frame.slot_s": slot_s} | keys


def slot_for_log(reports: Reports, settings: Settings, stated: Keys) -> tuple[float, str]:
    """The slot's length in seconds, unless `stated` has it, and a note on it. `settings` has the shortest one."""
    devices, slot_s = np.count_nonzero(reports.counts), settings.frame.slot_s
    spans_s = stretches_s(reports, settings.activation.outage_s)
    gap_s = _typical_gap_s(reports, spans_s)
    note = f"A typical device reports about every {duration(gap_s)}, counting each gap by its length."
    if not settings.activation.polled:  # the surface can serve one uplink a slot, so the shortest slot is the best
        return slot_s, f"{note} A slot is {slot_s:g} s."
    if "frame.slot_s" not in stated and settings.activation.buffered:
        quick_s = np.diff(spans_s).sum() * (1 - settings.activation.train_share) / _USUAL_SLOTS
        longest_s = min(quick_s, gap_s / devices / _ROUNDS_PER_GAP)
        slot_s = max([slot_s, *(seconds for seconds in _SLOT_CHOICES_S if seconds <= longest_s)])
    elif "frame.slot_s" not in stated:
        # Without a buffer a poll must fall in the very slot of a report, so a slot has to be as long as the gap.
        slot_s = max(slot_s, next((seconds for seconds in _SLOT_CHOICES_S if seconds >= gap_s), _SLOT_CHOICES_S[-1]))
    note += f" With slots of {slot_s:g} s, polling every device once takes {duration(devices * slot_s)}."
    if devices * slot_s > gap_s / 2:
        note += " Polling then makes much of the age, so set frame.slot_s to what one poll really takes."
    return slot_s, note


def _typical_gap_s(reports: Reports, spans_s: Floats) -> float:
    """For the median device, the gap between reports in which a random moment falls: long gaps count for more."""
    seconds, devices = reports.micros / 1e6, np.repeat(np.arange(len(reports.counts)), reports.counts)
    stretches = np.searchsorted(spans_s[:, 0], seconds, side="right")
    gaps_s = np.diff(seconds) * ((np.diff(devices) == 0) & (np.diff(stretches) == 0))
    total_s, squares = (np.bincount(devices[1:], weights) for weights in (gaps_s, gaps_s**2))
    if not total_s.any():
        raise InputError(f"{reports.notes[0]} No device reports twice, so no rhythm shows. Export a longer log.")
    return float(np.median(squares[total_s > 0] / total_s[total_s > 0]))
