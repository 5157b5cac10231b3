"""Vector operations that move numbers between lanes. The conventions are those of `simd`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastktd.runtime.simd import LANES, Vector, operation, pointer_to, shuffle

#: Patches are moved in runs of this many neighbouring entries.
RUN = 8
#: The lanes by which `rotated` turns. It is odd, so a lane visits every other before it is back.
TURN = 5

_I64 = ir.IntType(64)


def _join(builder: Any, parts: list[Any]) -> Any:
    """A power-of-two number of vectors, end to end."""
    while len(parts) > 1:
        both = list(range(2 * parts[0].type.count))
        parts = [shuffle(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _split(builder: Any, vector: Any, width: int) -> list[Any]:
    firsts = range(0, vector.type.count, width)
    return [shuffle(builder, vector, vector, list(range(i, i + width))) for i in firsts]


def _runs(context: Any, builder: Any, kinds: Any, values: Any, count: int, width: int) -> list[Any]:
    """Pointers to array.flat[shift + starts[first + i]], from (array, shift, starts, first)."""
    (array, shift, starts, first), pointers = values[:4], []
    for i in range(count):
        start = pointer_to(context, builder, kinds[2], starts, builder.add(first, _I64(i)))
        place = builder.add(shift, builder.load(start))
        pointers.append(pointer_to(context, builder, kinds[0], array, place, width))
    return pointers


@intrinsic(prefer_literal=True)
def load_runs(
    typing: Any, array: Any, shift: Any, starts: Any, first: Any, count: Any, width: Any
) -> Any:
    """`width` entries from each of `shift + starts[first : first + count]` on, as one vector."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    kinds = array, types.int64, starts, types.int64, count, width
    shape = count.literal_value, width.literal_value

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        runs = _runs(context, builder, kinds, values, *shape)
        return _join(builder, [builder.load(run, align=4) for run in runs])

    return operation(Vector(shape[0] * shape[1]), kinds, emit)


def _writing(adds: bool) -> Any:
    @intrinsic(prefer_literal=True)
    def write(
        typing: Any, array: Any, shift: Any, starts: Any, first: Any, vector: Any, width: Any
    ) -> Any:
        if not isinstance(width, types.IntegerLiteral):
            return None
        kinds = array, types.int64, starts, types.int64, vector, width

        def emit(context: Any, builder: Any, *values: Any) -> None:
            parts = _split(builder, values[4], width.literal_value)
            runs = _runs(context, builder, kinds, values, len(parts), width.literal_value)
            for part, run in zip(parts, runs, strict=True):
                total = builder.fadd(part, builder.load(run, align=4)) if adds else part
                builder.store(total, run, 4)

        return operation(types.none, kinds, emit)

    return write


#: `store_runs(array, shift, starts, first, vector, width)` undoes `load_runs`. `add_runs` adds
#: instead, one run after the other, so that runs may overlap.
store_runs, add_runs = _writing(False), _writing(True)


@intrinsic(prefer_literal=True)
def repeated(typing: Any, vector: Any, times: Any) -> Any:
    """`vector` end to end, a power-of-two number of `times`."""
    if not isinstance(times, types.IntegerLiteral):
        return None
    count = times.literal_value
    return operation(
        Vector(vector.width * count), (vector, times), lambda _, b, v, __: _join(b, [v] * count)
    )


@intrinsic
def rotated(typing: Any, vector: Any) -> Any:
    """Each LANES lanes of `vector`, rolled by TURN as `numpy.roll` does."""
    picks = [(lane - TURN) % LANES for lane in range(LANES)]

    def emit(context: Any, builder: Any, value: Any) -> Any:
        parts = _split(builder, value, LANES)
        return _join(builder, [shuffle(builder, part, part, picks) for part in parts])

    return operation(vector, (vector,), emit)


