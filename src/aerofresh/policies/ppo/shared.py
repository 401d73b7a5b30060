"""Our `ppo-shared`: one small network scores each device from that device's own history, so it runs on any fleet.

It trains with the loop of `paper.py` and the reward of `saving.py`. It also learns each poll's probability of
delivery, and takes the poll's luck out of the reward. Several UAVs share the network. One of them trains it, on its
share of the devices.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from aerofresh import limits
from aerofresh.arrays import Array, Scalar, ceil_div
from aerofresh.policies.choose import best_devices, by_device, is_chosen
from aerofresh.policies.ppo.paper import (
    Batching,
    Hyperparameters,
    Transitions,
    Weights,
    check_size,
    new_network,
    ppo_loss,
    run_network,
    train,
)
from aerofresh.policies.ppo.saving import SavingReward
from aerofresh.policies.recipe import Briefing, Fitted
from aerofresh.policies.spaces import move_m
from aerofresh.world import Action, Observation, Outcome, Site
from aerofresh.world.flight import UP, stepped_altitudes_m

_TRAITS, _RECENCIES, _OUTLOOKS, _CUES, _HIDDEN = 7, 4, 4, 2, 16
_GAIN = 4.0  # lets outputs grow to a firm preference within one run of small steps
_RULED_OUT = -1e4
_LEAST_SUCCESS_PROB = 0.01
_MOST_PRACTISED = 64  # devices that one practice frame chooses among, which caps an update's time and memory
_FEWEST_PRACTISED = 8  # a smaller share of the fleet would leave too little to choose
_MOST_PRIOR_POLLS = 300  # so that a long frame's own polls can overturn what practice found
_UNKNOWN_EVERY = 4  # so many practice frames, one starts as on an unseen fleet
_PRACTISED_ALONE = "ppo-shared practises with one of the UAVs, so its training curve is above what they reach together."


class Tally(NamedTuple):
    polls: Float[Array, "M"]
    deliveries: Float[Array, "M"]

    def counting(self, polled: Bool[Array, "M"], delivered: Bool[Array, "M"]) -> "Tally":
        return Tally(self.polls + polled, self.deliveries + delivered)

    def as_prior(self) -> "Tally":
        share = _MOST_PRIOR_POLLS / self.polls.clip(min=_MOST_PRIOR_POLLS)
        return Tally(self.polls * share, self.deliveries * share)


class PollHistory(NamedTuple):
    tally: Tally
    since_failure: Float[Array, "M"]  # slots since each device's last poll if that brought nothing, else infinite
    lifetime: Tally | None = None  # in practice: over all of an env's frames
    roster: Int[Array, "K"] | None = None  # in practice on part of the fleet: the devices to choose among


class AltitudeCues(NamedTuple):
    """For each altitude and move, how many more devices are within reach one step on, and at best in that direction."""

    lowest_m: Scalar
    step_m: Scalar
    table: Float[Array, "altitudes moves cues"]  # squashed to -1..1

    @staticmethod
    def of(site: Site) -> "AltitudeCues":
        def gains_ahead(reached: Array) -> Array:
            following = np.append(reached[1:], reached[-1])
            return np.stack([following, np.maximum.accumulate(following[::-1])[::-1]], axis=-1) - reached[:, None]

        altitudes_m = np.sort(stepped_altitudes_m(site.limits, site.start_m[2]))
        parts_m = np.array_split(altitudes_m, ceil_div(len(altitudes_m), 100))  # which caps the memory
        reached = np.concatenate([site.mean_success_prob(some_m[:, None] * UP) @ site.weight for some_m in parts_m])
        gains = [np.zeros((len(reached), _CUES)), gains_ahead(reached), gains_ahead(reached[::-1])[::-1]]
        table = np.tanh(2 * np.stack(gains, axis=1)).astype(np.float32)
        return AltitudeCues(altitudes_m[0], site.limits.step_m or np.float32(1), table)

    def at(self, position_m: Float[Array, "3"]) -> Float[Array, "moves cues"]:
        level = jnp.rint((position_m[2] - self.lowest_m) / self.step_m).astype(jnp.int32)
        return self.table[level.clip(0, len(self.table) - 1)]


class Inputs(NamedTuple):
    """Of the K devices to choose among. Odds are logarithms."""

    traits: Float[Array, "*B K traits"]
    reachable: Bool[Array, "*B K"]
    recency: Float[Array, "*B K recencies"]
    tally_odds: Float[Array, "*B K"]  # of a delivery
    stake: Float[Array, "*B K"]  # the reward for a delivery now
    kept_odds: Float[Array, "*B K"]  # a first guess at the share of the stake that a later delivery would still earn
    outlook: Float[Array, "*B outlooks"]  # for the critic, and free of ages, so that its errors favour no device
    cues: Float[Array, "*B moves cues"]


class SharedOutput(NamedTuple):
    device_logits: Float[Array, "*B K"]
    move_logits: Float[Array, "*B 3"]
    value: Float[Array, "*B"]
    delivery_odds: Float[Array, "*B K"]
    delivery_worth: Float[Array, "*B K"]  # how much more the return is with a delivery than without


class SharedPpo(NamedTuple):
    site: Site
    weights: Weights
    known: Tally
    altitudes: AltitudeCues
    discount: Scalar
    first_roster: Int[Array, "K"] | None = None  # each later practice frame moves it on by a device

    def start(self, seen: Observation) -> PollHistory:
        return PollHistory(self.known, jnp.full(self.site.device_count, jnp.inf))

    def act(self, memory: PollHistory, seen: Observation, noise: Array) -> tuple[PollHistory, Action]:
        def inputs_of(snr_db: Array, position_m: Array) -> Inputs:
            return self.inputs(memory, seen._replace(snr_db=snr_db, position_m=position_m))

        is_alone = self.site.uav_count == 1
        inputs = (inputs_of if is_alone else jax.vmap(inputs_of))(seen.snr_db, seen.position_m)
        logits, move_logits, *_ = self.forward(inputs)
        if is_alone:
            device = jnp.where(inputs.reachable.any(), jnp.argmax(logits), -1)
        else:  # the likeliest devices that all differ have the highest sum of logits
            device = best_devices(inputs.reachable * (logits - logits.min(initial=0, where=inputs.reachable) + 1))
        return memory, self.action(memory, device, jnp.argmax(move_logits, axis=-1))

    def hear(self, memory: PollHistory, action: Action, outcome: Outcome) -> PollHistory:
        polled = is_chosen(action.device, self.site.device_count)
        delivered = polled & by_device(outcome.delivered, action.device, self.site.device_count)
        return PollHistory(
            memory.tally.counting(polled, delivered),
            jnp.where(polled, jnp.where(delivered, jnp.inf, 1), memory.since_failure + 1),
            memory.lifetime and memory.lifetime.counting(polled, delivered),
            memory.roster,
        )

    def restart(self, memory: PollHistory, seen: Observation, frame_number: Scalar) -> PollHistory:
        devices, lifetime = self.site.device_count, memory.lifetime or memory.tally
        tally = Tally(*(count * (frame_number % _UNKNOWN_EVERY > 0) for count in lifetime.as_prior()))
        roster = None if self.first_roster is None else (frame_number + self.first_roster) % devices
        return PollHistory(tally, self.start(seen).since_failure, lifetime, roster)

    def inputs(self, memory: PollHistory, seen: Observation) -> Inputs:
        """For one UAV. Its crowd is its share of the devices that it reaches."""
        per_device = [seen.age + 1.0, seen.snr_db, self.site.weight, *memory.tally, memory.since_failure]
        age, snr_db, weight, polls, deliveries, since_failure = (
            values if memory.roster is None else values[memory.roster] for values in per_device
        )
        success_prob = self.site.usable_prob(snr_db)
        reachable = (success_prob > _LEAST_SUCCESS_PROB) & (weight > 0)
        crowd, left = reachable.sum() / self.site.uav_count + 1.0, seen.slots_left
        recency = jnp.stack([1 / since_failure, jax.lax.rsqrt(since_failure), 1 / age, jax.lax.rsqrt(age)], axis=-1)
        tally_odds = jnp.log((deliveries + 1) / (polls - deliveries + 1))
        # Each is scaled to about -1..1, and none grows with the fleet or the frame.
        traits = [
            2 * jnp.log(age / crowd),
            (jax.nn.log_sigmoid(self._delivery_odds(tally_odds, recency)) + 1) / 2,
            jnp.log(jnp.maximum(weight, 1e-6)),
            2 * success_prob - 1,
            2 * age / (age + left) - 0.5,
            2 * crowd / (crowd + left) - 0.5,
            2 * jax.lax.rsqrt(polls + 1),
        ]
        reward = SavingReward.of(self.site, len(age), self.discount)
        share_left, cues = reward.share_left(left), self.altitudes.at(seen.position_m)
        wait_slots = crowd / 2 + (polls + 2) / (deliveries + 1)
        outlook = [2 * share_left - 1, 2 * share_left**2 - 1, 2 * (weight * reachable).mean() - 1, cues.max()]
        return Inputs(
            traits=jnp.stack(jnp.broadcast_arrays(*traits), axis=-1),
            reachable=reachable,
            recency=recency,
            tally_odds=tally_odds,
            stake=reachable * reward.of_delivery(weight * (age - 1), left),
            kept_odds=jnp.log(share_left * reward.horizon_slots / wait_slots),
            outlook=jnp.stack(outlook),
            cues=cues,
        )

    def forward(self, inputs: Inputs) -> SharedOutput:
        # The linear path keeps the order of devices whose traits lie beyond any seen in practice.
        outputs = run_network(self.weights, "device", inputs.traits)
        outputs += _GAIN * run_network(self.weights, "linear", inputs.traits)
        kept = jax.nn.sigmoid(inputs.kept_odds + outputs[..., 1])
        return SharedOutput(
            device_logits=jnp.where(inputs.reachable, _GAIN * outputs[..., 0], _RULED_OUT),
            # Positive weights: where practice never met the edge of coverage, a free sign would be left to chance.
            move_logits=_GAIN * inputs.cues @ jnp.exp(self.weights["move"]),
            value=(kept * inputs.stake).sum(axis=-1) + run_network(self.weights, "outlook", inputs.outlook)[..., 0],
            delivery_odds=self._delivery_odds(inputs.tally_odds, inputs.recency),
            delivery_worth=(1 - kept) * inputs.stake,
        )

    def action(self, memory: PollHistory, device: Scalar, move: Scalar) -> Action:
        return Action(device if memory.roster is None else memory.roster[device], move_m(self.site, move))

    def _delivery_odds(self, tally_odds: Array, recency: Array) -> Array:
        return tally_odds + _GAIN * run_network(self.weights, "recency", recency)[..., 0]


def _loss(output: SharedOutput, batch: Transitions, reward: Float[Array, "B"], *rest: Any) -> tuple[Scalar, Any]:
    """PPO's loss, and the cross-entropy of the predicted deliveries."""
    # A mask, because the gradient of indexing is a scatter, which is slow.
    polled = jnp.arange(output.device_logits.shape[-1]) == batch.device[:, None]
    odds, worth = (jnp.where(polled, one, 0).sum(axis=-1) for one in (output.delivery_odds, output.delivery_worth))
    # A control variate: a poll's luck averages to zero, and would drown what a rarely awake device is worth.
    luck = (batch.delivered - jax.nn.sigmoid(odds)) * worth
    loss, extras = ppo_loss(output, batch, reward - luck, *rest)
    return loss + jax.nn.softplus(jnp.where(batch.delivered, -odds, odds)).mean(), extras


