"""Eight packs that stay in registers while the values of several dense columns pass by."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from riata.solvers.quadratic.packs import _INDEX, _VECTOR, PACK, Pack, Singles, _pack

TILE = 8
Tile = tuple[Pack, ...]

_tile = types.UniTuple(_pack, TILE)


def _places(context: Any, builder: Any, array: Any, given: Any, kind: Any) -> list[Any]:
    """Pointers to eight things of that kind, from the place given after the array."""
    value, first = given[:2]
    data = builder.bitcast(
        context.make_array(array)(context, builder, value).data, kind.as_pointer()
    )
    start = builder.gep(data, [first])
    return [builder.gep(start, [first.type(i)]) for i in range(TILE)]


def _spread(builder: Any, place: Any) -> Any:
    single = builder.insert_element(_VECTOR(None), builder.load(place), _INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, PACK)(None))


def _load(_: Any, array: Any, first: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        places = _places(context, builder, array, given, _VECTOR)
        return context.make_tuple(builder, _tile, [builder.load(each, align=4) for each in places])

    return _tile(array, types.intp), generate


def _store(_: Any, array: Any, first: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> None:
        places = _places(context, builder, array, given, _VECTOR)
        for place, pack in zip(places, cgutils.unpack_tuple(builder, given[2]), strict=True):
            builder.store(pack, place, align=4)

    return types.void(array, types.intp, tile), generate


def _multiply(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        tiles = (cgutils.unpack_tuple(builder, each) for each in given)
        return context.make_tuple(builder, _tile, list(map(builder.fmul, *tiles)))

    return _tile(left, right), generate


def _dot(_: Any, values: Any, first: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        places, total = _places(context, builder, values, given, ir.FloatType()), None
        for place, pack in zip(places, cgutils.unpack_tuple(builder, given[2]), strict=True):
            term = builder.fmul(_spread(builder, place), pack, flags=["contract"])
            total = term if total is None else builder.fadd(total, term, flags=["contract"])
        return total

    return _pack(values, types.intp, tile), generate


def _add(_: Any, values: Any, first: Any, tile: Any, factor: Any) -> Any:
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


load_tile: Callable[[Singles, int], Tile] = intrinsic(_load)
"""The packs from that number on."""
store_tile: Callable[[Singles, int, Tile], None] = intrinsic(_store)
multiply_tiles: Callable[[Tile, Tile], Tile] = intrinsic(_multiply)
dot_tile: Callable[[Singles, int, Tile], Pack] = intrinsic(_dot)
"""Σᵢ values[first + i] · tile[i]."""
add_to_tile: Callable[[Singles, int, Tile, Pack], Tile] = intrinsic(_add)
"""tile[i] + values[first + i] · factor."""
root: Callable[[Pack], Pack] = intrinsic(_root)
