"""A small writer of ONNX graphs.

Graphs are built when a model loads. Importing the `onnx` package takes longer than the whole rest of a cold
start, so the few protobuf messages that are needed are written here, by the field numbers of onnx.proto.
"""

import struct
from collections.abc import Callable, Sequence
from itertools import count as counter
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

CONTRIB = "com.microsoft"

_IR_VERSION = 11
_OPSETS = {"": 23, CONTRIB: 1}
_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9}

_LARGE_BYTES, _ALIGNMENT = 1_024, 4_096  # a tensor in a file is mapped into memory, from a page's start

_Message = list[bytes | memoryview]  # in pieces, so that weights are copied once and not once per level
Attribute = int | float | str | tuple[int, ...] | _Message  # a message is a graph


def _varint(value: int) -> bytes:
    value &= 2**64 - 1
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    return bytes((*out, value))


def _message(*fields: tuple[int, int | float | str | _Message]) -> _Message:
    pieces: _Message = []
    for number, value in fields:
        if isinstance(value, int):
            pieces.append(_varint(number << 3) + _varint(value))
        elif isinstance(value, float):
            pieces.append(_varint(number << 3 | 5) + struct.pack("<f", value))
        else:
            content: _Message = [value.encode()] if isinstance(value, str) else value
            pieces += [_varint(number << 3 | 2) + _varint(sum(map(len, content))), *content]
    return pieces


def _attribute(name: str, value: Attribute) -> _Message:
    if isinstance(value, float):
        return _message((1, name), (20, 1), (2, value))
    if isinstance(value, tuple):
        return _message((1, name), (20, 7), *((8, item) for item in value))
    if isinstance(value, str):
        return _message((1, name), (20, 3), (4, value))
    if isinstance(value, list):
        return _message((1, name), (20, 5), (6, value))
    return _message((1, name), (20, 2), (3, value))


def _value_info(name: str, dtype: str, shape: Sequence[int | str]) -> _Message:
    dimensions = _message(*((1, _message((2 if isinstance(size, str) else 1, size))) for size in shape))
    tensor = _message((1, _ELEMENT_TYPES[dtype]), (2, dimensions))
    return _message((1, name), (2, _message((1, tensor))))


class Graph:
    """Values are referred to by the names that the methods return.

    With `file`, which must lie beside the saved graph, large constants go there at once. Protobuf ends at 2 GB.
    """

    def __init__(self, file: BinaryIO | None = None) -> None:
        self._file, self._numbers = file, counter()
        self._fields: list[tuple[int, _Message]] = []

    def input(self, name: str, dtype: str, shape: Sequence[int | str]) -> str:
        self._fields.append((11, _value_info(name, dtype, shape)))
        return name

    def output(self, value: str, shape: Sequence[int | str]) -> None:
        self._fields.append((12, _value_info(value, "float32", shape)))

    def constant(self, array: NDArray[Any] | np.generic) -> str:
        name = f"c{next(self._numbers)}"
        data: _Message = [memoryview(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)]
        dimensions = ((1, size) for size in array.shape)
        content = _message((9, data))
        if self._file and array.nbytes >= _LARGE_BYTES:
            offset = self._file.seek(-(-self._file.tell() // _ALIGNMENT) * _ALIGNMENT)
            place = {"location": Path(self._file.name).name, "offset": offset, "length": self._file.write(data[0])}
            content = _message(*((13, _message((1, key), (2, str(value)))) for key, value in place.items()), (14, 1))
        self._fields.append((5, _message(*dimensions, (2, _ELEMENT_TYPES[array.dtype.name]), (8, name)) + content))
        return name

    def ops(self, kind: str, count: int, *inputs: str, **attributes: Attribute) -> list[str]:
        """Add a node with `count` outputs. `kind` may start with a domain, as in `com.microsoft.Gelu`."""
        domain, _, operator = kind.rpartition(".")
        outputs = [f"n{next(self._numbers)}" for _ in range(count)]
        node = _message(
            *((1, name) for name in inputs),
            *((2, name) for name in outputs),
            (4, operator),
            *((5, _attribute(name, value)) for name, value in attributes.items()),
            (7, domain),
        )
        self._fields.append((1, node))
        return outputs

    def op(self, kind: str, *inputs: str, **attributes: Attribute) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def loop(self, count: str, first: str, step: Callable[[str, str], str]) -> str:
        """`step` adds the nodes that lead from a round's index and [1, token, channel] to the next round's tensor."""
        outer, self._fields = self._fields, []
        index, going, earlier = (f"n{next(self._numbers)}" for _ in range(3))
        self.input(index, "int64", ())
        self.input(going, "bool", ())
        self.input(earlier, "float32", (1, earlier, f"{earlier} channels"))
        self._fields.append((12, _value_info(self.op("Identity", going), "bool", ())))
        self.output(result := step(index, earlier), (1, result, f"{result} channels"))
        body, self._fields = _message((2, index), *self._fields), outer
        return self.op("Loop", count, "", first, body=body)

    def serialize(self) -> bytes:
        opsets = ((8, _message((1, domain), (2, version))) for domain, version in _OPSETS.items())
        return b"".join(_message((1, _IR_VERSION), *opsets, (7, _message((2, "secjev"), *self._fields))))
