"""Sixteen float32 values in one register, with arithmetic, for kernels.

A pack fills a cache line, so a scattered read fetches sixteen values for the price of one.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

PACK = 16

Singles = NDArray[np.float32]
Pack = Any  # It exists only inside kernels.


class _PackType(types.Type):  # type: ignore[misc]
    pass


_pack = _PackType("Pack")
_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), PACK), ir.IntType(32)
register_model(_PackType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def zero_packs(*shape: int) -> Singles:
    """An array with one more axis, along which lies exactly one cache line."""
    size = PACK * math.prod(shape)
    buffer = np.zeros(size + PACK, dtype=np.float32)
    skip = -buffer.ctypes.data % 64 // 4
    return buffer[skip : skip + size].reshape(*shape, PACK)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: _pack if a == b == _pack else None)
    lower_builtin(operation, _PackType, _PackType)(
        lambda _context, builder, _signature, values: getattr(builder, instruction)(
            *values, flags=["contract"]
        )
    )


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)
_define(operator.truediv, "fdiv")


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, place = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    packs = builder.bitcast(data, _VECTOR.as_pointer())
    return builder.gep(packs, [context.cast(builder, values[1], place, types.intp)])


def _load(_: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values), align=4)

    return _pack(array, place), generate


def _store(_: Any, array: Any, place: Any, pack: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values), align=4)

    return types.void(array, place, pack), generate


def _filled(_: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        single = builder.insert_element(_VECTOR(None), values[0], _INDEX(0))
        return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, PACK)(None))

    return _pack(types.float32), generate


def _chooser(comparison: str) -> Callable[[Pack, Pack], Pack]:
    def typer(_: Any, a: Any, b: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *values), *values)

        return _pack(a, b), generate

    chooser: Callable[[Pack, Pack], Pack] = intrinsic(typer)
    return chooser


def _differ(_: Any, a: Any, b: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("!=", *values), ir.IntType(PACK))
        return cgutils.is_not_null(builder, bits)

    return types.boolean(a, b), generate


load: Callable[[Singles, Any], Pack] = intrinsic(_load)
"""The pack of that number, counting through a C-ordered array."""
store: Callable[[Singles, Any, Pack], None] = intrinsic(_store)
filled: Callable[[Any], Pack] = intrinsic(_filled)
"""One number, sixteen times."""
larger, smaller = _chooser(">"), _chooser("<")
differ: Callable[[Pack, Pack], bool] = intrinsic(_differ)
"""Whether any two values in the same place differ."""
