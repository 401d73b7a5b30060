"""What lets one function run on both JAX and NumPy arrays, and call a user's NumPy code.

Shapes in annotations name their axes: M devices, U UAVs and G base stations. "*P" stands for any leading axes, such as
those of several positions. The tests check them.
"""

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from aerofresh.errors import InputError
from aerofresh.own_code import blamed_on, catching

if TYPE_CHECKING:
    Array: TypeAlias = Any  # neither library's own type admits the other's arrays
else:
    Array = jax.Array | np.ndarray
Scalar: TypeAlias = Any  # an array without axes, or a plain number
Tree = TypeVar("Tree")

_NUMPY_TYPES = (np.ndarray, np.generic)
_ARCSIN_SERIES = (
    1.570796305,
    -0.2145988016,
    0.0889789874,
    -0.0501743046,
    0.030891881,
    -0.0170881256,
    0.0066700901,
    -0.0012624911,
)


@jax.tree_util.register_static
class Flag(int):
    """A truth value in a pytree that `jit` treats as fixed, so that code may branch on it."""

    def __repr__(self) -> str:
        return repr(bool(self))


def namespace(array: Array) -> Any:
    return np if isinstance(array, _NUMPY_TYPES) else jnp


def computed_once(array: Array) -> Array:
    """The same array. XLA would otherwise repeat the work that leads to it inside every kernel that reads it."""
    return array if isinstance(array, _NUMPY_TYPES) else jax.lax.optimization_barrier(array)


def ceil_div(numerator: Any, denominator: Any) -> Any:
    return -(-numerator // denominator)


def of_polled(values: Array, device: Array) -> Array:
    """From values of the shape (*U, M), each UAV's for the device that it polls."""
    return values[device] if values.ndim == 1 else values[np.arange(len(device)), device]


def arcsin(sine: Array) -> Array:
    """XLA has no vector code for it, so there it is Eq. 4.4.46 of Abramowitz and Stegun, which is exact in float32."""
    if namespace(sine) is np:
        return np.arcsin(sine)
    size = abs(sine)
    series = reduce(lambda total, coefficient: total * size + coefficient, reversed(_ARCSIN_SERIES))
    return jnp.sign(sine) * (np.pi / 2 - jnp.sqrt(1 - size) * series)


def interpolated(table: Array, at: Array) -> Array:
    """Between the rows of a table, at indices that need not be whole. Past an end it is that end's row."""
    xp = namespace(at)
    table, at = xp.asarray(table), computed_once(xp.minimum(xp.maximum(at, 0), len(table) - 1))
    below = xp.minimum(at.astype(np.int32), len(table) - 2)
    share = (at - below.astype(at.dtype)).reshape(at.shape + (1,) * (table.ndim - 1))
    if xp is np:
        low, high = table[below], table[below + 1]
    else:  # XLA can then read the table inside the kernel that uses it
        unchecked: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
        below = computed_once(below)
        low, high = (rows.at[below].get(**unchecked) for rows in (table, table[1:]))
    return low + share * (high - low)


def narrowed(tree: Tree, precision: type = np.float32) -> Tree:
    """Every number as a NumPy array or scalar of the types that the simulation uses."""

    def narrow(leaf: Any) -> Any:
        array = np.asarray(leaf)
        return array.astype({"f": precision, "i": np.int32}.get(array.dtype.kind, array.dtype))[()]

    return jax.tree.map(narrow, tree)


def on_host(what: str, function: Callable[..., Array], shape: tuple[int, ...], dtype: type, *arrays: Array) -> Array:
    """Call a user's NumPy function, from inside compiled code too. `what` names it in messages.

    Under `vmap` it is called once, and each array gains a leading axis, of length 1 where the frames share it.
    """

    def call(*values: Array) -> Array:
        with blamed_on(what):
            return np.asarray(function(*map(np.asarray, values)), dtype)

    if all(isinstance(array, _NUMPY_TYPES) for array in arrays):
        return call(*arrays)
    return jax.pure_callback(catching(call), jax.ShapeDtypeStruct(shape, dtype), *arrays, vmap_method="expand_dims")


_REPEAT_EVERY = 8
_ROUNDING = 1e-4  # in dB: a sum that threads share out may differ in its last bits


def repeatable_results(function: Callable[[Array], Array], arguments: Array, refusal: str) -> Array:
    """A row for each argument. Some calls are repeated in every batch, since a function may only rarely differ."""
    results = np.array([function(one) for one in arguments])
    for one, result in zip(arguments[::_REPEAT_EVERY], results[::_REPEAT_EVERY], strict=True):
        again = function(one)
        if not (np.array_equal(again, result) or np.allclose(again, result, rtol=0, atol=_ROUNDING)):
            raise InputError(refusal)
    return results
