"""Sixteen float32 values in one register, with arithmetic, for kernels.

A pack fills a cache line, so a scattered read fetches sixteen values for the price of one. That is
sixteen times too much if only one is in use. So a flat array holds only each pack's first value,
and the same kernels are compiled for it.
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

from riata.support.native import LINES_IN_REGISTERS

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


def packs_for(flat: bool, *shape: int) -> Singles:
    """As `zero_packs`; or if `flat`, with only one value along the further axis."""
    return np.zeros((*shape, 1), np.float32) if flat else zero_packs(*shape)


def is_flat(packs: Singles) -> bool:
    return bool(packs.shape[-1] == 1)


def loadable(packs: Singles) -> Singles:
    """As `load` and `store` take them, which tell flat packs by their having one axis."""
    return packs.reshape(-1) if is_flat(packs) else packs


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
    packs = data if array.ndim == 1 else builder.bitcast(data, _VECTOR.as_pointer())
    return builder.gep(packs, [context.cast(builder, values[1], place, types.intp)])


def _load(_: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = builder.load(_pointer(context, builder, signature, values), align=4)
        return builder.insert_element(_VECTOR(None), held, _INDEX(0)) if array.ndim == 1 else held

    return _pack(array, place), generate


def _store(_: Any, array: Any, place: Any, pack: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        held = builder.extract_element(values[2], _INDEX(0)) if array.ndim == 1 else values[2]
        builder.store(held, _pointer(context, builder, signature, values), align=4)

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


def _where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return _pack(a, b, then, otherwise), generate


def _differ(_: Any, a: Any, b: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("!=", *values), ir.IntType(PACK))
        return cgutils.is_not_null(builder, bits)

    return types.boolean(a, b), generate


load: Callable[[Singles, Any], Pack] = intrinsic(_load)
"""The pack of that number, counting through a C-ordered array. A flat one gives 0 for the rest."""
store: Callable[[Singles, Any, Pack], None] = intrinsic(_store)
filled: Callable[[Any], Pack] = intrinsic(_filled)
"""One number, sixteen times."""
larger, smaller = _chooser(">"), _chooser("<")
where_less: Callable[[Pack, Pack, Pack, Pack], Pack] = intrinsic(_where_less)
"""The third where the first is less than the second, and elsewhere the fourth."""
differ: Callable[[Pack, Pack], bool] = intrinsic(_differ)
"""Whether any two values in the same place differ."""

# A tile is this many packs, which stay in registers while several dense columns pass by.
TILE = LINES_IN_REGISTERS
Tile = tuple[Pack, ...]

_tile = types.UniTuple(_pack, TILE)


def _places(context: Any, builder: Any, array: Any, given: Any, kind: Any) -> list[Any]:
    """Pointers to `TILE` things of that kind, from the place given after the array."""
    value, first = given[:2]
    data = builder.bitcast(
        context.make_array(array)(context, builder, value).data, kind.as_pointer()
    )
    start = builder.gep(data, [first])
    return [builder.gep(start, [first.type(i)]) for i in range(TILE)]


def _spread(builder: Any, place: Any) -> Any:
    single = builder.insert_element(_VECTOR(None), builder.load(place), _INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, PACK)(None))


def _load_tile(_: Any, array: Any, first: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        places = _places(context, builder, array, given, _VECTOR)
        return context.make_tuple(builder, _tile, [builder.load(each, align=4) for each in places])

    return _tile(array, types.intp), generate


def _store_tile(_: Any, array: Any, first: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> None:
        places = _places(context, builder, array, given, _VECTOR)
        for place, pack in zip(places, cgutils.unpack_tuple(builder, given[2]), strict=True):
            builder.store(pack, place, align=4)

    return types.void(array, types.intp, tile), generate


def _multiply_tile(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        tiles = (cgutils.unpack_tuple(builder, each) for each in given)
        return context.make_tuple(builder, _tile, list(map(builder.fmul, *tiles)))

    return _tile(left, right), generate


def _dot_tile(_: Any, values: Any, first: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        places, total = _places(context, builder, values, given, ir.FloatType()), None
        for place, pack in zip(places, cgutils.unpack_tuple(builder, given[2]), strict=True):
            term = builder.fmul(_spread(builder, place), pack, flags=["contract"])
            total = term if total is None else builder.fadd(total, term, flags=["contract"])
        return total

    return _pack(values, types.intp, tile), generate


def _add_tile(_: Any, values: Any, first: Any, tile: Any, factor: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        places = _places(context, builder, values, given, ir.FloatType())
        terms = [builder.fmul(_spread(builder, at), given[3], flags=["contract"]) for at in places]
        pairs = zip(cgutils.unpack_tuple(builder, given[2]), terms, strict=True)
        sums = [builder.fadd(pack, term, flags=["contract"]) for pack, term in pairs]
        return context.make_tuple(builder, _tile, sums)

    return _tile(values, types.intp, tile, factor), generate


def _root(_: Any, pack: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{PACK}f32"), given
        )

    return _pack(pack), generate


load_tile: Callable[[Singles, int], Tile] = intrinsic(_load_tile)
"""The packs from that number on."""
store_tile: Callable[[Singles, int, Tile], None] = intrinsic(_store_tile)
multiply_tiles: Callable[[Tile, Tile], Tile] = intrinsic(_multiply_tile)
dot_tile: Callable[[Singles, int, Tile], Pack] = intrinsic(_dot_tile)
"""Σᵢ values[first + i] · tile[i]."""
add_to_tile: Callable[[Singles, int, Tile, Pack], Tile] = intrinsic(_add_tile)
"""tile[i] + values[first + i] · factor."""
root: Callable[[Pack], Pack] = intrinsic(_root)
