"""Models on disk. Weights stay there, inside the model's file or beside it, and are copied in pieces."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from math import inf, prod
from typing import BinaryIO, Callable, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError, EncodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper

from expanders.ir import dtypes
from expanders.ir.arrays import Array, Data, numpy_dtype
from expanders.onnx import protos
from expanders.support import files
from expanders.support.errors import ExpanderError, InvalidDocument, brief
from expanders.support.side_files import SideFile, write_with_side_file

# Protobuf holds no more in one message.
MAX_MODEL_BYTES = 2**31

_PIECE_BYTES = 2**22
# A runtime maps a tensor that starts on a page, in place of reading it.
_PAGE_BYTES = 2**12
# The key, in `external_data`, of the offset and length of a weight that was left in the model's own file.
_IN_FILE = "gkernel.in_file"
# The fields that lead from a model to the bytes of its weights.
_TO_WEIGHTS = (
    ModelProto.GRAPH_FIELD_NUMBER,
    GraphProto.INITIALIZER_FIELD_NUMBER,
    TensorProto.RAW_DATA_FIELD_NUMBER,
)
_LENGTH_DELIMITED = 2


class Extent(NamedTuple):
    """Where a tensor's external data lies."""

    path: str
    offset: int
    length: int

    def pieces(self) -> Iterator[bytes]:
        try:
            with open(self.path, "rb") as file:
                file.seek(self.offset)
                for start in range(0, self.length, _PIECE_BYTES):
                    wanted = min(_PIECE_BYTES, self.length - start)
                    piece = file.read(wanted)
                    if len(piece) < wanted:
                        raise InvalidDocument(f"{self.path} became shorter while it was read")
                    yield piece
        except OSError as error:
            raise files.FileError(self.path, "read", error) from None


class ModelFile:
    """A model without the bytes of its weights, every extent of which is known to be there."""

    def __init__(self, path: str) -> None:
        self.path = path
        # In Hugging Face's cache, the model and its data are both links into one other folder.
        self.folders = os.path.realpath(os.path.dirname(path)), os.path.dirname(os.path.realpath(path))
        self.model = _parse(path)
        self.data_paths = sorted({self._external_extent(tensor).path for tensor in _external(self.model)})
        for each in (path, *self.data_paths):
            files.protect(each)

    def extent(self, tensor: TensorProto) -> Extent | None:
        """None for a tensor that holds its own data."""
        if tensor.data_location == TensorProto.EXTERNAL:
            return self._external_extent(tensor)
        if not (tensor.external_data and tensor.external_data[-1].key == _IN_FILE):
            return None
        match = re.fullmatch(r"(\d{1,10}) (\d{1,10})", tensor.external_data[-1].value)
        return Extent(self.path, int(match[1]), int(match[2])) if match else None

    def _external_extent(self, tensor: TensorProto) -> Extent:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        subject = f"the data of {brief(tensor.name)}, in {brief(location)},"
        if not isinstance(location, str) or "\0" in location:
            raise InvalidDocument(f"{subject} has no valid file name")
        named, real = (os.path.join(folder, location) for folder in self.folders)
        path = os.path.realpath(named if os.path.lexists(named) else real)
        if os.path.isabs(location) or not any(
            path.startswith(os.path.join(each, "")) for each in self.folders
        ):
            raise InvalidDocument(f"{subject} lies outside the model's folder; copy it there")
        if not os.path.isfile(path):
            raise InvalidDocument(f"{subject} is missing: there is no such file beside the model")
        size = os.path.getsize(path)
        try:
            offset = int(fields.get("offset") or 0)
            length = int(fields.get("length") or _stored_bytes(tensor))
        except ValueError:
            raise InvalidDocument(f"{subject} has an offset or a length that is not a number") from None
        if offset < 0 or length < _stored_bytes(tensor):
            raise InvalidDocument(f"{subject} cannot be {length} bytes from offset {offset}")
        if offset + length > size:
            raise InvalidDocument(f"{subject} ends at byte {offset + length}, but the file has only {size}")
        return Extent(path, offset, length)


class Stored(Data):
    """A tensor of the model, with the graph that holds it and, if it is not an initializer, its node."""

    def __init__(
        self,
        tensor: TensorProto,
        file: ModelFile | None,
        name: str = "",
        home: object = None,
        node: NodeProto | None = None,
    ) -> None:
        if min(tensor.dims, default=0) < 0:
            raise InvalidDocument(f"the tensor {brief(name or tensor.name)} has a negative size")
        extent = file.extent(tensor) if file else None
        dtype = protos.dtype_name(tensor.data_type)
        super().__init__(tuple(tensor.dims), dtype, partial(_elements, tensor, extent))
        self.tensor, self.name, self.home, self.node = tensor, name, home, node
        if extent is None and tensor.data_location == TensorProto.EXTERNAL:
            self.cost = inf


