"""`jax.vmap` with the frames along the last axis of every array, for speed alone.

JAX puts the mapped axis first, so XLA's innermost loops run over the devices or over the three coordinates, and a small
fleet leaves most of each vector register empty. Here the function is traced for one frame, and each of its operations
is done again with one more axis at the end. An array that is the same for all frames does not get that axis.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn, Literal

from aerofresh.arrays import Array

ELEMENTWISE = frozenset(
    "abs add and asin atan2 ceil clamp convert_element_type cos div eq exp expm1 floor ge gt integer_pow is_finite le "  # noqa: SIM905
    "log log1p logistic lt max min mul ne neg not or pow rem round select_n shift_left shift_right_arithmetic "
    "shift_right_logical sign sin sqrt square sub tanh xor".split()
)
# These number their axes from the front, so one more at the end changes nothing for them.
ALONG_AXES = frozenset(
    "argmax argmin concatenate cumsum reduce_and reduce_max reduce_min reduce_or reduce_sum split squeeze stack "  # noqa: SIM905
    "unstack".split()
)
# Operations that only call a function, each with the parameter that holds it.
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def vmap(function: Callable[[Any], Any], frames: Any) -> Any:
    """`jax.vmap(function)(frames)`. Both the frames and the results have the frames' axis first, as they do there."""
    leaves = jax.tree.leaves(frames)
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(jax.tree.map(lambda leaf: leaf[0], frames))
    results = _for_all_frames(len(leaves[0]), traced, [jnp.moveaxis(leaf, 0, -1) for leaf in leaves])
    return jax.tree.unflatten(jax.tree.structure(shapes), [jnp.moveaxis(result, -1, 0) for result in results])


def _evaluate(apply: Callable[[JaxprEqn, list[Any]], Any], traced: Any, arguments: Sequence[Any]) -> list[Any]:
    """The results of a traced function, where `apply` does each of its operations."""
    jaxpr = traced.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [variable.val if isinstance(variable, Literal) else values[variable] for variable in variables]

    for equation in jaxpr.eqns:
        if (called := _called(equation)) is not None:
            results = _evaluate(apply, called, read(equation.invars))
        else:
            results = apply(equation, read(equation.invars))
        values.update(zip(equation.outvars, results if equation.primitive.multiple_results else [results], strict=True))
    return read(jaxpr.outvars)


def _called(equation: JaxprEqn) -> Any:
    """The traced function, if the operation does no more than call one."""
    name, parameters = equation.primitive.name, equation.params
    # A function's own rule for `vmap` must be obeyed. That of `xla.renewed_if` is for speed, and `_cond` is faster.
    if name == "custom_vmap_call" and parameters["call"].jaxpr.debug_info.func_name == "renewed":
        return parameters["call"]
    return parameters[CALLS[name]] if name in CALLS else None


def _with_frames(frames: int, array: Array, shape: tuple[int, ...]) -> Array:
    """An array of this shape for each frame."""
    return jnp.broadcast_to(array if jnp.ndim(array) > len(shape) else jnp.expand_dims(array, -1), (*shape, frames))


def _for_all_frames(frames: int, traced: Any, arguments: Sequence[Array]) -> list[Array]:
    results = _evaluate(partial(_apply, frames), traced, arguments)
    return [_with_frames(frames, one, like.shape) for one, like in zip(results, traced.out_avals, strict=True)]


