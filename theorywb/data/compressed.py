"""Decompression that does not pass over damage.

A bzip2 or xz file may hold several streams in a row, as one from a parallel compressor does. Python's `bz2.open` and
`lzma.open` take a damaged later stream for trailing garbage and end the file there, which would lose rows in silence.
"""

from __future__ import annotations

import bz2
import io
import lzma
from collections.abc import Callable
from typing import IO, Any

from xopen import xopen

_CHUNK = 65_536  # bytes


def decompressed(raw: IO[bytes]) -> IO[bytes]:
    """The decompressed bytes of a file, or the file itself if it is not compressed."""
    stream = xopen(raw, "rb", threads=0)
    if isinstance(stream, bz2.BZ2File):
        return io.BufferedReader(_EveryStream(raw, bz2.BZ2Decompressor))
    if isinstance(stream, lzma.LZMAFile):
        return io.BufferedReader(_EveryStream(raw, lzma.LZMADecompressor))
    return stream


class _EveryStream(io.RawIOBase):
    """The content of all the compressed streams in a file. Only zeros, which are padding, may lie between them."""

    def __init__(self, raw: IO[bytes], start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]) -> None:
        self._raw = raw
        self._start = start
        self._decompressor = start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            packed = b""
            if self._decompressor.eof:
                packed = self._after_padding()
                if not packed:
                    return 0
                self._decompressor = self._start()
            elif self._decompressor.needs_input:
                packed = self._raw.read(_CHUNK)
                if not packed:
                    raise EOFError("it ends in the middle of the compressed data")
            content = self._decompressor.decompress(packed, len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _after_padding(self) -> bytes:
        """The first bytes of the next stream, or none at the end of the file."""
        packed = self._decompressor.unused_data.lstrip(b"\0")
        while not packed:
            chunk = self._raw.read(_CHUNK)
            if not chunk:
                break
            packed = chunk.lstrip(b"\0")
        return packed
