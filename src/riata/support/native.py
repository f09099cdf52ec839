"""Machine-level operations that kernels may call: BLAS, unchecked views, vector lanes."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import get_cython_function_address, intrinsic, models, register_model
from numpy.typing import NDArray

Given = TypeVar("Given")

# Option letters of BLAS and LAPACK. Fortran sees our row-major arrays transposed.
LOWER, UPPER, PLAIN, TRANSPOSED, LEFT, RIGHT = (np.uint8(ord(letter)) for letter in "LUNTLR")

# Eight float64 values fill a cache line, so a scattered read fetches eight for the price of one.
LANES = 8

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Cache lines of sums that a loop can keep in registers, with room for its operands. AVX-512 has 32
# lines of registers; AVX2 and Arm have 8, and there a block of eight runs at half the speed.
LINES_IN_REGISTERS = 8 if "+avx512f" in _FEATURES else 4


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
dgemv = _fortran("cython_blas", "dgemv")
dsyrk = _fortran("cython_blas", "dsyrk")
dtrmm = _fortran("cython_blas", "dtrmm")
dtrsm = _fortran("cython_blas", "dtrsm")
dtrsv = _fortran("cython_blas", "dtrsv")
dpotrf = _fortran("cython_lapack", "dpotrf")
dpotri = _fortran("cython_lapack", "dpotri")
dtrtri = _fortran("cython_lapack", "dtrtri")
ssyrk = _fortran("cython_blas", "ssyrk")
strsm = _fortran("cython_blas", "strsm")
spotrf = _fortran("cython_lapack", "spotrf")


def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda _context, builder, _signature, values: builder.fma(*values)


fma: Callable[[float, float, float], float] = intrinsic(_fma)
"""a·b + c with a single rounding."""


def _line(_: Any, array: Any, row: Any, start: Any) -> Any:
    line = types.Array(array.dtype, 1, "C", readonly=not array.mutable)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        data = cgutils.get_item_pointer(
            context, builder, array, whole, [values[1], values[2].type(0)]
        )
        length = builder.sub(builder.extract_value(whole.shape, 1), values[2])
        part = context.make_array(line)(context, builder)
        size = context.get_constant(types.intp, array.dtype.bitwidth // 8)
        data = builder.gep(data, [values[2]])
        context.populate_array(
            part, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None
        )
        return part._getvalue()

    return line(array, types.intp, types.intp), generate


line_of: Callable[[NDArray[Any], Any, Any], NDArray[Any]] = intrinsic(_line)
"""`array[row, start:]`, which the caller knows to be contiguous. Unlike a slice it costs no
reference count, and loops over it vectorize even if the array is a strided view."""


def _borrowed(_: Any, given: Any) -> Any:
    def uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            pairs = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
            return context.make_tuple(
                builder, kind, [uncounted(context, builder, *p) for p in pairs]
            )
        if not isinstance(kind, types.Array):
            return value
        view = context.make_array(kind)(context, builder, value)
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return given(given), lambda context, builder, _, values: uncounted(
        context, builder, given, values[0]
    )


borrowed: Callable[[Given], Given] = intrinsic(_borrowed)
"""An array, or a tuple of them, that costs no reference count to slice or to pass on.

It must be an argument of the calling kernel, so that the caller keeps it alive.
"""


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, flag(0), flag(3), flag(1)])  # to read; keep close; data

    return types.void(array, types.intp), generate


prefetch: Callable[[NDArray[Any], int | np.uintp], None] = intrinsic(_prefetch)
"""Start to bring `array.flat[index]` into the cache, without waiting for it."""


# LLVM unrolls a loop of eight before it would vectorize it, so the vector is spelt out.
class Lanes(types.Type):  # type: ignore[misc]
    """`LANES` float64 values in one register."""


_lanes = Lanes("Lanes")
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _lanes_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, place = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    address = builder.gep(data, [context.cast(builder, values[1], place, types.intp)])
    stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
    return builder.bitcast(address, stored.as_pointer())


def _load(_: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_lanes_pointer(context, builder, signature, values), align=1)
        if isinstance(array.dtype, types.Float):
            return builder.fpext(vector, _VECTOR)
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(vector, _VECTOR)

    return _lanes(array, place), generate


def _store(_: Any, array: Any, place: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _lanes_pointer(context, builder, signature, values), align=8)

    return types.void(array, place, vector), generate


def _transpose(_: Any, vectors: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, values[0])
        places = ir.VectorType(ir.IntType(32), LANES)
        for bit in (1, 2, 4):  # Swap one bit of the row's number with that of the lane's.
            low = places([j if not j & bit else LANES + j - bit for j in range(LANES)])
            high = places([j + bit if not j & bit else LANES + j for j in range(LANES)])
            rows = [
                builder.shuffle_vector(rows[i & ~bit], rows[i | bit], high if i & bit else low)
                for i in range(LANES)
            ]
        return context.make_tuple(builder, vectors, rows)

    return vectors(vectors), generate


def _add_multiple(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        index = ir.IntType(32)
        single = builder.insert_element(_VECTOR(None), values[1], index(0))
        spread = builder.shuffle_vector(single, single, ir.VectorType(index, LANES)(None))
        product = builder.fmul(spread, values[2], flags=["contract"])
        return builder.fadd(values[0], product, flags=["contract"])

    return _lanes(total, types.float64, vector), generate


def _divide(_: Any, left: Any, right: Any) -> Any:
    return _lanes(left, right), lambda _context, builder, _signature, values: builder.fdiv(*values)


load_lanes: Callable[[Any, Any], Lanes] = intrinsic(_load)
"""The values from `array.flat[place]` on, of a C-ordered array of any dtype."""
store_lanes: Callable[[Any, Any, Lanes], None] = intrinsic(_store)
transpose_lanes: Callable[[tuple[Lanes, ...]], tuple[Lanes, ...]] = intrinsic(_transpose)
add_multiple: Callable[[Lanes, float, Lanes], Lanes] = intrinsic(_add_multiple)
"""total + factor · vector."""
divide_lanes: Callable[[Lanes, Lanes], Lanes] = intrinsic(_divide)
