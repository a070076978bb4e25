"""Whole rows of a float32 matrix as values that stay in SIMD registers.

A `Row` is a fixed number of 16-lane vectors, each one cache line, which LLVM maps to the host's
AVX-512, AVX2 or NEON registers. Matrices are C-contiguous and a multiple of 16 wide.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from mfspark.kernels.jit import FAST_MATH

LANES = 16
_FEATURES = numba.core.registry.cpu_target.target_context.codegen().magic_tuple()[2]
# A tile of products must leave registers to spare.
TILE_ROWS = 16 if "+avx512f" in _FEATURES else 4

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(rows: int, width: int) -> NDArray[np.float32]:
    """A matrix whose rows start on cache lines; a vector across two lines loads at half speed."""
    raw = np.zeros(rows * width + LANES, np.float32)
    skip = -raw.ctypes.data % 64 // 4
    return raw[skip : skip + rows * width].reshape(rows, width)


class Row(types.Type):
    def __init__(self, vectors: int) -> None:
        self.vectors = vectors
        super().__init__(f"Row{vectors}")


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, ir.ArrayType(_VECTOR, row.vectors))


def _emitter(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt emit(builder, *arguments) to numba, with rows as lists and matrices as _Matrix."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        def unpack(kind: Any, value: Any) -> Any:
            if isinstance(kind, Row):
                return cgutils.unpack_tuple(builder, value, kind.vectors)
            if isinstance(kind, types.Array):
                return _Matrix(builder, context.make_array(kind)(context, builder, value))
            return value

        result = emit(builder, *map(unpack, signature.args, values))
        return cgutils.pack_array(builder, result) if isinstance(result, list) else result

    return generate


class _Matrix:
    def __init__(self, builder: Any, array: Any) -> None:
        self.builder, self.array = builder, array

    def scalars(self, row: Any, column: Any, count: int, step: int = 1) -> list[Any]:
        """Addresses of `count` elements, `step` apart."""
        builder = self.builder
        offset = builder.add(builder.mul(row, builder.extract_value(self.array.shape, 1)), column)
        start = builder.gep(self.array.data, [offset])
        return [builder.gep(start, [_INT(step * index)]) for index in range(count)]

    def vectors(self, row: Any, column: Any, count: int) -> list[Any]:
        addresses = self.scalars(row, column, count, LANES)
        return [self.builder.bitcast(address, _VECTOR.as_pointer()) for address in addresses]


def _times(builder: Any, scalar: Any, vector: Any) -> Any:
    blank = _VECTOR(ir.Undefined)
    first = builder.insert_element(blank, scalar, _INT(0))
    spread = builder.shuffle_vector(first, blank, ir.VectorType(_INT, LANES)([0] * LANES))
    return builder.fmul(spread, vector, flags=FAST_MATH)


def _plus(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right, flags=FAST_MATH)


@intrinsic(prefer_literal=True)
def zero(_: Any, vectors: Any) -> Any:
    count = vectors.literal_value
    return Row(count)(vectors), _emitter(lambda *_: [_VECTOR([0.0] * LANES)] * count)


@intrinsic(prefer_literal=True)
def load(_: Any, matrix: Any, row: Any, column: Any, vectors: Any) -> Any:
    count = vectors.literal_value

    def emit(builder: Any, source: _Matrix, row: Any, column: Any, _: Any) -> Any:
        return [builder.load(address, align=4) for address in source.vectors(row, column, count)]

    return Row(count)(matrix, types.int64, types.int64, vectors), _emitter(emit)


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(builder: Any, target: _Matrix, row: Any, column: Any, value: Any) -> None:
        for vector, address in zip(value, target.vectors(row, column, len(value)), strict=True):
            builder.store(vector, address, align=4)

    return types.void(matrix, types.int64, types.int64, value), _emitter(emit)


@intrinsic(prefer_literal=True)
def prefetch(_: Any, matrix: Any, row: Any, column: Any, vectors: Any) -> Any:
    count = vectors.literal_value

    def emit(builder: Any, source: _Matrix, row: Any, column: Any, _: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        signature = ir.FunctionType(ir.VoidType(), [pointer, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for address in source.vectors(row, column, count):
            builder.call(hint, [builder.bitcast(address, pointer), _INT(0), _INT(3), _INT(1)])

    return types.void(matrix, types.int64, types.int64, vectors), _emitter(emit)


@intrinsic
def scale(_: Any, scalar: Any, row: Any) -> Any:
    def emit(builder: Any, scalar: Any, row: Any) -> Any:
        return [_times(builder, scalar, vector) for vector in row]

    return row(types.float32, row), _emitter(emit)


@intrinsic
def axpy(_: Any, scalar: Any, row: Any, other: Any) -> Any:
    """scalar·row + other"""

    def emit(builder: Any, scalar: Any, row: Any, other: Any) -> Any:
        pairs = zip(row, other, strict=True)
        return [_plus(builder, _times(builder, scalar, left), right) for left, right in pairs]

    return row(types.float32, row, other), _emitter(emit)


def _products(builder: Any, row: Any, other: Any) -> list[Any]:
    return [builder.fmul(*pair, flags=FAST_MATH) for pair in zip(row, other, strict=True)]


@intrinsic
def multiply(_: Any, row: Any, other: Any) -> Any:
    return row(row, other), _emitter(_products)


@intrinsic
def divide(_: Any, row: Any, other: Any) -> Any:
    def emit(builder: Any, row: Any, other: Any) -> Any:
        return [builder.fdiv(*pair) for pair in zip(row, other, strict=True)]

    return row(row, other), _emitter(emit)


@intrinsic
def dot(_: Any, row: Any, other: Any) -> Any:
    def emit(builder: Any, row: Any, other: Any) -> Any:
        lanes = functools.reduce(functools.partial(_plus, builder), _products(builder, row, other))
        signature = ir.FunctionType(_FLOAT, [_FLOAT, _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        total = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(total, [_FLOAT(-0.0), lanes], fastmath=FAST_MATH)

    return types.float32(row, other), _emitter(emit)


@intrinsic
def add_outer(_: Any, tile: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """tile[h] += matrix[row, column + h]·vector, for each vector h of the tile."""

    def emit(builder: Any, tile: Any, source: _Matrix, row: Any, column: Any, vector: Any) -> Any:
        addresses = source.scalars(row, column, len(tile))
        return [
            _plus(builder, _times(builder, builder.load(address), vector[0]), total)
            for address, total in zip(addresses, tile, strict=True)
        ]

    return tile(tile, matrix, types.int64, types.int64, vector), _emitter(emit)


@intrinsic
def add_tile(_: Any, matrix: Any, row: Any, column: Any, tile: Any) -> Any:
    """matrix[row + h, column:column + 16] += tile[h], for each vector h of the tile."""

    def emit(builder: Any, target: _Matrix, row: Any, column: Any, tile: Any) -> None:
        for index, vector in enumerate(tile):
            (address,) = target.vectors(builder.add(row, row.type(index)), column, 1)
            builder.store(_plus(builder, builder.load(address, align=4), vector), address, align=4)

    return types.void(matrix, types.int64, types.int64, tile), _emitter(emit)


@intrinsic
def reaching(_: Any, tile: Any, bars: Any) -> Any:
    """A bit for each lane in which any vector of the tile is at or above `bars`."""

    def emit(builder: Any, tile: Any, bars: Any) -> Any:
        reached = (builder.fcmp_ordered(">=", vector, bars[0]) for vector in tile)
        bits = builder.bitcast(functools.reduce(builder.or_, reached), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(tile, bars), _emitter(emit)
