"""JSON as a table: plain records, or the uplink events of The Things Stack v3 and ChirpStack v4."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.io.readers.cells import read_number
from aerofresh.io.readers.files import Wanted, encoding_of, files_in, format_of, json_objects, too_deep
from aerofresh.io.readers.headings import normalized, roles_named
from aerofresh.io.readers.table import Record, Table, Unsuited, cell_text, records_table
from aerofresh.scenario.keys import Keys
from aerofresh.scenario.wording import counted

Event = Mapping[str, Any]

# Where each server puts a value: The Things Stack first, then ChirpStack.
_IDENTITY = {
    "device_id": ("end_device_ids.device_id", "deviceInfo.devEui"),
    "dev_eui": ("end_device_ids.dev_eui",),
    "device_name": ("deviceInfo.deviceName",),
    "time": ("received_at", "time"),
}
_RECEPTIONS = ("uplink_message.rx_metadata", "rxInfo")
_COUNTER = ("uplink_message.f_cnt", "fCnt")
_FREQUENCY_HZ = ("uplink_message.settings.frequency", "txInfo.frequency")
_SPREADING = ("uplink_message.settings.data_rate.lora.spreading_factor", "txInfo.modulation.lora.spreadingFactor")
_PAYLOAD = ("uplink_message.frm_payload", "data")  # in base 64
_HAS_PAYLOAD = (*_PAYLOAD, "uplink_message.f_port", "fPort", "uplink_message.decoded_payload", "object")
# Gateways of other networks all reach The Things Stack under the one id of its Packet Broker.
_GATEWAY = ("packet_broker.forwarder_gateway_id", "gateway_ids.gateway_id", "gatewayId", "location")
_COLUMNS = (*_IDENTITY, "latitude", "longitude", "payload", "rssi", "snr", "f_cnt")


class LoggedRadio(NamedTuple):
    """The most common of each value."""

    keys: Keys
    gateway_deg: tuple[float, float] | None  # the latitude and longitude of the gateway that heard most uplinks
    varying: list[str]  # the keys of [lorawan] on which the uplinks differ


class _Records:
    """The records of some JSON files. A first pass sums up what they hold, so that none need stay in memory."""

    def __init__(self, paths: Sequence[Path], wanted: Wanted) -> None:
        self._encodings = {path: encoding_of(path, wanted)[0] for path in paths}
        self.count = self.events = self.uplinks = 0
        self.names: dict[str, None] = {}  # of the values in plain records
        self.has_payloads = self.has_counters = False
        self.radio: defaultdict[str, Counter[Any]] = defaultdict(Counter)
        heard, positions = Counter[str](), {}
        for _, record, path in self:
            self.count += 1
            if _is_event(record):
                self.events += 1
            elif len(self.names) < limits.MAX_COLUMNS:
                self.names |= dict.fromkeys(_flat(record, path))
            if _is_uplink(record):
                self.uplinks += 1
                self.has_payloads |= bool(_field(record, *_HAS_PAYLOAD))
                self.has_counters |= bool(_field(record, *_COUNTER))
                for key, value in _radio_keys(record):
                    self.radio[key][value] += 1
                for gateway, reception in _receptions(record).items():
                    heard[gateway] += 1
                    north, east = (_number(reception, f"location.{own}") for own in ("latitude", "longitude"))
                    if (north or east) and abs(north) <= 90 and abs(east) <= 180:
                        positions[gateway] = north, east
        # The gateway that heard most uplinks stands for the base station.
        self.gateway = max(heard, key=heard.__getitem__, default="")
        self.gateway_deg = positions.get(self.gateway)

    def __iter__(self) -> Iterator[tuple[str, Event, Path]]:
        """Each record after its place in a message, and with its file."""
        for path, encoding in self._encodings.items():
            of_file = f" of {path.name}" if len(self._encodings) > 1 else ""
            objects = json_objects(path, encoding, limits.MAX_RECORD_BYTES)
            for number, record in enumerate((own for one in objects for own in _unwrapped(one)), 1):
                yield f"{number}{of_file}", record, path

    def uplink_rows(self, extra: Sequence[str]) -> Iterator[Record]:
        for place, event, _ in self:
            if _is_uplink(event):
                reception, counter = _receptions(event).get(self.gateway), _field(event, *_COUNTER)
                values = {
                    "payload": "yes" if _field(event, *_HAS_PAYLOAD) else None,
                    "rssi": _field(reception, "rssi", "channel_rssi"),
                    "snr": _field(reception, "snr"),
                    "f_cnt": 0 if counter is None and self.has_counters else counter,  # both servers leave out a 0
                    **{axis: _field(_location(event), axis) for axis in ("latitude", "longitude")},
                    **{name: _field(event, *_IDENTITY.get(name, [name])) for name in (*_IDENTITY, *extra)},
                }
                yield place, values


def read_records(source: str, paths: Sequence[Path], wanted: Wanted) -> Table:
    records = _Records(paths, wanted)
    if not records.count:
        raise Unsuited(f"{source} holds no records. Export it again.")
    if not records.events:  # with several files, each may be one device's
        return records_table(
            source,
            {**records.names, "file": None} if len(paths) > 1 else records.names,
            lambda: ((place, {"file": path.stem, **_flat(record, path)}) for place, record, path in records),
            row_word="record",
            captions=[paths[0].stem] if len(paths) == 1 else [],
        )
    if not records.uplinks:
        raise InputError(f"{source} has no uplinks, only other events such as joins. Export the uplink messages.")
    extra, notes = [name for name in wanted.stated if name not in _COLUMNS], []
    if others := records.count - records.uplinks:
        notes = [f"Left out {counted(others, 'event')} of {source}: only uplinks are reports, not joins or statuses."]
    return records_table(
        source,
        [*_COLUMNS, *extra],
        lambda: records.uplink_rows(extra),
        row_word="record",
        notes=notes,
        # An uplink with no payload only manages the link. An export may also have left out every payload.
        value_column="payload" if records.has_payloads else None,
        gateway_deg=records.gateway_deg,
    )


def read_radio(path: Path, encoding: str | None = None) -> LoggedRadio:
    """What a log tells of the radio and the gateway. It has no keys unless the log is one of uplink events."""
    wanted = Wanted("the log (activation.file)", limits.MAX_LOG_BYTES, section="activation", encoding=encoding)
    with files_in(path, wanted) as paths:
        records = _Records([own for own in paths if format_of(own) == "json"], wanted)
    keys = {key: seen.most_common(1)[0][0] for key, seen in records.radio.items()}
    varying = [key for key, seen in records.radio.items() if len(seen) > 1 and key.startswith("lorawan.")]
    return LoggedRadio(keys, records.gateway_deg, varying)


def uplink_cells(event: Event) -> dict[str, str] | None:
    """An event's ids and time, as a log of such events has them. None unless it is an uplink."""
    return {name: cell_text(_field(event, *paths)) for name, paths in _IDENTITY.items()} if _is_uplink(event) else None