def _apply(frames: int, equation: JaxprEqn, operands: list[Array]) -> Any:
    primitive, parameters, name = equation.primitive, equation.params, equation.primitive.name
    shapes = [variable.aval.shape for variable in equation.invars]  # type: ignore[attr-defined]
    has_frames = [jnp.ndim(operand) > len(shape) for operand, shape in zip(operands, shapes, strict=True)]

    def operation(*operands: Array) -> Any:
        return primitive.bind(*operands, **primitive.get_bind_params(parameters))

    if not any(has_frames) or name == "optimization_barrier":
        return operation(*operands)
    if name == "scan":
        return _scan(frames, equation, operands, has_frames)
    if name == "cond" and len(parameters["branches"]) == 2:
        if_false, if_true = (partial(_for_all_frames, frames, one, operands[1:]) for one in parameters["branches"])
        return _cond(operands[0] > 0, if_true, if_false)
    if name in ALONG_AXES:
        return operation(*map(partial(_with_frames, frames), operands, shapes))
    if not primitive.multiple_results:
        first, shape = operands[0], equation.outvars[0].aval.shape  # type: ignore[attr-defined]
        if name in ELEMENTWISE:
            operands = [one if has else jnp.expand_dims(one, -1) for one, has in zip(operands, has_frames, strict=True)]
            return operation(*(jnp.broadcast_to(one, (*shape, frames)) for one in operands))
        if name == "broadcast_in_dim":
            return jax.lax.broadcast_in_dim(first, (*shape, frames), (*parameters["broadcast_dimensions"], len(shape)))
        if name == "reshape" and parameters["dimensions"] is None:
            return first.reshape(*shape, frames)
        if name == "slice" and parameters["strides"] is None:
            return jax.lax.slice(first, (*parameters["start_indices"], 0), (*parameters["limit_indices"], frames))
        if name == "gather" and not has_frames[0] and _picks_single_entries(parameters["dimension_numbers"]):
            return operation(first, operands[1].swapaxes(-1, -2))
    return jax.vmap(operation, tuple(-1 if has else None for has in has_frames), -1)(*operands)


def _picks_single_entries(axes: jax.lax.GatherDimensionNumbers) -> bool:
    return not axes.offset_dims and not axes.operand_batching_dims


def _cond(holds: Array, if_true: Callable[[], list[Array]], if_false: Callable[[], list[Array]]) -> list[Array]:
    """The true branch is skipped when no frame takes it."""
    if jnp.ndim(holds) == 0:
        return jax.lax.cond(holds, if_true, if_false)
    usual = if_false()
    return jax.lax.cond(holds.any(), lambda: jax.tree.map(partial(jnp.where, holds), if_true(), usual), lambda: usual)


_DIFFERS = object()  # stands for an array that differs between frames


def _differing(equation: JaxprEqn, operands: list[Any]) -> Any:
    result = _DIFFERS if any(operand is _DIFFERS for operand in operands) else None
    return [result] * len(equation.outvars) if equation.primitive.multiple_results else result


def _scan(frames: int, equation: JaxprEqn, operands: list[Array], has_frames: list[bool]) -> list[Array]:
    """Its operands are constants, then what is carried, and then arrays that have a row for each step."""
    body = equation.params["jaxpr"]

    def without_rows(variables: Sequence[Any], in_body: Sequence[Any]) -> int:
        return sum(variable.aval.ndim == like.ndim for variable, like in zip(variables, in_body, strict=True))

    count, end = without_rows(equation.outvars, body.out_avals), without_rows(equation.invars, body.in_avals)
    constants, carried = slice(end - count), slice(end - count, end)
    # What is carried needs the frames' axis from the start if any step would give it one.
    marks = [_DIFFERS if has else None for has in has_frames]
    while True:
        after = _evaluate(_differing, body, marks)
        widened = [_DIFFERS if new is _DIFFERS else old for old, new in zip(marks[carried], after, strict=False)]
        if widened == marks[carried]:
            break
        marks[carried] = widened

    def as_marked(values: Sequence[Array]) -> list[Array]:
        triples = zip(values, body.in_avals[carried], widened, strict=True)
        return [one if mark is None else _with_frames(frames, one, like.shape) for one, like, mark in triples]

    def step(before: list[Array], rows: list[Array]) -> tuple[list[Array], list[Array]]:
        results = _evaluate(partial(_apply, frames), body, [*operands[constants], *before, *rows])
        return as_marked(results[:count]), results[count:]

    order = {name: equation.params[name] for name in ("length", "reverse")}
    last, stacked = jax.lax.scan(step, as_marked(operands[carried]), operands[end:], **order)
    return [*last, *stacked]
