"""One slot of the system (Samir et al., Eq. 14-16), as pure functions.

A policy sees an `Observation` and answers with an `Action`. `deliver` then decides what arrives, and knows who is
awake. `advance` updates the ages and moves the UAVs, without knowing that. Scoring, training and Gymnasium call both
through `step`. The live controller is told the outcome, and calls only `advance`.

A LoRaWAN device rests after each uplink, heard or not. `Hidden` has all the uplinks. `State` has only those that
arrived, and a device that is known from them to be resting is observed as having no link.

A device that is not polled sends on its own clock. A base station or a relay then overhears its uplink whatever the
action is, and a surface carries it only if it is aimed at that device.

A user's link may show a policy other SNRs than the true ones. `Episode.actual` has the true ones, which decide.

Where there is one UAV, observations, actions and outcomes have no axis U, which "*U" marks.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from aerofresh.arrays import Array, Scalar, computed_once, namespace, of_polled
from aerofresh.radio.link import NO_LINK_DB
from aerofresh.world.battery import ON_STATION, RETURNING, Sortie, is_aloft
from aerofresh.world.draws import Draws, Use, slot_draws, uniforms
from aerofresh.world.duty_cycle import LONG_AGO, quiet_after
from aerofresh.world.flight import fly
from aerofresh.world.frames import Frame
from aerofresh.world.separation import giving_way, kept_apart
from aerofresh.world.site import ChannelDraw, Site, Varied
from aerofresh.world.traffic import Activation, LoggedFades
from aerofresh.world.variation import Now, Variation

NO_READING = 2**30  # a reading's age where there is none: older than any age


class World(NamedTuple):
    site: Site
    activation: Activation
    empty_buffers: Int[Array, "M"] | None  # reading ages before the frame; None where devices keep no readings
    logged_fades: LoggedFades | None = None  # where the base station recorded the log
    variation: Variation | None = None  # of a user's link about the site's nominal one


class State(NamedTuple):
    """Nothing in it is hidden."""

    age: Int[Array, "M"]  # the Age of Information (AoI), in slots
    position_m: Float[Array, "U 3"]
    clock: Scalar  # slots since the frame began; on a log, since the log began
    slots_left: Scalar  # counting this one; in continuous service it stays at `Site.slots`
    unheard_slots: Int[Array, "M"] | None = None  # since each device's last delivery; None without a duty cycle
    last_move_m: Float[Array, "U 3"] | None = None  # the velocity; None without inertia or a battery
    sortie: Sortie | None = None  # None where the UAV never lands


class Hidden(NamedTuple):
    stream: Scalar
    slot: Scalar  # played so far; with the stream it names this slot's random numbers
    channel: ChannelDraw | None  # drawn once a frame, since buildings do not move
    activation: Any  # what the activation model carries from slot to slot
    buffers: Int[Array, "M"] | None  # the age of each device's newest reading
    quiet_slots: Int[Array, "M"] | None  # since each device's last uplink; None without a duty cycle
    variation: Variation | None = None  # the world's


class Observation(NamedTuple):
    """What a policy sees: the state, and each device's SNR on its better path, through each UAV or direct."""

    age: Int[Array, "M"]
    position_m: Float[Array, "*U 3"]
    clock: Scalar
    slots_left: Scalar
    snr_db: Float[Array, "*U M"]
    overheard_prob: Float[Array, "M"] | None = None  # that an uplink arrives with no aim; None where none can
    last_move_m: Float[Array, "*U 3"] | None = None
    battery_share: Float[Array, "*U"] | None = None  # of what may be used, which is left
    station_slots: Int[Array, "*U"] | None = None  # since the policy took over; -1 while the autopilot has the UAV


class Action(NamedTuple):
    device: Int[Array, "*U"]  # to poll, or -1 for nobody (Eq. 4)
    move_m: Float[Array, "*U 3"]  # east, north, up; cut to what one slot allows


class Outcome(NamedTuple):
    delivered: Bool[Array, "*U"]
    reading_age: Int[Array, "*U"]  # slots since the delivered reading was taken: 0 unless it was buffered
    overheard: Bool[Array, "M"] | None = None  # whose uplinks arrived with no aim; None where none can


class Episode(NamedTuple):
    """A frame under way. A policy gets `seen(site)` and nothing else."""

    state: State
    hidden: Hidden

    def seen(self, site: Site) -> Observation:
        return self._with("shown_snr_db", site)

    def actual(self, site: Site, seen: Observation) -> Observation:
        """`seen` with the true SNRs, which decide what arrives and who is covered. It is not for a policy."""
        return seen if self.hidden.variation is None else self._with("true_snr_db", site)

    def _with(self, method: str, site: Site) -> Observation:
        (state, hidden), varied = self, None
        if hidden.variation is not None:
            varied = partial(hidden.variation.snr_db, method, Now(site, hidden.stream, hidden.slot, state.clock))
        return observe(site, state, hidden.channel, varied=varied)


