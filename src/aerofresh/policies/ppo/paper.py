"""The paper's PPO: Samir et al., Algorithm 1 and Table I, after Schulman et al. (2017).

"Line n" is a line of Algorithm 1. The state, the actions and the reward of section III-A are in `policies/spaces.py`.
In shapes, T is the slots of a rollout, E the envs that run side by side, and B = T E the samples of one iteration.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from aerofresh import limits
from aerofresh.arrays import Array, Scalar, ceil_div, narrowed
from aerofresh.errors import InputError
from aerofresh.policies import spaces
from aerofresh.policies.ppo.gradients import dense, log_prob_and_entropy
from aerofresh.policies.ppo.saving import SavingReward
from aerofresh.policies.recipe import Briefing, Fitted, Practice
from aerofresh.rollout.play import Play
from aerofresh.rollout.xla import COMPILER_OPTIONS, in_one_kernel, suits_one_kernel
from aerofresh.scenario.schema import Training
from aerofresh.world import Action, Frame, Observation, Outcome, Site
from aerofresh.world.draws import policy_noise
from aerofresh.world.slot import saved_slots

HIDDEN_LAYERS, HIDDEN_UNITS = 3, 64  # Table I; its other values are the defaults of `[training]`
GAE_LAMBDA = 0.6  # the paper gives none

Weights = Mapping[str, Array]
ActorCritic = Any  # `PaperPpo`, or a policy with the same methods


# The policy


def new_network(name: str, widths: Sequence[int], output_gain: float, generator: np.random.Generator) -> Weights:
    """Drawn with NumPy, which compiles nothing and gives the same weights on every machine."""
    weights = {}
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        gain = output_gain if layer == len(widths) - 2 else 1.0
        weights[f"{name}.{layer}.matrix"] = generator.normal(0, gain / inputs**0.5, (inputs, outputs)).astype("f")
        weights[f"{name}.{layer}.bias"] = np.zeros(outputs, np.float32)
    return weights


def run_network(weights: Weights, name: str, signal: Float[Array, "*B inputs"]) -> Float[Array, "*B outputs"]:
    """Dense layers with tanh between them."""
    for layer in range(sum(key.startswith(f"{name}.") for key in weights) // 2):
        if layer > 0:
            signal = jnp.tanh(signal)
        signal = dense(signal, weights[f"{name}.{layer}.matrix"], weights[f"{name}.{layer}.bias"])
    return signal


def sample(logits: Float[Array, "K"], uniform: Scalar) -> Int[Array, ""]:
    """A draw from the softmax by its inverse distribution function, which needs one random number and not K."""
    cumulative = jnp.cumsum(jnp.exp(logits - logits.max()))
    return jnp.minimum((cumulative <= uniform * cumulative[-1]).sum(), len(logits) - 1)


class NetworkOutput(NamedTuple):
    """The actor's two softmax heads and the critic. Under `jit`, what the caller leaves unused is never computed."""

    device_logits: Float[Array, "*B M"]
    move_logits: Float[Array, "*B 3"]
    value: Float[Array, "*B"]


class PaperPpo(NamedTuple):
    """A separate actor and critic on the whole state. It has no memory."""

    site: Site
    weights: Weights

    def inputs(self, memory: None, seen: Observation) -> Float[Array, "entries"]:
        return spaces.state_vector(self.site, seen)

    def forward(self, state: Float[Array, "*B entries"]) -> NetworkOutput:
        logits, devices = run_network(self.weights, "actor", state), self.site.device_count
        device_logits, move_logits, _ = jnp.split(logits, [devices, devices + spaces.MOVES], axis=-1)
        return NetworkOutput(device_logits, move_logits, run_network(self.weights, "critic", state)[..., 0])

    def action(self, memory: None, device: Scalar, move: Scalar) -> Action:
        return Action(device, spaces.move_m(self.site, move))

    def act(self, memory: None, seen: Observation, noise: Array) -> tuple[None, Action]:
        device_logits, move_logits, _ = self.forward(self.inputs(memory, seen))
        return None, self.action(memory, sample(device_logits, noise[0]), sample(move_logits, noise[1]))

    def start(self, seen: Observation) -> None:
        return None

    def restart(self, memory: None, seen: Observation, frame_number: Scalar) -> None:
        """The memory with which a practice frame begins, given that of its env's last frame."""

    def hear(self, memory: None, action: Action, outcome: Outcome) -> None:
        return None


# Lines 2-10: sampling


