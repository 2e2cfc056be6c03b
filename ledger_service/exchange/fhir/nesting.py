"""Measures how deeply JSON is nested, before a parser meets it.

ijson has no limit of its own, and its memory grows with the square of the depth.
"""

from itertools import accumulate

MAX_NESTING = 500
_OTHERS = bytes(set(range(256)).difference(b'"[]{}'))
_STEPS = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1)}


class Nesting:
    """Takes a text in pieces that may end anywhere."""

    def __init__(self) -> None:
        self._depth = 0
        self._unfinished = b""  # a string's opening quote, and an escape's backslash

    def is_too_deep(self, piece: bytes) -> bool:
        text = self._unfinished + piece
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        parts = text.translate(None, _OTHERS).replace(b'""', b"").split(b'"')
        self._unfinished = b'"' * (len(parts) % 2 == 0) + b"\\" * text.endswith(b"\\")
        brackets, before = b"".join(parts[::2]), self._depth
        opened = brackets.count(b"[") + brackets.count(b"{")
        self._depth += 2 * opened - len(brackets)
        return (
            before + opened > MAX_NESTING
            and max(accumulate(map(_STEPS.__getitem__, brackets), initial=before)) > MAX_NESTING
        )
