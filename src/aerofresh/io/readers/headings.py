"""The common spellings of column names. Each role has tiers of them, the surest first."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

_THING = (
    "(device|dev|enddevice|sensor|node|mote|logger|station|meter|tag|asset|unit|location|site|geraet|gerat|capteur)"
)
_NESTED = "(ids|enddeviceids|deviceinfo)?"
_OWNER = f"({_THING}|gps|wgs84|decimal|dec|position|pos|geo|locationsuser|coord|coordinates)*"
_DEGREES = "(deg|degree|degrees|dd|dms|dec|decimal|wgs84|wgs|etrs89|nad83|gps|[xy])*"
_LATITUDE = "(lat|latitude|latitud|latitudine|breite|breitengrad|breedtegraad)"
_LONGITUDE = "(lon|lng|long|longitude|longitud|longitudine|lange|laenge|langengrad|laengengrad|lengtegraad)"
_PREFIX = r"(?!.*\b(gateway|gw|base|bs|min|max|err|error|sd|delta)\b)(\w+ )+"  # whole words, as in VL_LATITUDE
_RECEIVER = "(gateway|gw|lora|lorawan|uplink|rx|received|channel|metadata)*"
_METRES = "(m|metres|meters|metre|meter)"


def _axis(letter: str, words: str) -> tuple[str, ...]:
    owner = "(utm|pos|position|coord|coordinate|coordenada|point|local)"
    return f"{letter}{_METRES}", letter, f"{owner}?({letter}|{words}){owner}?(etrs89)?({_METRES}|(us)?(ft|feet))?"


POSITION_ROLES = ("latitude", "longitude", "x", "y", "coordinates")
SPELLINGS: dict[str, tuple[str, ...]] = {
    "id": (
        "id|identifier",
        f"{_NESTED}{_THING}(id|no|nr|number|code)|id{_THING}|codigo|code",
        f"{_NESTED}(dev|device)?eui",
        "featureid",
        f"device|sensor|node|mote|logger|serial(no|number)?|{_NESTED}{_THING}?name|nom|nombre|nome|naam",
        "label|station|site|mac|imei",
    ),
    "latitude": (
        f"{_LATITUDE}(n|s|north|south)?",
        f"{_OWNER}{_LATITUDE}{_DEGREES}(n|s|north|south)?{_DEGREES}",
        f"{_PREFIX}{_LATITUDE}",
    ),
    "longitude": (
        f"{_LONGITUDE}(e|w|east|west)?",
        f"{_OWNER}{_LONGITUDE}{_DEGREES}(e|w|east|west)?{_DEGREES}",
        f"{_PREFIX}{_LONGITUDE}",
    ),
    "x": (*_axis("x", "east|easting|eastings|rechtswert|ostwert|este?"), "e"),
    "y": (*_axis("y", "north|northing|northings|hochwert|nordwert|norte|nord"), "n"),
    "coordinates": (
        f"{_OWNER}({_LATITUDE}{_LONGITUDE}|{_LONGITUDE}{_LATITUDE})",
        "(gps|geo)?(coordinates?|coords|coordenadas|coordonnees|koordinaten|point(2d)?)|geometry|geom|thegeom|wkt(geom)?",
        "(gps|geo)?(location|position)|gps",
    ),
    # A bare "height" is left out, since surveyors mean the height above the sea by it.
    "height_m": (f"((antenna|mounting)height|heightagl|heightaboveground){_METRES}?|{_THING}?height{_METRES}",),
    "weight": ("weight",),
    "power_dbm": ("(tx|transmit)?power(dbm)",),
    "extra_loss_db": ("extralossdb",),
    "activity": ("activity",),
    "burst_slots": ("burstslots",),
    "period_slots": ("periodslots",),
    "awake_slots": ("awakeslots",),
    "phase_slots": ("phaseslots",),
    # A shapefile cuts a name to ten characters.
    "roof_height": (
        "height(m|ft)?",
        "(building|bldg|measured|roof|render)height|buildingh|bldgheigh|heightroof",
        "hauteur|hoehe|hohe|altura",
    ),
    "storeys": ("buildingl(evels)?", "levels|(num)?floors|storeys|stories"),
    "rssi_dbm": ("rssi(dbm)?", f"{_RECEIVER}(rssi?|signal(strength|level)?)(dbm)?"),
    "snr_db": ("snr(db)?", f"{_RECEIVER}l?snr(db)?"),
    "frame_counter": (f"{_RECEIVER}(fcnt(up)?|framecount(er)?)",),
    "gateway": ("(gateway|gw)(id|eui|name|addr)?",),
}
_TIME_WORD = re.compile(
    r"\w*(date|datum|timestamp|datetime|zeit)\w*|(sensing|event|rx|unix|local|utc)?time(stamp)?|ts|at|when|seen"
    r"|epoch|unix|utc|received|created|fecha|hora|heure|horodatage|data|ora|tijd|day|hour|minute|seconds"
)
_SHORT_TIME = re.compile("t( ([mun]?s|sec|min|minutes|h|hours|days|millis))?")  # unlike T_Avg, which is a temperature
_NOT_A_DEVICE = {"gateway", "gw", "application", "app", "tenant", "profile"}


@lru_cache(maxsize=4096)
def words(name: str) -> Sequence[str]:
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", name[:200]) if not unicodedata.combining(letter))
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).casefold()))


@lru_cache(maxsize=4096)
def normalized(name: str) -> str:
    """In lower case, without accents, spaces or punctuation."""
    return "".join(words(name))


@lru_cache(maxsize=65_536)
def _rank(role: str, name: str) -> int | None:
    forms = normalized(name), " ".join(words(name))
    return next(
        (rank for rank, tier in enumerate(SPELLINGS[role]) if any(re.fullmatch(tier, own) for own in forms)), None
    )


def tiers(role: str, names: Sequence[str]) -> list[list[int]]:
    """The columns that may have this role, tier by tier, without the empty tiers."""
    ranked: dict[int, list[int]] = {}
    for column, name in enumerate(names):
        if name and (rank := _rank(role, name)) is not None:
            ranked.setdefault(rank, []).append(column)
    return [ranked[rank] for rank in sorted(ranked)]


def candidates(role: str, names: Sequence[str]) -> list[int]:
    """The columns that may have this role, the surest first."""
    return [column for tier in tiers(role, names) for column in tier]


def ids(names: Sequence[str]) -> list[int]:
    """The columns that may name a device, the surest first. Failing those, ids of anything, such as `animal_id`."""
    return candidates("id", names) or [
        column
        for column, parts in enumerate(map(words, names))
        if {"id", "name", "eui"}.intersection(parts) and _NOT_A_DEVICE.isdisjoint(parts)
    ]


def times(names: Sequence[str]) -> list[int]:
    return [
        column
        for column, name in enumerate(names)
        if any(map(_TIME_WORD.fullmatch, words(name))) or _SHORT_TIME.fullmatch(" ".join(words(name)))
    ]


def roles_named(cells: Sequence[str], roles: Iterable[str], stated: Iterable[str]) -> int:
    """How much a row looks like the header: the number of wanted roles and stated names that it has."""
    found = [times(cells) if role == "time" else ids(cells) if role == "id" else tiers(role, cells) for role in roles]
    parts = {normalized(part) for name in stated for part in (name, *name.split("+"))}
    return sum(map(bool, found)) + len(parts.intersection(map(normalized, cells)))
