import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import trial

from aerofresh import Action, InputError, load_scenario
from aerofresh.rollout import frames_last
from aerofresh.rollout.xla import Strategy

TABLE = np.linspace(0, 1, 12, dtype=np.float32).reshape(4, 3) ** 2


@jax.custom_batching.custom_vmap
def with_own_rule(value):
    return value


with_own_rule.def_vmap(lambda frames, batched, values: (values[::-1], True))


def many_operations(frame):
    values, seed = frame

    def step(carried, row):
        # `late` depends on the frame only from the third step on, and `count` never does.
        late, early, count = carried
        early = jax.lax.cond(values[0] > 0.5, lambda: early + row.sum(), lambda: early * 0.5)
        return (late + carried[1], early, count + 1), (count, jnp.where(count > 1, late, values))

    best = values.argmax()
    return (
        jax.lax.scan(step, (0.0, 0.0, 0), TABLE, reverse=True),
        jax.lax.while_loop(lambda size: size < 5, lambda size: size * 2, values[1] + 0.1),
        jax.lax.switch(best, [jnp.sin, jnp.cos, jnp.exp], values),
        jnp.asarray(TABLE)[best] + jnp.asarray(TABLE[:, 0])[(values * 4).astype(int)] + values[best],
        (TABLE * values).reshape(2, 6)[:, 1:4].T.cumsum(axis=0)[::2],
        jnp.concatenate([values, TABLE[0]]).at[best].add(1),
        jnp.sort(TABLE @ values),
        jax.random.uniform(jax.random.key(seed)),
        jax.pure_callback(np.sqrt, values, values, vmap_method="expand_dims"),
        TABLE.sum(),
        with_own_rule(values),
    )


@pytest.mark.parametrize("frames", [3, 5])  # 3 is also the length of other axes
def test_it_gives_what_vmap_gives(frames):
    arguments = np.random.default_rng(frames).random((frames, 3), np.float32), np.arange(frames)
    both = jax.jit(lambda given: (frames_last.vmap(many_operations, given), jax.vmap(many_operations)(given)))
    for ours, right in zip(*map(jax.tree.leaves, both(arguments)), strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-6, strict=True)


def nested_loops(values):
    def inner(carried, _):
        own, shared = carried
        shared = jax.lax.cond(shared > 2, lambda: shared - 1.5, lambda: shared + 1)
        return (own + shared * values, shared), own

    def outer(carried, row):
        kept, (own, shared) = carried
        carried, steps = jax.lax.scan(inner, (own, shared), length=2)
        return (jax.lax.dynamic_update_slice(kept, steps, (row, 0)), carried), None

    return jax.lax.scan(outer, (jnp.zeros((6, 3)), (jnp.zeros(3), 0.0)), jnp.arange(0, 6, 2))[0]


def test_what_frames_share_is_computed_once_in_a_loop_within_a_loop():
    values = np.random.default_rng(0).random((7, 3), np.float32)
    mapped = jax.jit(lambda given: frames_last.vmap(nested_loops, given))
    for ours, right in zip(*map(jax.tree.leaves, (mapped(values), jax.vmap(nested_loops)(values))), strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-6, strict=True)
    (loop,) = (equation for equation in mapped.trace(values).jaxpr.eqns if equation.primitive.name == "scan")
    assert [carried.aval.shape for carried in loop.outvars] == [(6, 3, 7), (3, 7), ()]


class Oldest:
    def __init__(self, offset):
        self.offset = offset

    def start(self, seen):
        return None

    def act(self, memory, seen, noise):
        return None, Action(jnp.argmax(seen.age * (seen.snr_db >= 0)) + self.offset, jnp.zeros(3))

    def hear(self, memory, action, outcome):
        return None


def test_a_users_policy_is_scored_and_its_actions_are_checked(monkeypatch):
    usual = trial(load_scenario("paper"), Oldest(0), frames=4).score.frame_esa
    monkeypatch.setattr(Strategy, "of", lambda *sizes: Strategy.FRAMES_LAST)
    assert trial(load_scenario("paper"), Oldest(0), frames=4).score.frame_esa == pytest.approx(usual)
    with pytest.raises(InputError, match="polled device 1"):
        trial(load_scenario("paper"), Oldest(10), frames=4)


def test_runs_with_a_battery_and_a_duty_cycle_score_as_they_do_in_turn(monkeypatch):
    scenario = load_scenario("lora-farm", {"devices.count": 4})
    usual = trial(scenario, "lookahead", frames=5).score
    monkeypatch.setattr(Strategy, "of", lambda *sizes: Strategy.FRAMES_LAST)
    for ours, right in zip(trial(scenario, "lookahead", frames=5).score, usual, strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-3, atol=1e-3)
