"""Messages as msgpack maps, with arrays as both LoongForge and openpi write them. Nothing is ever unpickled."""

import math
import re
from typing import Any

import msgpack
import numpy as np

MOST_BYTES = 16 * 2**20  # in a message; three float32 images of 640 x 640 just fit
_MOST_ITEMS = 100_000  # in one list or map
_NUMERIC = re.compile(r"[<>|=]?[biuf][1248]|bool|u?int(8|16|32|64)|float(16|32|64)")


class WireError(Exception):
    """A message is not what the protocol asks for. The text is safe to send to its author."""


def pack(message: object) -> bytes:
    return msgpack.packb(message, default=_encode)


def unpack(frame: bytes | str) -> dict[Any, Any]:
    if isinstance(frame, str):
        raise WireError("expected a binary frame, not text")
    try:
        message = msgpack.unpackb(frame, object_hook=_decode, max_array_len=_MOST_ITEMS, max_map_len=_MOST_ITEMS)
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise WireError(f"not a whole msgpack message ({str(error)[:80] or type(error).__name__})") from error
    if not isinstance(message, dict):
        raise WireError(f"expected a map, not {type(message).__name__}")
    return message


def _encode(value: object) -> object:
    if isinstance(value, np.ndarray) and _NUMERIC.fullmatch(value.dtype.str):
        return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}
    if isinstance(value, np.number | np.bool_) and _NUMERIC.fullmatch(value.dtype.str):
        return value.item()  # the one form of a scalar that both projects read
    raise WireError(f"cannot send {getattr(value, 'dtype', type(value).__name__)}; only numeric arrays travel")


def _decode(fields: dict[Any, Any]) -> object:
    if b"nd" in fields:
        raise WireError("an array is in the encoding of the msgpack-numpy package, which neither protocol uses")
    if b"__npgeneric__" in fields and isinstance(fields.get(b"data"), int | float):
        return fields[b"data"]
    if b"__ndarray__" not in fields:
        return fields
    dtype, shape, data = fields.get(b"dtype"), fields.get(b"shape"), fields.get(b"data")
    if not isinstance(dtype, str) or not _NUMERIC.fullmatch(dtype):
        raise WireError(f"an array has the type {str(dtype)[:20]!r}; only numeric arrays are accepted")
    if not isinstance(shape, list) or len(shape) > 8 or not all(type(size) is int and size >= 0 for size in shape):
        raise WireError("an array has no valid shape")
    if not isinstance(data, bytes) or len(data) != math.prod(shape) * np.dtype(dtype).itemsize:
        raise WireError(f"an array's data do not fill its shape {tuple(shape)}")
    return np.frombuffer(data, dtype).reshape(shape)