def _elements(tensor: TensorProto, extent: Extent | None) -> Array:
    dtype = protos.dtype_name(tensor.data_type)
    try:
        if extent is None:
            return numpy_helper.to_array(tensor)
        buffer = bytearray()
        for piece in extent._replace(length=min(extent.length, _stored_bytes(tensor))).pieces():
            buffer += piece
        if dtype in dtypes.ALL:
            return np.frombuffer(buffer, numpy_dtype(dtype)).reshape(tensor.dims)
        return numpy_helper.to_array(
            TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=bytes(buffer))
        )
    except (TypeError, ValueError) as error:
        raise InvalidDocument(f"the data of {brief(tensor.name)} is damaged: {error}") from None


class Written(NamedTuple):
    """A model to be saved. Its weights are still where `file` has them, and `computed` has the new ones."""

    model: ModelProto
    computed: Mapping[str, Data]
    file: ModelFile | None = None

    def proto(self) -> ModelProto:
        """With every weight in it, but for those that the original had as external data."""
        model = ModelProto()
        model.CopyFrom(self.model)
        for tensor in model.graph.initializer:
            if pieces := self._inline_pieces(tensor):
                tensor.raw_data = b"".join(pieces())
                _forget_extent(tensor)
        return model

    @property
    def size(self) -> int:
        """The bytes that it takes, with its external data."""
        apart = [*_external(self.model), *filter(self._inline_pieces, self.model.graph.initializer)]
        return int(self.model.ByteSize()) + sum(map(_stored_bytes, apart))

    @property
    def needs_data_file(self) -> bool:
        return bool(_external(self.model)) or self._has_data_file or self.size >= MAX_MODEL_BYTES

    @property
    def _has_data_file(self) -> bool:
        return bool(self.file and self.file.data_paths and self.computed)

    def _inline_pieces(self, tensor: TensorProto) -> Callable[[], Iterable[bytes]] | None:
        if tensor.name in self.computed:
            return partial(_pieces_of, self.computed[tensor.name])
        is_external = tensor.data_location == TensorProto.EXTERNAL
        extent = self.file.extent(tensor) if self.file and not is_external else None
        return extent.pieces if extent else None

    def write(self, file: BinaryIO) -> None:
        """As one file. A message may repeat a field, so each weight can follow the rest of its graph."""
        rest = ModelProto()
        rest.CopyFrom(self.model)
        graph = GraphProto()
        graph.CopyFrom(rest.graph)
        rest.ClearField("graph")
        graph.ClearField("initializer")
        to_graph, to_initializer, to_data = _TO_WEIGHTS
        weights = []
        for tensor in self.model.graph.initializer:
            pieces, head = self._inline_pieces(tensor), TensorProto()
            head.CopyFrom(tensor)
            _forget_extent(head)
            extent = self.file.extent(tensor) if self.file and pieces else None
            length = (extent.length if extent else _stored_bytes(tensor)) if pieces else 0
            text = serialized(head) + (_field_head(to_data, length) if pieces else b"")
            weights.append((_field_head(to_initializer, len(text) + length) + text, length, pieces))
        nodes = serialized(graph)
        file.write(serialized(rest))
        file.write(_field_head(to_graph, len(nodes) + sum(len(text) + length for text, length, _ in weights)))
        file.write(nodes)
        for text, _, pieces in weights:
            file.write(text)
            file.writelines(pieces() if pieces else ())

    def save_with_data(self, path: str, on_data_path: Callable[[str], None] = lambda path: None) -> None:
        """Writes the model and its external data, both or neither. `on_data_path` is called before either."""
        file, graph = self.file, self.model.graph
        sources: list[tuple[TensorProto, object, Callable[[], Iterable[bytes]]]] = [
            (tensor, extent, extent.pieces)
            for tensor in _external(self.model)
            if file and (extent := file.extent(tensor))
        ]
        sources += [
            (each, each.name, pieces) for each in graph.initializer if (pieces := self._inline_pieces(each))
        ]
        placed: dict[object, tuple[int, int]] = {}

        def copy_data(data_file: BinaryIO) -> None:
            for tensor, source, pieces in sources:
                if source not in placed:
                    alignment = _PAGE_BYTES if _stored_bytes(tensor) >= _PAGE_BYTES else 64
                    data_file.write(bytes(-data_file.tell() % alignment))
                    offset = data_file.tell()
                    data_file.writelines(pieces())
                    placed[source] = offset, data_file.tell() - offset

        def model_bytes(data_path: str) -> bytes:
            for tensor, source, _ in sources:
                del tensor.external_data[:]
                tensor.data_location = TensorProto.EXTERNAL
                for key, value in zip(
                    ("location", "offset", "length"), (os.path.basename(data_path), *placed[source])
                ):
                    tensor.external_data.add(key=key, value=str(value))
            data = serialized(self.model)
            on_data_path(data_path)
            return data

        write_with_side_file(path, SideFile("{}.data".format, _location_entry, copy_data), model_bytes)


