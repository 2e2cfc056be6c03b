"""MessagePack arrays: the one encoding of every structure that is hashed, signed or archived."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec
from typing_extensions import TypeForm

from ledger_core.errors import BadInputError

T = TypeVar("T")

Bytes16 = Annotated[bytes, msgspec.Meta(min_length=16, max_length=16)]
Bytes32 = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class Packed(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True, gc=False):
    """Encoded as the array of its fields, in order. Reordering them changes a stored format."""


class Document(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Encoded with its field names, for files that people read or write."""


pack = msgspec.msgpack.Encoder().encode


_decoder: Callable[[Any], msgspec.msgpack.Decoder[Any]] = cache(msgspec.msgpack.Decoder)


def unpack(data: bytes, shape: TypeForm[T]) -> T:
    unpacked: T = _decoder(shape).decode(data)
    return unpacked


def to_json(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def from_json(data: bytes, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInputError(f"{what}: {error}") from None


def split(data: bytes, width: int) -> list[bytes]:
    return [data[start : start + width] for start in range(0, len(data), width)]
