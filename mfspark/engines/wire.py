"""Messages as Arrow rows, in pieces small enough for the JVM to handle without strain.

Bodies are pickled, large arrays out of band. Checkpoints store these rows, so reading them builds
nothing but arrays and the plain classes of the maths.
"""

import functools
import io
import pickle
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.blocks.messages import Message

SCHEMA = pa.schema(
    {"key": pa.int32(), "topic": pa.string(), "label": pa.binary(), "data": pa.binary()}
)
PIECE_BYTES = 128 << 10  # 10,000 of them, Spark's default batch, stay below Arrow's 2 GiB
PIECES_IN_BATCH = 8
# to, sender, serial number, bytes in the message, buffer, bytes in the buffer, offset
_LABEL = struct.Struct("<iiiqiqq")
SENDER = "substring(label, 5, 4)"  # the same for all pieces of a message
_OURS = re.compile(r"mfspark\.(blocks\.\w+|training\.\w+|engines\.base|settings|tables)")
_ARRAYS = re.compile(
    r"numpy (dtype|ndarray)|numpy\._?core\.(numeric _frombuffer|multiarray (_reconstruct|scalar))"
    r"|pyarrow\.lib (_restore_array|type_for_alias|py_buffer)"
)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if _ARRAYS.fullmatch(f"{module} {name}"):
            return super().find_class(module, name)
        if _OURS.fullmatch(module) and name.isidentifier():
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"a message may not hold {module}.{name}")


def encode(messages: Iterable[Message], sender: int, partitions: int) -> Iterator[pa.RecordBatch]:
    keys = partition_keys(partitions)
    for serial, message in enumerate(messages):
        buffers = _buffers(message.body)
        total = sum(buffer.size for buffer in buffers)
        for number, buffer in enumerate(buffers):
            for first in range(0, buffer.size, PIECE_BYTES * PIECES_IN_BATCH):
                stop = min(first + PIECE_BYTES * PIECES_IN_BATCH, buffer.size)
                offsets = range(first, stop, PIECE_BYTES)
                head = message.to, sender, serial, total, number, buffer.size
                bounds = pa.py_buffer((np.array([*offsets, stop]) - first).astype(np.int32))
                data = [None, bounds, buffer.slice(first, stop - first)]
                columns = [
                    [keys[message.to % partitions]] * len(offsets),
                    [message.topic] * len(offsets),
                    [_LABEL.pack(*head, offset) for offset in offsets],
                    pa.Array.from_buffers(pa.binary(), len(offsets), data),
                ]
                yield pa.record_batch(columns, schema=SCHEMA)


def decode(batches: Iterable[pa.RecordBatch]) -> Iterator[Message]:
    """Each message as soon as it is whole; its pieces may come in any order."""
    buffers: dict[tuple, dict[int, NDArray]] = {}
    missing: dict[tuple, int] = {}
    for batch in batches:
        labels = zip(batch["topic"].to_pylist(), batch["label"].to_pylist(), strict=True)
        for (topic, label), piece in zip(labels, batch["data"], strict=True):
            to, sender, serial, total, number, size, offset = _LABEL.unpack(label)
            key, data = (topic, sender, serial), np.frombuffer(piece.as_buffer(), np.uint8)
            parts = buffers.setdefault(key, {})
            if number not in parts:
                parts[number] = np.empty(size, np.uint8)
            parts[number][offset : offset + len(data)] = data
            missing[key] = missing.get(key, total) - len(data)
            if not missing[key]:
                del buffers[key], missing[key]
                head, *arrays = (parts.pop(number).data for number in sorted(parts))
                yield Message(
                    to, topic, _Unpickler(io.BytesIO(head), buffers=arrays).load(), sender
                )
    if missing:
        raise LookupError(f"messages arrived in part: {list(missing)[:3]}")


def _buffers(body: object) -> list[pa.Buffer]:
    large: list[pickle.PickleBuffer] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < PIECE_BYTES:
            return True
        large.append(buffer)
        return False

    head = pickle.dumps(body, protocol=5, buffer_callback=in_band)
    return [pa.py_buffer(head), *(pa.py_buffer(buffer.raw()) for buffer in large)]


@functools.cache
def partition_keys(partitions: int) -> list[int]:
    """For each partition, an int that Spark's hash partitioning sends there.

    Block numbers themselves would collide and leave cores idle. Only speed depends on this.
    """
    candidates = np.arange(32 * partitions, dtype=np.uint32)
    landed = _murmur3(candidates).view(np.int32) % partitions
    keys = np.arange(partitions)
    keys[landed] = candidates
    return keys.tolist()


def _murmur3(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Spark's hash(): 32-bit MurmurHash3 of four bytes, with seed 42."""

    def rotated(bits: NDArray, by: int) -> NDArray:
        return bits << np.uint32(by) | bits >> np.uint32(32 - by)

    state = np.uint32(42) ^ rotated(values * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    state = (rotated(state, 13) * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        state = (state ^ state >> np.uint32(shift)) * np.uint32(factor)
    return state ^ state >> np.uint32(16)