def _unwrapped(record: Event) -> Iterator[Event]:
    """The Things Stack wraps each message, and an API wraps its list of records in an object with no id or time."""
    match record:
        case {"result": dict(inner)} | {"name": "as.up.data.forward", "data": dict(inner)}:
            yield from _unwrapped(inner)
            return
    lists = [own for own in record.values() if isinstance(own, list) and all(isinstance(item, dict) for item in own)]
    if len(lists) != 1 or _is_event(record) or (len(record) > 1 and roles_named([*record], ("id", "time"), ())):
        yield record
    else:
        yield from (inner for item in lists[0] for inner in _unwrapped(item))


def _flat(record: Event, path: Path, prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """The values of nested objects, by names such as `position.lat`."""
    if depth > limits.MAX_NESTING:
        raise too_deep(path.name)
    flat: dict[str, Any] = {}
    for name, value in record.items():
        flat |= _flat(value, path, f"{prefix}{name}.", depth + 1) if isinstance(value, dict) else {prefix + name: value}
    return flat


def _field(record: Any, *paths: str) -> Any:
    """The value at the first of these dotted paths that has one."""
    for path in paths:
        value = record
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is not None and value != "":
            return value
    return None


def _number(record: Any, *paths: str) -> float:
    return read_number(cell_text(_field(record, *paths)))


def _is_event(record: Event) -> bool:
    return "end_device_ids" in record or "deviceInfo" in record


def _is_uplink(event: Event) -> bool:
    if "deviceInfo" in event:
        return not {"rxInfo", "fCnt", "fPort", "dr", "data"}.isdisjoint(event)
    return "uplink_message" in event and not event.get("simulated")


def _receptions(event: Event) -> dict[str, Any]:
    """By gateway."""
    found = _field(event, *_RECEPTIONS)
    return {normalized(str(_field(own, *_GATEWAY) or "")): own for own in found} if isinstance(found, list) else {}


def _location(event: Event) -> Any:
    """The device's: as its owner has set it, or else a tracker's own fix, or else a solver's."""
    found = _field(event, "uplink_message.locations")
    return _field(found, "user", "frm-payload", *found) if isinstance(found, dict) else None


def _radio_keys(event: Event) -> Iterator[tuple[str, Any]]:
    """Those that are there and make sense: a server leaves out whatever it does not know."""
    if 1e7 <= (frequency_hz := _number(event, *_FREQUENCY_HZ)) <= 1e10:
        yield "channel.frequency_mhz", round(frequency_hz / 1e6, 1)
    if (spreading_factor := _number(event, *_SPREADING)) in range(7, 13):
        yield "lorawan.spreading_factor", int(spreading_factor)
    payload = _field(event, *_PAYLOAD)
    if isinstance(payload, str) and 0 < (size := len(payload.rstrip("=")) * 3 // 4) <= limits.MAX_LORAWAN_PAYLOAD_BYTES:
        yield "lorawan.payload_bytes", size
    if (device_class := _field(event, "deviceInfo.deviceClassEnabled")) in ("CLASS_A", "CLASS_B", "CLASS_C"):
        yield "lorawan.device_class", device_class[-1]