class Batching(NamedTuple):
    """Each iteration takes one rollout from each env."""

    envs: int
    rollout_slots: int
    rollouts_per_frame: int
    one_kernel: bool = False  # play the envs two at a time, in one compiled kernel

    @staticmethod
    def of(frame_slots: int, samples: int, fewest_envs: int) -> "Batching":
        """Whole frames where they fit, else equal parts of one, so that no frame ends inside a rollout."""
        rollouts = ceil_div(frame_slots, max(samples // fewest_envs, 1))
        return Batching(samples // (frame_slots // rollouts), frame_slots // rollouts, rollouts)

    @property
    def samples(self) -> int:
        return self.envs * self.rollout_slots


class Transitions(NamedTuple):
    """s[l], a[l], and all that a reward r[l] depends on."""

    inputs: Any
    device: Int[Array, "*B"]
    move: Int[Array, "*B"]
    mean_age: Float[Array, "*B"]  # after the slot
    cancelled: Bool[Array, "*B"]
    delivered: Bool[Array, "*B"]
    saved_age: Float[Array, "*B"]  # by how much the poll lowered the weighted sum of ages
    slots_left: Int[Array, "*B"]


def rollout(policy: ActorCritic, practice: Practice, env: Play, slots: int) -> tuple[Play, Transitions]:
    site = policy.site

    def play_slot(env: Play, noise: Array) -> tuple[Play, Transitions]:
        episode, memory, _ = env
        seen = episode.seen(site)  # line 3
        inputs = policy.inputs(memory, seen)
        output = policy.forward(inputs)
        device, move = sample(output.device_logits, noise[0]), sample(output.move_logits, noise[1])  # line 4
        action = policy.action(memory, device, move)
        # Lines 5-8. The world aligns the surface's phases to the device, and cancels a move out of the altitude range.
        episode, outcome = practice.step(episode, seen, action)
        mean_age, cancelled = spaces.mean_age(site, episode.state.age), spaces.is_cancelled(site, seen, action)
        saved_age = saved_slots(seen.age, action, outcome) * site.weight[action.device]
        stored = Transitions(inputs, device, move, mean_age, cancelled, outcome.delivered, saved_age, seen.slots_left)
        return Play(episode, policy.hear(memory, action, outcome)), stored  # line 10

    hidden = env.episode.hidden
    return jax.lax.scan(play_slot, env, policy_noise(hidden.stream, hidden.slot + jnp.arange(slots)))  # line 2


def _collect(policy: ActorCritic, practice: Practice, envs: Play, batching: Batching) -> tuple[Play, Transitions]:
    """A rollout from each env, as one batch that is ordered by slot and then by env."""

    def play(policy: ActorCritic, practice: Practice, envs: Play) -> tuple[Play, Transitions]:
        one = partial(rollout, policy, practice, slots=batching.rollout_slots)
        return jax.lax.map(one, envs, batch_size=2) if batching.one_kernel else jax.vmap(one)(envs)

    envs, stored = in_one_kernel(play, policy, practice, envs) if batching.one_kernel else play(policy, practice, envs)
    return envs, jax.tree.map(lambda leaf: leaf.swapaxes(0, 1).reshape(-1, *leaf.shape[2:]), stored)


class PaperReward(NamedTuple):
    """Minus the summed age and the penalty, over M N. No age passes N, so this lies between about -1 and 0."""

    frame_slots: Scalar

    def __call__(self, batch: Transitions) -> Float[Array, "B"]:
        return spaces.reward(batch.mean_age, batch.cancelled) / self.frame_slots


# Lines 11-13: the advantages and the objective


class Hyperparameters(NamedTuple):
    """The keys of `[training]`, as arrays, so that other values compile nothing new."""

    learning_rate: Scalar
    discount: Scalar
    clip: Scalar  # epsilon of Eq. 18
    value_coefficient: Scalar  # K1 of Table I
    entropy_coefficient: Scalar  # K2
    epochs: Scalar
    gae_lambda: Scalar
    annealing: Scalar = 0.0  # the share of the learning rate that is gone by the last iteration

    @staticmethod
    def of(keys: Training, default_gae_lambda: float) -> "Hyperparameters":
        stated = keys.model_dump(include=set(Hyperparameters._fields), exclude_none=True)
        return narrowed(Hyperparameters(**{"gae_lambda": default_gae_lambda} | stated))


def advantages(
    reward: Float[Array, "T E"], value: Float[Array, "T E"], last_value: Float[Array, "E"], hyper: Hyperparameters
) -> Float[Array, "T E"]:
    """Generalised advantage estimation (Schulman et al., 2016, Eq. 16)."""
    td_error = reward + hyper.discount * jnp.concatenate([value[1:], last_value[None]]) - value

    def add_earlier(later: Array, td_error: Array) -> tuple[Array, Array]:
        advantage = td_error + hyper.discount * hyper.gae_lambda * later
        return advantage, advantage

    return jax.lax.scan(add_earlier, jnp.zeros_like(last_value), td_error, reverse=True)[1]


class Targets(NamedTuple):
    """What the old networks, theta_old, made of a batch."""

    log_prob: Float[Array, "B"]
    advantage: Float[Array, "B"]  # standardised
    returns: Float[Array, "B"]
    explained_variance: Scalar


def ppo_loss(
    output: Any,
    batch: Transitions,
    reward: Float[Array, "B"],
    last_value: Float[Array, "E"],
    hyper: Hyperparameters,
    epoch: Scalar,
    old: Targets,
) -> tuple[Scalar, tuple[Targets, Float[Array, "4 B"]]]:
    """Minus the overall objective of line 14. Also returns the targets for the next epoch, and terms to diagnose."""
    device_log_prob, device_entropy = log_prob_and_entropy(output.device_logits, batch.device)
    move_log_prob, move_entropy = log_prob_and_entropy(output.move_logits, batch.move)
    log_prob, entropy = device_log_prob + move_log_prob, device_entropy + move_entropy

    def estimate(log_prob: Array, value: Array, reward: Array) -> Targets:  # line 11
        by_env = (-1, len(last_value))
        advantage = advantages(reward.reshape(by_env), value.reshape(by_env), last_value, hyper).ravel()
        returns, variance = value + advantage, advantage.var()
        standardised = (advantage - advantage.mean()) / (jnp.sqrt(variance) + 1e-8)
        return Targets(log_prob, standardised, returns, 1 - variance / (returns.var() + 1e-16))

    # In the first epoch theta is still theta_old, so the old networks need no pass of their own.
    old = jax.lax.cond(epoch == 0, estimate, lambda *_: old, *jax.lax.stop_gradient((log_prob, output.value, reward)))

    # Line 13, Eq. 18: L_CLIP = E[min(ratio A, clip(ratio, 1 - epsilon, 1 + epsilon) A)], with ratio = pi / pi_old.
    log_ratio = jnp.minimum(log_prob - old.log_prob, 20)  # the cap keeps a wild learning rate from overflowing
    ratio = jnp.exp(log_ratio)
    policy_loss = -jnp.minimum(ratio * old.advantage, jnp.clip(ratio, 1 - hyper.clip, 1 + hyper.clip) * old.advantage)
    value_loss = (output.value - old.returns) ** 2
    # The overall objective is Eq. 9 of Schulman et al. (2017).
    loss = policy_loss + hyper.value_coefficient * value_loss - hyper.entropy_coefficient * entropy
    return loss.mean(), (old, jnp.stack([log_ratio, entropy, policy_loss, value_loss]))


# Lines 1 and 12-16: the training loop

CURVES = ("esa", "kl", "clip_fraction", "entropy", "explained_variance", "policy_loss", "value_loss")
_CURVE_POINTS = 100
_MOST_ITERATIONS_PER_CALL = 50
_DEVICE_SLOTS_PER_CALL = 1_000_000  # a compiled call cannot be interrupted, and reports no progress


class TrainState(NamedTuple):
    weights: Weights
    adam_state: Any
    envs: Play


def _adam(learning_rate: Scalar) -> Any:
    import optax  # only training pays for the import

    return optax.flatten(optax.adam(learning_rate))  # one vector of all the weights compiles sooner


@jax.jit(static_argnames="batching")
def _reset_envs(
    policy: ActorCritic, practice: Practice, envs: Play | None, frame_round: Scalar, batching: Batching
) -> Play:
    def reset(frame: Frame, number: Scalar, before: Play | None) -> Play:
        episode = practice.reset(frame)
        seen = episode.seen(policy.site)
        return Play(episode, policy.restart(before.memory if before else policy.start(seen), seen, number))

    numbers = frame_round * batching.envs + jnp.arange(batching.envs)
    return jax.vmap(reset)(practice.frames.drawn(numbers), numbers, envs)


@jax.jit(static_argnames=("batching", "loss"), compiler_options=COMPILER_OPTIONS)
def _iterate(
    policy: ActorCritic,
    practice: Practice,
    reward_of: PaperReward | SavingReward,
    hyper: Hyperparameters,
    state: TrainState,
    span: Int[Array, "3"],
    batching: Batching,
    loss: Callable[..., Any],
) -> tuple[TrainState, Float[Array, "rows curves"]]:
    """`span` is (first, end, iterations in all). Each iteration leaves a row of `CURVES`."""
    first, end, iterations = span

    def iteration(number: Scalar, carried: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
        (weights, adam_state, envs), rows = carried
        old_policy = policy._replace(weights=weights)  # line 15
        frame_round, rollout_in_frame = jnp.divmod(number, batching.rollouts_per_frame)
        reset_envs = _reset_envs(policy, practice, envs, frame_round, batching)
        envs = jax.tree.map(partial(jnp.where, rollout_in_frame == 0), reset_envs, envs)  # when a new frame begins
        envs, batch = _collect(old_policy, practice, envs, batching)  # lines 2-10 and 16
        reward = reward_of(batch)  # line 9
        last_inputs = jax.vmap(lambda env: policy.inputs(env.memory, env.episode.seen(policy.site)))(envs)
        last_value = old_policy.forward(last_inputs).value
        # The paper's state has no clock, so to its critic a frame's end only cuts the rollout short.
        if isinstance(reward_of, SavingReward):
            last_value *= envs.episode.state.slots_left > 0
        adam = _adam(hyper.learning_rate * (1 - hyper.annealing * number / iterations))

        def run_epoch(epoch: Scalar, carried: tuple[Any, ...]) -> tuple[Any, ...]:
            weights, adam_state, old, _ = carried

            def loss_at(weights: Weights) -> Any:
                output = policy._replace(weights=weights).forward(batch.inputs)
                return loss(output, batch, reward, last_value, hyper, epoch, old)  # line 13

            gradient, (old, terms) = jax.grad(loss_at, has_aux=True)(weights)
            updates, adam_state = adam.update(gradient, adam_state)  # line 14
            return jax.tree.map(jnp.add, weights, updates), adam_state, old, terms

        blank = np.zeros((4, batching.samples), np.float32)  # placeholders, which epoch 0 replaces
        start = weights, adam_state, Targets._make([*blank[:3], np.float32(0)]), blank
        weights, adam_state, old, terms = jax.lax.fori_loop(0, hyper.epochs, run_epoch, start)  # line 12

        log_ratio, entropy, policy_loss, value_loss = terms
        esa, ratio_minus_1 = _practice_esa(policy.site, envs, batch), jnp.expm1(log_ratio)
        row = (
            esa,
            ratio_minus_1 - log_ratio,
            abs(ratio_minus_1) > hyper.clip,
            entropy,
            old.explained_variance,
            policy_loss,
            value_loss,
        )
        return TrainState(weights, adam_state, envs), rows.at[number - first].set([one.mean() for one in row])

    rows = jnp.zeros((_MOST_ITERATIONS_PER_CALL, len(CURVES)))
    return jax.lax.fori_loop(first, end, iteration, (state, rows))  # line 1


def _practice_esa(site: Site, envs: Play, batch: Transitions) -> Scalar:
    """In continuous service, of only the devices that the frame has heard. The others are as old as the frame."""
    if not site.continuous:
        return batch.mean_age.mean()
    played = envs.episode.hidden.slot
    heard = (site.weight * (envs.episode.state.age < played[:, None])).mean()
    frame_age = played.mean() - (len(batch.mean_age) / len(played) - 1) / 2
    return frame_age - (frame_age - batch.mean_age.mean()) / jnp.where(heard > 0, heard, 1)


def train(
    policy: ActorCritic,
    briefing: Briefing,
    batching: Batching,
    hyper: Hyperparameters,
    reward_of: PaperReward | SavingReward,
    loss: Callable[..., Any] = ppo_loss,
) -> tuple[TrainState, int, dict[str, Array]]:
    """The last state, the samples that were used, and the training curves."""
    iterations = ceil_div(briefing.training.samples, batching.samples)
    samples, device_slots = iterations * batching.samples, batching.samples * policy.site.device_count
    per_call = np.clip(_DEVICE_SLOTS_PER_CALL // device_slots, 1, _MOST_ITERATIONS_PER_CALL)
    fixed = policy._replace(weights={}), briefing.practice, reward_of, hyper
    # Adam starts from zeros and the first iteration resets the envs, so shapes are enough, and compile nothing.
    shapes = jax.eval_shape(_adam(0).init, policy.weights), _reset_envs.eval_shape(*fixed[:2], None, 0, batching)
    state = TrainState(policy.weights, *jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))
    fixed, state = jax.device_put((fixed, state))
    rows = []
    for first in range(0, iterations, per_call):
        briefing.progress(first * batching.samples, samples)
        end = min(first + per_call, iterations)
        state, some = _iterate(*fixed, state, np.array([first, end, iterations], np.int32), batching, loss)
        rows.append(np.asarray(some)[: end - first])
    briefing.progress(samples, samples)
    return jax.device_get(state), samples, _curves(np.concatenate(rows), batching)


def _curves(rows: Float[Array, "iterations curves"], batching: Batching) -> dict[str, Array]:
    """Means over blocks of iterations. A block is whole frames where training spans one, since ages rise in a frame."""
    unit = batching.rollouts_per_frame if batching.rollouts_per_frame <= len(rows) else 1
    starts = np.arange(0, len(rows), unit * ceil_div(len(rows), unit * _CURVE_POINTS))
    ends = np.append(starts[1:], len(rows))
    means = np.add.reduceat(rows.astype(float), starts) / (ends - starts)[:, None]
    return {"samples": ends * float(batching.samples)} | dict(zip(CURVES, means.T, strict=True))


# The policy `ppo`

_SIMD_WIDTH = 16  # a few idle outputs that fill a register make the actor's last layer faster


def fit(briefing: Briefing) -> Fitted:
    site, keys, devices = briefing.site, briefing.training, briefing.site.device_count
    if (uavs := site.uav_count) > 1:
        raise InputError(f"ppo is the paper's policy for one UAV, and uav.count is {uavs}. Use ppo-shared.")
    if briefing.learned is not None:
        return Fitted(_restored(site, briefing.learned))
    units = keys.hidden_units or HIDDEN_UNITS
    hidden = [units] * (keys.hidden_layers or HIDDEN_LAYERS)
    check_size(keys, "samples_per_update", limits.MAX_UPDATE_CELLS // max(devices, sum(hidden)))
    check_size(keys, "hidden_units", limits.MAX_DEVICES * HIDDEN_UNITS // devices)
    generator = np.random.default_rng(briefing.seed)
    inputs, outputs = 2 * devices + 1, ceil_div(devices + spaces.MOVES, _SIMD_WIDTH) * _SIMD_WIDTH
    weights = {
        **new_network("actor", (inputs, *hidden, outputs), 0.3, generator),
        **new_network("critic", (inputs, *hidden, 1), 0.1, generator),
    }
    # Scaled ages differ by only tenths, and the actor learns to tell them apart sooner from a larger first layer.
    weights["actor.0.matrix"] *= 4
    batching = Batching.of(briefing.practice_frame_slots, keys.samples_per_update, fewest_envs=2)
    # Wider layers would need the library for large arrays, which one kernel cannot call.
    batching = batching._replace(one_kernel=suits_one_kernel(site) and units <= HIDDEN_UNITS)
    hyper = Hyperparameters.of(keys, GAE_LAMBDA)
    # The paper's reward is for a frame. Where ages never restart, its noise drowns what an action changes.
    saves = site.continuous if keys.reward is None else keys.reward == "saving"
    reward_of = SavingReward.of(site, devices, hyper.discount) if saves else PaperReward(site.slots)
    state, samples, curves = train(PaperPpo(site, weights), briefing, batching, hyper, reward_of)
    learned = {**state.weights, "frame_slots": site.slots, "start_m": site.start_m}
    return Fitted(PaperPpo(site, state.weights), samples, curves, learned)


def check_size(keys: Training, key: str, most: int) -> None:
    if (value := getattr(keys, key) or 0) > most:
        raise InputError(
            f"training.{key} = {value:,} takes too much memory for this policy and fleet. Use at most {most:,}."
        )


def _restored(site: Site, learned: Mapping[str, Array]) -> PaperPpo:
    weights = dict(learned)
    devices = len(weights["actor.0.matrix"]) // 2
    if devices != site.device_count:
        raise InputError(
            f"this ppo policy was trained on {devices:,} devices, and the scenario has {site.device_count:,}. "
            "Train it on this fleet, or train ppo-shared, which runs on any fleet."
        )
    # The state keeps the units that the networks learned it in, whatever this scenario's frame and start.
    site = site._replace(slots=weights.pop("frame_slots")[()], starts_m=weights.pop("start_m")[None])
    return PaperPpo(site, weights)
