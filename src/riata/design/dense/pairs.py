"""Products of small whole numbers, added in pairs, which most processors do in one instruction."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

WIDTH = 16  # sums, of 32 bits each

_INDEX = ir.IntType(32)
_SUMS = ir.VectorType(_INDEX, WIDTH)
_BYTES, _SHORTS, _PRODUCTS = (ir.VectorType(ir.IntType(bits), 2 * WIDTH) for bits in (8, 16, 32))


class Sums(types.Type):  # type: ignore[misc]
    """`WIDTH` 32-bit sums, or as many pairs of 16-bit numbers, in one register."""


_sums = Sums("Sums")
register_model(Sums)(lambda manager, kind: models.PrimitiveModel(manager, kind, _SUMS))


def _pointer(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), kind.as_pointer())


def _nothing(_: Any) -> Any:
    return _sums(), lambda *_: _SUMS(None)


def _load(_: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = builder.load(_pointer(context, builder, signature, values, _BYTES), align=1)
        return builder.bitcast(builder.sext(pairs, _SHORTS), _SUMS)

    return _sums(array, types.intp), generate


def _store(_: Any, array: Any, place: Any, sums: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values, _SUMS), align=4)

    return types.void(array, types.intp, sums), generate


def _add_products(_: Any, sums: Any, pairs: Any, pair: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        single = builder.insert_element(_SUMS(None), values[2], _INDEX(0))
        spread = builder.shuffle_vector(single, single, _SUMS(None))
        wide = [
            builder.sext(builder.bitcast(own, _SHORTS), _PRODUCTS) for own in (values[1], spread)
        ]
        products = builder.mul(*wide)
        halves = [_SUMS(list(range(first, 2 * WIDTH, 2))) for first in (0, 1)]
        even, odd = (builder.shuffle_vector(products, products, half) for half in halves)
        return builder.add(values[0], builder.add(even, odd))

    return _sums(sums, pairs, types.int32), generate


no_sums: Callable[[], Sums] = intrinsic(_nothing)
load_pairs: Callable[[Any, Any], Sums] = intrinsic(_load)
"""`WIDTH` pairs of bytes, from `array.flat[place]` on."""
store_sums: Callable[[Any, int, Sums], None] = intrinsic(_store)
add_pair_products: Callable[[Sums, Sums, Any], Sums] = intrinsic(_add_products)
"""sums[j] + pairs[j] · pair, where `pair` is two 16-bit numbers read as one of 32 bits."""