def _transpose_squares(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose each RUN × RUN square of RUN `rows`, by the shuffles that every CPU has."""
    width, rows = rows[0].type.count, list(rows)
    for apart, *patterns in (
        (2, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
        (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
        (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
    ):
        for i in (i for i in range(RUN) if not i & apart):
            pair = rows[i], rows[i + apart]
            for to, pattern in zip((i, i + apart), patterns, strict=True):
                picks = [
                    s + p % RUN + p // RUN * width for s in range(0, width, RUN) for p in pattern
                ]
                rows[to] = shuffle(builder, *pair, picks)
    return rows


@intrinsic
def across(typing: Any, vector: Any) -> Any:
    """Runs of RUN entries, transposed: all their first entries, then their second, and so on."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        runs = _split(builder, value, RUN)
        rows = [_join(builder, runs[i::RUN]) for i in range(RUN)]
        return _join(builder, _transpose_squares(builder, rows))

    return operation(vector, (vector,), emit)


@intrinsic
def along(typing: Any, vector: Any) -> Any:
    """Undoes `across`."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        rows = _transpose_squares(builder, _split(builder, value, vector.width // RUN))
        runs = zip(*(_split(builder, row, RUN) for row in rows), strict=True)
        return _join(builder, [run for square in runs for run in square])

    return operation(vector, (vector,), emit)


@intrinsic
def transpose_tile(
    typing: Any, source: Any, start: Any, stride: Any, target: Any, to: Any, to_stride: Any
) -> Any:
    """Copy a RUN × RUN tile, transposed, between flat positions with the given row strides."""

    def emit(context: Any, builder: Any, *values: Any) -> None:
        def rows(kind: Any, array: Any, first: Any, step: Any) -> list[Any]:
            places = (builder.add(first, builder.mul(step, _I64(i))) for i in range(RUN))
            return [pointer_to(context, builder, kind, array, place, RUN) for place in places]

        tile = [builder.load(row, align=4) for row in rows(source, *values[:3])]
        targets = rows(target, *values[3:])
        for vector, row in zip(_transpose_squares(builder, tile), targets, strict=True):
            builder.store(vector, row, 4)

    whole = types.int64
    return operation(types.none, (source, whole, whole, target, whole, whole), emit)


@intrinsic
def sort_square(typing: Any, array: Any, start: Any) -> Any:
    """Sort the LANES × LANES positive numbers from `start` on, down one column after another.

    This is Batcher's bitonic network, which has no branches. It compares the numbers' bits.
    """
    words = ir.VectorType(ir.IntType(32), LANES)

    def exchange(builder: Any, rows: list[Any], partner: int) -> list[Any]:
        """Of the entries numbered i and i ^ partner, the earlier gets the smaller."""
        sideways, down = divmod(partner, LANES)
        lanes, result = range(LANES), []
        for i, row in enumerate(rows):
            other = shuffle(builder, rows[i ^ down], row, [lane ^ sideways for lane in lanes])
            low, high = (
                builder.select(builder.icmp_signed(c, row, other), row, other) for c in "<>"
            )
            later = [(lane, i) > (lane ^ sideways, i ^ down) for lane in lanes]
            result.append(shuffle(builder, low, high, [n + LANES * later[n] for n in lanes]))
        return result

    def emit(context: Any, builder: Any, data: Any, first: Any) -> None:
        places = (builder.add(first, _I64(i * LANES)) for i in range(LANES))
        pointers = [pointer_to(context, builder, array, data, place, LANES) for place in places]
        rows = [builder.bitcast(builder.load(row, align=4), words) for row in pointers]
        for level in range(2 * LANES.bit_length() - 2):
            for partner in (2 ** (level + 1) - 1, *(2**n for n in reversed(range(level)))):
                rows = exchange(builder, rows, partner)
        for row, pointer in zip(rows, pointers, strict=True):
            builder.store(builder.bitcast(row, ir.VectorType(ir.FloatType(), LANES)), pointer, 4)

    return operation(types.none, (array, types.int64), emit)
