"""Machine-level operations that kernels may call: BLAS, fused multiply-add, vector lanes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic, models, register_model

# Option letters of BLAS and LAPACK. Fortran sees our row-major arrays transposed.
LOWER, UPPER, PLAIN, TRANSPOSED = (np.uint8(ord(letter)) for letter in "LUNT")

# Eight float64 values fill a cache line, so a scattered read fetches eight for the price of one.
LANES = 8


def _fortran(library: str, name: str) -> Callable[[tuple[object, ...]], None]:
    """SciPy's routine `name`, called with one tuple. Linked by name, so that callers cache."""
    symbol = f"riata_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.{library}", name))

    def pointer(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Integer) and kind.bitwidth > 8:
            value = context.cast(builder, value, kind, types.int32)
        return cgutils.alloca_once_value(builder, value)

    def typer(_: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
            pointers = [
                builder.bitcast(pointer(context, builder, kind, value), cgutils.voidptr_t)
                for kind, value in zip(
                    arguments, cgutils.unpack_tuple(builder, values[0]), strict=True
                )
            ]
            prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            builder.call(
                cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers
            )

        return types.void(arguments), generate

    routine: Callable[[tuple[object, ...]], None] = intrinsic(typer)
    return routine


dgemm = _fortran("cython_blas", "dgemm")
dsyrk = _fortran("cython_blas", "dsyrk")
dtrsv = _fortran("cython_blas", "dtrsv")
dpotrf = _fortran("cython_lapack", "dpotrf")


def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda _context, builder, _signature, values: builder.fma(*values)


fma: Callable[[float, float, float], float] = intrinsic(_fma)
"""a·b + c with a single rounding."""


# LLVM unrolls a loop of eight before it would vectorize it, so the vector is spelt out.
class Lanes(types.Type):  # type: ignore[misc]
    """`LANES` float64 values in one register."""


_lanes = Lanes("Lanes")
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


def _load(_: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, values), align=8)

    return _lanes(array, row), generate


def _store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row_pointer(context, builder, signature, values), align=8)

    return types.void(array, row, vector), generate


def _add_multiple(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        index = ir.IntType(32)
        single = builder.insert_element(_VECTOR(None), values[1], index(0))
        spread = builder.shuffle_vector(single, single, ir.VectorType(index, LANES)(None))
        product = builder.fmul(spread, values[2], flags=["contract"])
        return builder.fadd(values[0], product, flags=["contract"])

    return _lanes(total, types.float64, vector), generate


load_lanes: Callable[[Any, Any], Lanes] = intrinsic(_load)
"""One row of a C-ordered array with `LANES` columns."""
store_lanes: Callable[[Any, Any, Lanes], None] = intrinsic(_store)
add_multiple: Callable[[Lanes, float, Lanes], Lanes] = intrinsic(_add_multiple)
"""total + factor · vector."""