class Flown(NamedTuple):
    """The parts of the next state that the move decides."""

    position_m: Float[Array, "U 3"]
    last_move_m: Float[Array, "U 3"] | None = None
    sortie: Sortie | None = None


def first_state(site: Site, clock: Scalar, charge: Scalar | None = None) -> State:
    age = namespace(clock).zeros(site.device_count, np.int32)
    unheard_slots = None if site.duty_cycle is None else age + LONG_AGO
    last_move_m = None if site.limits.acceleration_m is None and site.battery is None else 0 * site.starts_m
    if charge is not None and (uavs := len(site.starts_m)) > 1:  # in service, several take turns to land
        charge = 1 - (1 - charge + np.arange(uavs, dtype=np.float32)[:, None] / uavs) % 1
    sortie = site.battery and site.battery.first_sortie(site.starts_m, 1 if charge is None else charge)
    return State(age, site.starts_m, clock, site.slots, unheard_slots, last_move_m, sortie)


def reset(world: World, frame: Frame) -> Episode:
    devices, duty_cycle = world.site.device_count, world.site.duty_cycle
    channel = world.site.drawn(uniforms(frame.stream, 0, Use.CLUTTER, devices))
    quiet_slots = None if duty_cycle is None else duty_cycle.first_quiet_slots(frame.stream, devices)
    activation = world.activation.begin(frame)
    hidden = Hidden(frame.stream, np.int32(0), channel, activation, world.empty_buffers, quiet_slots, world.variation)
    return Episode(first_state(world.site, frame.clock, frame.charge), hidden)


def observe(
    site: Site, state: State, channel: ChannelDraw | None, snr_db: Array | None = None, varied: Varied | None = None
) -> Observation:
    """A caller that already has `site.snr_db` at the UAVs' positions may pass it."""

    def each(values: Any) -> Any:
        return values[0] if values is not None and len(state.position_m) == 1 else values

    position_m, battery_share, station_slots = each(state.position_m), None, None
    snr_db = site.snr_db(position_m, channel, varied) if snr_db is None else snr_db
    xp = namespace(snr_db)
    if (sortie := state.sortie) is not None and site.battery is not None:
        direct_db = np.float32(NO_LINK_DB) if channel is None or channel.direct_db is None else channel.direct_db
        snr_db = xp.where(each(is_aloft(sortie)), snr_db, direct_db)  # a UAV on the ground relays nothing
        battery_share = each(sortie.spare_j[:, 0] / site.battery.usable_j)
        station_slots = each(xp.where(sortie.stage == ON_STATION, sortie.stage_slots, np.int32(-1))[:, 0])
    overheard_prob = None
    if site.overhears and channel is not None:
        best_db = snr_db if snr_db.ndim == 1 else snr_db.max(axis=0)
        overheard_prob = site.success_prob(best_db) if site.relays else channel.direct_prob
    snr_db = without_resting(site, state, snr_db)
    of_flight = each(state.last_move_m), battery_share, station_slots
    return Observation(state.age, position_m, state.clock, state.slots_left, snr_db, overheard_prob, *of_flight)


def without_resting(site: Site, state: State, snr_db: Float[Array, "*U M"]) -> Float[Array, "*U M"]:
    """A device that is known to be resting has no link, so any policy that looks at the links passes it over."""
    if site.duty_cycle is None or state.unheard_slots is None:
        return snr_db
    resting = site.duty_cycle.resting(state.unheard_slots)
    return namespace(resting).where(resting, np.float32(NO_LINK_DB), snr_db)


def step(
    world: World,
    episode: Episode,
    seen: Observation,
    action: Action,
    draws: Draws | None = None,
    flown: "Flown | None" = None,
) -> tuple[Episode, Outcome]:
    """Play one slot. `seen` is `episode.seen(site)`.

    A caller that already has this slot's `slot_draws`, or the result of `flight`, may pass them.
    """
    site, (state, (stream, slot, channel, activation, buffers, quiet_slots, variation)) = world.site, episode
    if draws is None:
        draws = slot_draws(stream, slot, site.device_count)
    activation, awake = world.activation.wake(activation, state.clock, draws.waking)
    # The age of the reading that each device could send: a new one if it is awake, else the one in its buffer.
    reading_age = namespace(awake).where(awake, np.int32(0), np.int32(NO_READING) if buffers is None else buffers + 1)
    buffers = None if buffers is None else reading_age
    if site.duty_cycle is not None and quiet_slots is not None:
        xp = namespace(quiet_slots)
        reading_age = xp.where(site.duty_cycle.resting(quiet_slots), np.int32(NO_READING), reading_age)
        sent = _is_news(reading_age, state.age)
        if site.duty_cycle.polled:
            sent = sent & (xp.arange(site.device_count) == xp.asarray(action.device)[..., None])
        quiet_slots = quiet_after(quiet_slots, sent)
    fading = draws.fading if world.logged_fades is None else world.logged_fades.draws(activation, draws.fading)
    outcome = deliver(site, episode.actual(site, seen), action, reading_age, fading)
    hidden = Hidden(stream, slot + 1, channel, activation, buffers, quiet_slots, variation)
    return Episode(advance(site, state, action, outcome, flown), hidden), outcome


