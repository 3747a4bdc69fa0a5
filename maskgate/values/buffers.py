"""Moving values between Arrow and the bytes that cryptography works on."""

import binascii
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from maskgate.crypto import PIECE

BytesFunction = Callable[[list[bytes]], list[bytes]]


def to_bytes(texts: pa.Array) -> list[bytes]:
    """The UTF-8 of each text. There must be no nulls."""
    encoded: list[bytes] = texts.cast(pa.binary()).to_pylist()
    return encoded


def from_ascii(texts: Sequence[bytes]) -> pa.Array:
    return pa.array(texts, pa.binary()).view(pa.string())


def map_bytes(texts: pa.Array, function: BytesFunction) -> pa.Array:
    """Texts through a function that gives ASCII."""
    return pa.concat_arrays([from_ascii(function(piece)) for piece in _pieces(texts)])


def hex_digests(texts: pa.Array, digest_each: BytesFunction) -> pa.Array:
    """Digests of one length, as lower-case hex."""
    data = b"".join([binascii.hexlify(b"".join(digest_each(piece))) for piece in _pieces(texts)])
    return equally_long(data, len(texts))


def equally_long(data: bytes, count: int) -> pa.Array:
    """So many ASCII texts, which lie end to end."""
    offsets = pa.arange(0, len(data) + 1, len(data) // count).cast(pa.int32())
    return pa.StringArray.from_buffers(count, offsets.buffers()[1], pa.py_buffer(data))


def _pieces(texts: pa.Array) -> Iterator[list[bytes]]:
    values = texts.cast(pa.binary())
    return (values[at : at + PIECE].to_pylist() for at in range(0, len(values), PIECE))


def may_hold(texts: pa.Array, part: bytes) -> bool:
    """False only if no text holds `part`. One search of the whole buffer, far faster than one for each text."""
    data = texts.buffers()[2]
    return data is not None and part in data.to_pybytes()
