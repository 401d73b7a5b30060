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
    count = len(leaves[0])
    results = _evaluate(partial(_apply, count), traced, [jnp.moveaxis(leaf, 0, -1) for leaf in leaves])
    results = _as_marked(count, results, traced.out_avals, [_DIFFERS] * len(results))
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


def _apply(frames: int, equation: JaxprEqn, operands: list[Array]) -> Any:
    primitive, parameters, name = equation.primitive, equation.params, equation.primitive.name
    shapes = [variable.aval.shape for variable in equation.invars]  # type: ignore[attr-defined]
    has_frames = [jnp.ndim(operand) > len(shape) for operand, shape in zip(operands, shapes, strict=True)]

    def operation(*operands: Array) -> Any:
        return primitive.bind(*operands, **primitive.get_bind_params(parameters))

    if not any(has_frames) or name == "optimization_barrier":
        return operation(*operands)
    if name == "scan" or _is_two_way_cond(equation):
        marks = [_DIFFERS if has else None for has in has_frames]
        return (_scan if name == "scan" else _cond)(frames, equation, operands, marks)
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
        if name == "dynamic_update_slice" and not any(has_frames[2:]):
            whole, part = map(partial(_with_frames, frames), operands[:2], shapes)
            return jax.lax.dynamic_update_slice(whole, part, (*operands[2:], 0 * operands[2]))
        if name == "gather" and not has_frames[0] and _picks_single_entries(parameters["dimension_numbers"]):
            return operation(first, operands[1].swapaxes(-1, -2))
    return jax.vmap(operation, tuple(-1 if has else None for has in has_frames), -1)(*operands)


def _picks_single_entries(axes: jax.lax.GatherDimensionNumbers) -> bool:
    return not axes.offset_dims and not axes.operand_batching_dims


def _cond(frames: int, equation: JaxprEqn, operands: list[Array], marks: list[Any]) -> list[Array]:
    """The true branch is skipped when no frame takes it."""
    holds, result_marks = operands[0] > 0, _differing(equation, marks)

    def branch(traced: Any) -> list[Array]:
        results = _evaluate(partial(_apply, frames), traced, operands[1:])
        return _as_marked(frames, results, traced.out_avals, result_marks)

    if_false, if_true = (partial(branch, traced) for traced in equation.params["branches"])
    if jnp.ndim(holds) == 0:
        return jax.lax.cond(holds, if_true, if_false)
    usual = if_false()
    return jax.lax.cond(holds.any(), lambda: jax.tree.map(partial(jnp.where, holds), if_true(), usual), lambda: usual)


def _scan(frames: int, equation: JaxprEqn, operands: list[Array], marks: list[Any]) -> list[Array]:
    body, carried = equation.params["jaxpr"], _carried(equation)
    count = carried.stop - carried.start
    like, carried_marks = body.in_avals[carried], _differing(equation, marks)[:count]

    def step(before: list[Array], rows: list[Array]) -> tuple[list[Array], list[Array]]:
        results = _evaluate(partial(_apply, frames), body, [*operands[: carried.start], *before, *rows])
        return _as_marked(frames, results[:count], like, carried_marks), results[count:]

    first = _as_marked(frames, operands[carried], like, carried_marks)
    order = {name: equation.params[name] for name in ("length", "reverse")}
    last, stacked = jax.lax.scan(step, first, operands[carried.stop :], **order)
    return [*last, *stacked]


def _carried(scan: JaxprEqn) -> slice:
    """A scan's operands are constants, then what is carried, and then arrays that have a row for each step."""
    body = scan.params["jaxpr"]

    def without_rows(variables: Sequence[Any], in_body: Sequence[Any]) -> int:
        return sum(variable.aval.ndim == like.ndim for variable, like in zip(variables, in_body, strict=True))

    end = without_rows(scan.invars, body.in_avals)
    return slice(end - without_rows(scan.outvars, body.out_avals), end)


# A loop or a branch must know beforehand which of its results differ between frames. To find out, its jaxpr is first
# evaluated with a mark in place of each array. The mark is `_DIFFERS` if the array differs between frames. Any other
# value means that all frames share the array.
_DIFFERS = object()


def _differing(equation: JaxprEqn, marks: list[Any]) -> Any:
    """The marks of an operation's results, from those of its operands."""
    if equation.primitive.name == "scan":
        marks, carried = list(marks), _carried(equation)
        marks[carried] = map(_any_differs, marks[carried])
        while True:  # what is carried differs from the start if any step would make it differ
            results = _evaluate(_differing, equation.params["jaxpr"], marks)
            widened = list(map(_any_differs, marks[carried], results))
            if widened == marks[carried]:
                return [*widened, *results[len(widened) :]]
            marks[carried] = widened
    if _is_two_way_cond(equation):
        by_branch = [_evaluate(_differing, traced, marks[1:]) for traced in equation.params["branches"]]
        return list(map(partial(_any_differs, marks[0]), *by_branch))
    result = _any_differs(*marks)
    return [result] * len(equation.outvars) if equation.primitive.multiple_results else result


def _any_differs(*marks: Any) -> Any:
    return _DIFFERS if any(mark is _DIFFERS for mark in marks) else None


def _is_two_way_cond(equation: JaxprEqn) -> bool:
    return equation.primitive.name == "cond" and len(equation.params["branches"]) == 2


def _as_marked(frames: int, arrays: Sequence[Array], like: Sequence[Any], marks: Sequence[Any]) -> list[Array]:
    triples = zip(arrays, like, marks, strict=True)
    return [_with_frames(frames, array, one.shape) if mark is _DIFFERS else array for array, one, mark in triples]
