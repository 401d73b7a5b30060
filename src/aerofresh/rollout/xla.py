"""Every hint to XLA. None changes a result by more than rounding, and each is skipped where it does not apply."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, jaxprs_in_params

from aerofresh.arrays import Array, Scalar, ceil_div
from aerofresh.radio.own import GainFunction
from aerofresh.rollout import frames_last
from aerofresh.world import Site

# On a GPU, XLA would otherwise pick kernels by timing them, and a seed would not give the same numbers twice.
COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}
# XLA's older code emitters compile in half the time, to code up to four times as slow. JAX drops them after 0.10.
_OLDER_EMITTERS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__[:2] == (0, 10) else {}
# For what runs for less time than it takes to compile:
QUICK_TO_COMPILE = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_prefer_vector_width": 256,
    "xla_cpu_parallel_codegen_split_count": 2,
    **_OLDER_EMITTERS,
}

_FEW_DEVICES = 32  # up to here a register is better filled with frames than with devices
_NEWEST_JAX_TRIED = (0, 12)  # these hints use no stable interface, so later releases take the plain path
_MOST_FRAMES_IN_TURN, _MOST_CELLS_IN_TURN = 8, 500  # a cell is one device in one frame
_MOST_CELLS_FOR_ONE_CORE = 200_000
_PARTS_IN_TURN, _REGISTER_FLOATS = 16, 16
_LEAST_FRAMES_LAST_TO_HALVE, _LEAST_TUNED_FRAMES_TO_HALVE = 128, 32
# From here on, ten jobs repay the longer compilation. A larger fleet on the physical channel gains the least by it.
_LEAST_TUNED_DEVICE_SLOTS, _LEAST_TUNED_PHYSICAL_DEVICE_SLOTS = 10_000_000, 70_000_000


class Strategy(Enum):
    """How some frames are compiled and played."""

    IN_TURN = auto()  # one after another in a single kernel, which spares starting each operation
    QUICK = auto()  # side by side, with the code that is soonest compiled
    FRAMES_LAST = auto()  # side by side, with the fastest code for a small fleet
    TUNED = auto()  # and with the fastest for a larger one
    ALL_CORES = auto()  # and with each operation shared among the cores, or on a GPU

    @classmethod
    def of(cls, frames: int, site: Site, all_slots: int, slot_fits_one_kernel: Callable[[], bool]) -> "Strategy":
        """For so many `frames` at a time, and so many slots over all the frames that are played."""
        devices, is_physical = site.device_count, site.fading is not None
        cells = frames * devices
        suits_one_core = _is_tried_on_cpu() and cells <= _MOST_CELLS_FOR_ONE_CORE
        if suits_one_core and frames <= _MOST_FRAMES_IN_TURN and cells <= _MOST_CELLS_IN_TURN:
            return cls.IN_TURN
        # On the physical channel frames have little to share, and one frame of such a fleet fills the registers.
        if suits_one_core and is_physical and devices > _FEW_DEVICES and slot_fits_one_kernel():
            return cls.IN_TURN
        is_small = devices <= min(frames, _FEW_DEVICES)
        least = _LEAST_TUNED_PHYSICAL_DEVICE_SLOTS if is_physical and not is_small else _LEAST_TUNED_DEVICE_SLOTS
        if _OLDER_EMITTERS and devices * all_slots < least:
            return cls.QUICK
        if not suits_one_core:
            return cls.ALL_CORES
        return cls.FRAMES_LAST if is_small else cls.TUNED

    def frames_for_a_thread(self, frames: int) -> int:
        """How few of these frames can be played at a time, with little more work in all."""
        if self is Strategy.IN_TURN:  # such frames share nothing
            return ceil_div(frames, _PARTS_IN_TURN)
        if self is Strategy.FRAMES_LAST and frames >= _LEAST_FRAMES_LAST_TO_HALVE:
            return ceil_div(frames, 2 * _REGISTER_FLOATS) * _REGISTER_FLOATS
        return ceil_div(frames, 2) if self is Strategy.TUNED and frames >= _LEAST_TUNED_FRAMES_TO_HALVE else frames

    @cache
    def jit(self, function: Callable[..., Any], *static: str) -> Any:
        """`jax.jit` of a function that takes the strategy first."""
        options: dict[str, Any] = dict(COMPILER_OPTIONS)
        if self in (Strategy.IN_TURN, Strategy.QUICK):
            options |= QUICK_TO_COMPILE
        if self is Strategy.IN_TURN:  # one kernel cannot call the library that XLA uses for large arrays
            options["xla_cpu_experimental_ynn_fusion_type"] = ""
        elif _is_tried_on_cpu():
            passes = ["cse_barrier_expander"]  # which would remove `computed_once` before the kernels are formed
            if self is not Strategy.ALL_CORES:  # waking another thread takes longer than so short an operation
                passes.append("cpu-parallel-task-assigner")
            options["xla_disable_hlo_passes"] = ",".join(passes)
        return jax.jit(partial(function, self), static_argnames=static, compiler_options=options)

    def map(self, function: Callable[..., Any], frames: Any, *shared: Any) -> Any:
        """`function(frame, *shared)` of each frame. One kernel would be given no other arrays."""
        if self is Strategy.IN_TURN:
            function = jax.jit(function)  # so that it is traced only once
            if fits_one_kernel(function, jax.tree.map(lambda leaf: leaf[0], frames), *shared):
                return in_one_kernel(partial(in_turn, function), frames, *shared)
        if self is Strategy.FRAMES_LAST:
            return frames_last.vmap(lambda frame: function(frame, *shared), frames)
        return jax.vmap(lambda frame: function(frame, *shared))(frames)


def in_turn(function: Callable[..., Any], frames: Any, *shared: Any) -> Any:
    return jax.lax.map(lambda frame: function(frame, *shared), frames)


_GROUPS = 12


def renewed_if(is_stale: Scalar, kept: Array, function: Callable[..., Array], *arguments: Any) -> Array:
    """`function(*arguments)`, which is `kept` unless that is stale.

    Under `vmap`, `lax.cond` would compute it for every frame. This gathers the stale frames into small groups instead.
    """

    @jax.custom_batching.custom_vmap
    def renewed(is_stale: Scalar, kept: Array, arguments: Any) -> Array:
        return jax.lax.cond(is_stale, lambda: function(*arguments), lambda: kept)

    @renewed.def_vmap
    def _(frames: int, batched: list[Any], is_stale: Array, kept: Array, arguments: Any) -> tuple[Array, bool]:
        axes = jax.tree.map(lambda has_frames: 0 if has_frames else None, batched[2])
        kept, size = kept if batched[1] else jnp.broadcast_to(kept, (frames, *kept.shape)), ceil_div(frames, _GROUPS)
        if not batched[0] or frames < 2 * _GROUPS or jax.default_backend() != "cpu":
            for_all = jax.vmap(function, axes, axis_size=frames)
            return jax.lax.cond(is_stale.any(), lambda: for_all(*arguments), lambda: kept), True
        rank = jnp.cumsum(is_stale)

        def renew_group(group: Scalar, kept: Array) -> Array:
            # The last group is filled up with the last frame, which it does no harm to renew.
            rows = (rank[:-1] <= group * size + jnp.arange(size)[:, None]).sum(axis=1)
            some = jax.tree.map(lambda leaf, has_frames: leaf[rows] if has_frames else leaf, arguments, batched[2])
            return kept.at[rows].set(jax.vmap(function, axes, axis_size=size)(*some), mode="promise_in_bounds")

        return jax.lax.fori_loop(0, ceil_div(rank[-1], size), renew_group, kept), True

    return renewed(is_stale, kept, arguments)


_MAPPINGS = Path("/proc/self/maps")
_MOST_MAPPINGS = 40_000


def make_room_for_compiling() -> None:
    """Each compiled program holds hundreds of memory mappings, JAX keeps every program, and Linux allows 65,530.

    A sweep over some dozens of fleet sizes would otherwise end in a false "out of memory".
    """
    if _MAPPINGS.exists() and _MAPPINGS.read_bytes().count(b"\n") > _MOST_MAPPINGS:
        jax.clear_caches()


_MOST_DEVICES_IN_ONE_KERNEL = 100
# XLA fails or aborts on some others, such as sorting, scattering, a product of matrices and a call to Python.
_ONE_KERNEL_OPERATIONS = {
    *(*frames_last.ELEMENTWISE, *frames_last.ALONG_AXES, *frames_last.CALLS),
    *("broadcast_in_dim", "dynamic_slice", "dynamic_update_slice", "gather", "iota", "reduce", "reshape", "slice"),
    *(
        "bitcast_convert_type",
        "polynomial",
        "cond",
        "custom_vmap_call",
        "optimization_barrier",
        "scan",
        "transpose",
        "while",
    ),
}


def _operations(jaxpr: Jaxpr) -> Iterator[str]:
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        for inner in jaxprs_in_params(equation.params):
            yield from _operations(inner)


def fits_one_kernel(jitted: Any, *arguments: Any) -> bool:
    return _ONE_KERNEL_OPERATIONS.issuperset(_operations(jitted.trace(*arguments).jaxpr.jaxpr))


def calls_python(jitted: Any, *arguments: Any) -> bool:
    return any("callback" in name for name in _operations(jitted.trace(*arguments).jaxpr.jaxpr))


def _is_tried_on_cpu() -> bool:
    return jax.default_backend() == "cpu" and jax.__version_info__[:2] <= _NEWEST_JAX_TRIED


def suits_one_kernel(site: Site) -> bool:
    """Such a kernel can call neither Python nor the library that XLA uses for large arrays."""
    is_small = site.device_count <= _MOST_DEVICES_IN_ONE_KERNEL
    return _is_tried_on_cpu() and is_small and not isinstance(site.link, GainFunction)


def in_one_kernel(function: Callable[..., Any], *arguments: Any) -> Any:
    """Mark a loop as XLA marks those that it finds small. Starting each operation apart takes half of a slot's time."""
    from jax.experimental.scheduling_groups import xla_metadata_call

    # XLA aborts on a kernel with an unused argument, so all of them are handed back too, and kept by the barrier.
    marked = xla_metadata_call(lambda *given: (function(*given), given), xla_cpu_small_call="true", inlineable="false")
    return jax.lax.optimization_barrier(marked(*arguments))[0]
