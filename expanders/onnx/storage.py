"""Models on disk. External data stays there: it is checked where it lies, and copied in small pieces."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from math import prod
from typing import BinaryIO, Callable, NamedTuple

import onnx
from google.protobuf.message import DecodeError, EncodeError
from onnx import ModelProto, TensorProto

from expanders.onnx import protos
from expanders.support import files
from expanders.support.errors import ExpanderError, InvalidDocument, LimitExceeded, brief
from expanders.support.side_files import SideFile, write_with_side_file

# Protobuf holds no more in one message.
MAX_MODEL_BYTES = 2**31
_PIECE_BYTES = 2**22
# A runtime maps a tensor that starts on a page, in place of reading it.
_PAGE_BYTES = 2**12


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
    """A model without its external data, every extent of which is known to be there."""

    def __init__(self, path: str) -> None:
        # In Hugging Face's cache, the model and its data are both links into one other folder.
        self.folders = os.path.realpath(os.path.dirname(path)), os.path.dirname(os.path.realpath(path))
        self.model = _parse(files.read(path, MAX_MODEL_BYTES))
        self.data_paths = sorted({self.extent(tensor).path for tensor in _external(self.model)})
        for data_path in self.data_paths:
            files.protect(data_path)

    def extent(self, tensor: TensorProto) -> Extent:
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

    def loaded(self, tensor: TensorProto) -> TensorProto:
        """The tensor with its data in it."""
        if tensor.data_location != TensorProto.EXTERNAL:
            return tensor
        extent = self.extent(tensor)
        if extent.length >= MAX_MODEL_BYTES:
            raise LimitExceeded(f"the weight {brief(tensor.name)} is past 2 GiB")
        data = b"".join(extent.pieces())
        return TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims, raw_data=data)

    def save(self, path: str, on_data_path: Callable[[str], None] = lambda path: None) -> None:
        """Writes the model and its external data, both or neither. `on_data_path` is called before either."""
        tensors = [(tensor, self.extent(tensor)) for tensor in _external(self.model)]
        offsets: dict[Extent, int] = {}

        def copy_data(file: BinaryIO) -> None:
            for extent in dict.fromkeys(extent for _, extent in tensors):
                file.write(bytes(-file.tell() % (_PAGE_BYTES if extent.length >= _PAGE_BYTES else 64)))
                offsets[extent] = file.tell()
                file.writelines(extent.pieces())

        def model_bytes(data_path: str) -> bytes:
            location = os.path.basename(data_path)
            for tensor, extent in tensors:
                del tensor.external_data[:]
                fields = {"location": location, "offset": offsets[extent], "length": extent.length}
                for key, value in fields.items():
                    tensor.external_data.add(key=key, value=str(value))
            data = serialized(self.model)
            on_data_path(data_path)
            return data

        write_with_side_file(path, SideFile("{}.data".format, _location_entry, copy_data), model_bytes)


def _location_entry(name: str) -> bytes:
    return bytes(onnx.StringStringEntryProto(key="location", value=name).SerializeToString())


def serialized(model: ModelProto) -> bytes:
    try:
        return bytes(model.SerializeToString(deterministic=True))
    except (EncodeError, ValueError):
        raise ExpanderError("the result is past 2 GiB; save the model with external data first") from None


def _parse(data: bytes) -> ModelProto:
    try:
        model: ModelProto = ModelProto.FromString(data)
    except DecodeError as error:
        if data.startswith(b"version https://git-lfs"):
            raise InvalidDocument("this is a Git LFS pointer, not the model; run `git lfs pull`") from None
        raise InvalidDocument(f"not an ONNX model, or one that is cut short or damaged: {error}") from None
    return model


def _external(model: ModelProto) -> list[TensorProto]:
    return [tensor for tensor in protos.all_tensors(model) if tensor.data_location == TensorProto.EXTERNAL]


def _stored_bytes(tensor: TensorProto) -> int:
    dtype = protos.dtype_name(tensor.data_type)
    bits = 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    # Types of 2, 4 and 6 bits are packed.
    packed = re.match(r"(?:u?int|float)([246])(?!\d)", dtype)
    return -(-int(prod(tensor.dims)) * (int(packed[1]) if packed else bits) // 8)
