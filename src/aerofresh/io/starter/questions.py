"""What no file can tell, and how to ask for it."""

import re
from collections.abc import Callable
from typing import NamedTuple, get_args

from aerofresh.errors import InputError
from aerofresh.io.readers.positions import read_pair
from aerofresh.io.starter import LABEL
from aerofresh.io.starter.radio import RADIOS, radio_keys
from aerofresh.scenario.keys import FIELDS, Keys, validate
from aerofresh.scenario.listing import Listing
from aerofresh.scenario.overrides import parse_value
from aerofresh.scenario.rules import REAL_RADIO_KEYS
from aerofresh.scenario.wording import listed, shown

Ask = Callable[[str], str]

ENVIRONMENTS = get_args(FIELDS["channel.environment"].annotation)


class Question(NamedTuple):
    """Something that no file can tell."""

    prompt: str
    option: str  # how to answer without being asked
    read: Callable[[str], Keys]


def base_station_keys(answer: str, listing: Listing) -> Keys:
    """From a position, or from the id or name of a row that is the gateway and not a device."""
    excluded: Keys = {}
    columns = (list(names) for names in (listing.ids, *listing.aliases.values()))
    if answer and (rows := [names.index(answer) for names in columns if names.count(answer) == 1]):
        first, second = listing.points[rows[0]].tolist()
        excluded = {"devices.exclude": [listing.ids[rows[0]]]}
    elif pair := read_pair(answer):
        first, second = (-abs(angle.degrees) if angle.letter in ("S", "W") else angle.degrees for angle in pair)
        if re.search("[Oo]", answer) or pair[0].letter in ("E", "W"):
            raise InputError(f"Give the base station {shown(answer)} latitude first, with N, S, E, W or minus signs.")
    else:
        raise InputError(
            f"The base station {shown(answer)} is neither a position ({_position_form(listing)}) "
            f"nor an id in {listing.source} ({listed(listing.ids, 3)})."
        )
    if listing.geographic and not (listing.crs and max(abs(first), abs(second)) > 180):
        return excluded | {"base_station.latitude": first, "base_station.longitude": second}
    return excluded | {"base_station.position_m": [first, second]}


def _position_form(listing: Listing) -> str:
    return "LATITUDE,LONGITUDE" if listing.geographic else "X,Y"


def has_base_station(keys: Keys) -> bool:
    return bool(keys.keys() & {"base_station.position_m", "base_station.latitude"})


def open_questions(keys: Keys, listing: Listing) -> list[Question]:
    questions = []
    if not has_base_station(keys):
        form = _position_form(listing)
        prompt = f"Where is the base station? Give {form}, or the id of its row in {listing.source}"
        questions.append(Question(prompt, f"--base-station {form}", lambda answer: base_station_keys(answer, listing)))
    if keys["channel.model"] == "physical":
        own_power = () if "power_dbm" in listing.values else ("devices.power_dbm",)
        if unset := [key for key in (*REAL_RADIO_KEYS, *own_power) if key not in keys and key != "channel.environment"]:
            prompt = f"Which radio do the devices use? ({', '.join(RADIOS)})"
            option = f"--radio lora-sf7 to lora-sf12 (or --set {', '.join(unset)})"
            questions.append(Question(prompt, option, radio_keys))
        if "channel.environment" not in keys:
            prompt = f"What stands around the devices? ({', '.join(ENVIRONMENTS)})"
            questions.append(_about("channel.environment", prompt, f"--environment {'|'.join(ENVIRONMENTS)}"))
    known = keys.keys() & {"activation.file", "activation.model", "activation.activity", "activation.period_slots"}
    if not known and not {*listing.values, *listing.faults} & {"activity", "period_slots"}:
        prompt = "With no log: in what share of slots is a device awake? (0 to 1; 1 if it always answers)"
        questions.append(_about("activation.activity", prompt, "--log FILE (or --set activation.activity=SHARE)"))
    return questions


def _about(key: str, prompt: str, option: str) -> Question:
    return Question(prompt, option, lambda answer: {key: parse_value(key, answer.lower()) if answer else ""})


def answers(questions: list[Question], ask: Ask | None) -> Keys:
    if ask is not None:
        return {key: value for question in questions for key, value in _answer(question, ask).items()}
    if options := "; ".join(question.option for question in questions):
        raise InputError(f"The files do not tell everything about the site. Add {options}.")
    return {}


def _answer(question: Question, ask: Ask, tries: int = 3, fault: str = "") -> Keys:
    answer = ask(fault + question.prompt).strip()
    try:
        validate(keys := question.read(answer), LABEL)
    except InputError as error:
        if tries == 1:
            raise
        return _answer(question, ask, tries - 1, f"{error}\n")
    return keys