def deliver(
    site: Site, seen: Observation, action: Action, reading_age: Int[Array, "M"], fading: Float[Array, "M"]
) -> Outcome:
    """Eq. 14: a poll delivers if its SNR meets the threshold, and the device is awake or has buffered news.

    With fading, the SNR gives a chance of that, which is held against the device's uniform number in `fading`.
    """
    device = action.device
    snr_db = of_polled(seen.snr_db, device)
    passes = snr_db >= site.threshold_db if site.fading is None else fading[device] < site.success_prob(snr_db)
    held_age, overheard = reading_age[device], None
    if seen.overheard_prob is not None:
        overheard = (fading < seen.overheard_prob) & (reading_age == 0)
        passes |= overheard[device]
    delivered = computed_once((device >= 0) & passes & _is_news(held_age, seen.age[device]))
    return Outcome(delivered, held_age * delivered, overheard)


def _is_news(reading_age: Int[Array, "*P"], age: Int[Array, "*P"]) -> Bool[Array, "*P"]:
    return (reading_age == 0) | (reading_age < age)


def advance(site: Site, state: State, action: Action, outcome: Outcome, flown: Flown | None = None) -> State:
    """Eq. 15-16: a delivery sets its device's age to 1, plus the reading's own age. Every other age grows by 1."""
    xp, arrived = namespace(state.age), arrivals(len(state.age), action, outcome)
    if arrived.ndim == 1:
        age = xp.where(arrived, outcome.reading_age, state.age) + 1
    else:  # a device that two UAVs serve is delivered once
        age = xp.where(arrived, outcome.reading_age[:, None], state.age).min(axis=0) + 1
    position_m, last_move_m, sortie = flown or flight(site, state, action.move_m)
    slots_left = state.slots_left if site.continuous else state.slots_left - 1
    unheard_slots = None if state.unheard_slots is None else quiet_after(state.unheard_slots, arrived)
    return State(age, position_m, state.clock + 1, slots_left, unheard_slots, last_move_m, sortie)


def flight(site: Site, state: State, move_m: Float[Array, "*U 3"]) -> Flown:
    """As much of the move as the limits allow, or the autopilot's own."""
    position_m, last_move_m, sortie = state.position_m, state.last_move_m, state.sortie
    limits, yields = site.limits, None
    if limits.separation_m is not None and sortie is not None:
        yields, away_m = giving_way(limits, position_m, site.starts_m, sortie.stage[:, 0] == RETURNING)
        move_m = namespace(away_m).where(yields, away_m, move_m)
    next_m = wanted_m = fly(limits, position_m, move_m, last_move_m)
    if site.battery is not None and sortie is not None:
        sortie, next_m = site.battery.flown(limits, site.starts_m, sortie, position_m, last_move_m, wanted_m)
        next_m = next_m if yields is None else namespace(next_m).where(yields, wanted_m, next_m)
    if limits.separation_m is not None:
        moved_m = 0 * position_m if last_move_m is None else last_move_m
        next_m = kept_apart(limits, position_m, moved_m, next_m)
    if sortie is not None:
        next_m = computed_once(next_m)
        used_j = site.power_w(position_m, next_m, last_move_m)[:, None] * site.slot_s
        sortie = sortie._replace(spare_j=sortie.spare_j - used_j * draws_power(state.sortie, sortie))
    return Flown(next_m, None if last_move_m is None else next_m - position_m, sortie)


def draws_power(before: Sortie | None, after: Sortie | None) -> Bool[Array, "U 1"] | bool:
    """Whether each UAV is in the air for any of the slot between two states."""
    return True if before is None or after is None else is_aloft(before) | is_aloft(after)


def arrivals(devices: int, action: Action, outcome: Outcome) -> Bool[Array, "*U M"]:
    """Whose update each UAV delivered. What was overheard counts for them all."""
    sender = (action.device + 1) * outcome.delivered - 1  # the polled device, or -1 if nothing arrived
    arrived = namespace(sender).arange(devices) == sender[..., None]
    return arrived if outcome.overheard is None else arrived | outcome.overheard


def saved_slots(age: Int[Array, "M"], action: Action, outcome: Outcome) -> Int[Array, "*U"]:
    """How much each poll took off its device's age."""
    return outcome.delivered * (age[action.device] - outcome.reading_age)