def _pieces_of(data: Data) -> Iterator[bytes]:
    elements = data.read()
    # A multiple of 8 rows at a time, so that no byte of a packed type is split.
    rows = elements.reshape(1, -1) if elements.ndim < 2 else elements
    step = 8 * max(_PIECE_BYTES // 8 // max(rows[0].nbytes, 1), 1)
    for start in range(0, len(rows), step):
        yield numpy_helper.from_array(rows[start : start + step]).raw_data


def _forget_extent(tensor: TensorProto) -> None:
    if tensor.external_data and tensor.external_data[-1].key == _IN_FILE:
        del tensor.external_data[-1]


def _location_entry(name: str) -> bytes:
    return bytes(onnx.StringStringEntryProto(key="location", value=name).SerializeToString())


def serialized(message: ModelProto | GraphProto | TensorProto) -> bytes:
    try:
        return bytes(message.SerializeToString(deterministic=True))
    except (EncodeError, ValueError):
        raise ExpanderError("the result is past 2 GiB; save the model with external data first") from None


def _parse(path: str) -> ModelProto:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            files.check_size(size, MAX_MODEL_BYTES)
            _refuse_other_formats(file.read(64))
            file.seek(0)
            model: ModelProto = ModelProto.FromString(_without_weights(file, size, _TO_WEIGHTS))
    except OSError as error:
        raise files.FileError(path, "read", error) from None
    except DecodeError as error:
        raise InvalidDocument(f"not an ONNX model, or one that is cut short or damaged: {error}") from None
    return model


def _refuse_other_formats(head: bytes) -> None:
    if head.startswith(b"version https://git-lfs"):
        raise InvalidDocument("this is a Git LFS pointer, not the model; run `git lfs pull`")
    if head[4:8] == b"ORTM":
        raise InvalidDocument(
            "this is a model in onnxruntime's .ort format; give the .onnx that it was made from"
        )
    if re.match(rb"(\xef\xbb\xbf)?\s*(<\s*ir_version|ir_version\s*:|{\s*\")", head):
        raise InvalidDocument(
            "this is text, such as a model in ONNX's text format; save it as a binary .onnx"
        )


def _without_weights(file: BinaryIO, end: int, fields: tuple[int, ...]) -> bytes:
    """The message from here to `end`, with an extent in the place of each long field that `fields` lead to.

    Protobuf would hold the whole file twice over to parse it.
    """
    pieces = []
    while (start := file.tell()) < end:
        number, kind = divmod(_read_varint(file), 8)
        value = _read_varint(file) if kind in (0, _LENGTH_DELIMITED) else 0
        length = {0: 0, 1: 8, _LENGTH_DELIMITED: value, 5: 4}.get(kind, end)
        offset = file.tell()
        if offset + length > end:
            raise DecodeError("a field runs past the end")
        if (number, kind) != (fields[0], _LENGTH_DELIMITED) or length < _PAGE_BYTES:
            file.seek(start)
            pieces.append(file.read(offset + length - start))
        elif fields[1:]:
            inner = _without_weights(file, offset + length, fields[1:])
            pieces += [_field_head(number, len(inner)), inner]
        else:
            entry = onnx.StringStringEntryProto(key=_IN_FILE, value=f"{offset} {length}")
            pieces.append(serialized(TensorProto(external_data=[entry])))
            file.seek(offset + length)
    return b"".join(pieces)


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        for byte in file.read(1):
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
    raise DecodeError("a number runs past the end")


def _field_head(number: int, length: int) -> bytes:
    head = bytearray([number * 8 + _LENGTH_DELIMITED])
    while length >= 0x80:
        length, low = divmod(length, 0x80)
        head.append(low | 0x80)
    return bytes([*head, length])


def _external(model: ModelProto) -> list[TensorProto]:
    return [tensor for tensor in protos.all_tensors(model) if tensor.data_location == TensorProto.EXTERNAL]


def _stored_bytes(tensor: TensorProto) -> int:
    dtype = protos.dtype_name(tensor.data_type)
    bits = 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    # Types of 2, 4 and 6 bits are packed.
    packed = re.match(r"(?:u?int|float)([246])(?!\d)", dtype)
    return -(-int(prod(tensor.dims)) * (int(packed[1]) if packed else bits) // 8)