def fit(briefing: Briefing) -> Fitted:
    site, keys = briefing.site, briefing.training
    # The paper's values suit its large network. This one learns faster, from larger batches, and looks further ahead.
    hyper = Hyperparameters.of(keys, default_gae_lambda=0.9)._replace(annealing=np.float32(1))
    hyper = hyper._replace(learning_rate=3 * hyper.learning_rate, discount=np.float32(1 - (1 - keys.discount) / 20))
    unknown = Tally(*np.zeros((2, site.device_count), np.float32))
    policy = SharedPpo(site, _new_weights(briefing.seed), unknown, AltitudeCues.of(site), hyper.discount)
    if briefing.learned is not None:
        return Fitted(_restored(policy, briefing.learned, briefing.same_fleet))
    devices = site.device_count
    choices = min(devices, _MOST_PRACTISED, max(ceil_div(devices, site.uav_count), _FEWEST_PRACTISED))
    roster = np.arange(choices, dtype=np.int32) * devices // choices if choices < devices else None
    check_size(keys, "samples_per_update", limits.MAX_UPDATE_CELLS // (2 * _HIDDEN * choices))
    batching = Batching.of(briefing.practice_frame_slots, 4 * keys.samples_per_update, fewest_envs=8)
    reward_of = SavingReward.of(site, choices, hyper.discount)
    assert briefing.practice is not None
    world = briefing.practice.hidden_world._replace(site=site.alone(0))
    briefing = replace(briefing, site=world.site, practice=briefing.practice._replace(hidden_world=world))
    alone = policy._replace(site=world.site, first_roster=roster)
    state, samples, curves = train(alone, briefing, batching, hyper, reward_of, _loss)
    known = Tally(*(count.sum(axis=0) for count in state.envs.memory.lifetime)).as_prior()
    learned = {**state.weights, **known._asdict()}
    notes = [_PRACTISED_ALONE] if site.uav_count > 1 else []
    return Fitted(_restored(policy, learned, same_fleet=True), samples, curves, learned, notes)


def _new_weights(seed: int) -> Weights:
    generator = np.random.default_rng(seed)
    return {
        **new_network("device", (_TRAITS, _HIDDEN, 2), 0.01, generator),
        **new_network("linear", (_TRAITS, 2), 0.01, generator),
        **new_network("outlook", (_OUTLOOKS, _HIDDEN, 1), 0.1, generator),
        **new_network("recency", (_RECENCIES, 1), 0.0, generator),
        "move": np.zeros(_CUES, np.float32),
    }


def _restored(policy: SharedPpo, learned: Mapping[str, Array], same_fleet: bool) -> SharedPpo:
    known = Tally(*(learned[name] for name in Tally._fields)) if same_fleet else policy.known
    return policy._replace(weights={name: learned[name] for name in policy.weights}, known=known)
