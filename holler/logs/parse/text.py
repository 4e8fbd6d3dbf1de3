"""Open a file as text, unpacking it if it is compressed."""

import bz2
import codecs
import gzip
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from typing import IO, Any

import charset_normalizer
import numpy as np
import pyarrow as pa

from holler.logs.parse.libraries import damage
from holler.logs.table import check_size

COMPRESSIONS: dict[bytes, tuple[str, Callable[..., Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh\d1AY": ("bzip2", bz2.open),
    rb"\xfd7zXZ": ("xz", lzma.open),
    rb"\x28\xb5\x2f\xfd": ("Zstandard", partial(pa.input_stream, compression="zstd")),
}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_GLANCE = 1 << 17  # bytes that stay in the cache
_HEAD_LINES, _MAX_LINE = 400, 1_000_000


class Text:
    """A text within the size limits, of `size` bytes once unpacked and about `count` lines."""

    def __init__(self, open_bytes: Callable[[], IO[bytes]], packing: str = "") -> None:
        self._open, self.size, self.count = open_bytes, 0, 0
        telling = bytearray()  # ASCII reads alike in all encodings
        with damage(f"{packing or 'text'} file"), open_bytes() as file:
            while block := file.read(_GLANCE):
                self.size, codes = self.size + len(block), np.frombuffer(block, np.uint8)
                self.count += int(np.count_nonzero(codes == 10) or np.count_nonzero(codes == 13))
                telling += b"" if codes.max() < 128 else block
                unbroken = self.size - self.count * _MAX_LINE  # as only JSON can be
                held = max(unbroken, len(telling) if packing else 0)
                check_size(self.count - _HEAD_LINES, size=self.size, objects=held)
        # With no sample to judge for style, the first encoding that fits wins.
        match = charset_normalizer.from_bytes(
            telling, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        ).best()
        if match is None:
            raise ValueError("the file is not text in UTF-8, UTF-16 with a BOM, or Windows-1252")
        self._encoding = match.encoding

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Give the text as UTF-8, which is what PyArrow reads."""
        with self._open() as file:
            is_ready = self._encoding == "utf_8"
            yield file if is_ready else codecs.EncodedFile(file, "utf_8", self._encoding)

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield whole lines, about `size` bytes at a time."""
        with self.open() as file:
            block = file.read(size)
            while more := file.read(size):
                if not (cut := more.find(b"\n") + 1 or more.find(b"\r", 0, -1) + 1):
                    block = b"".join((block, more))
                    if len(block) > size + _MAX_LINE:
                        raise ValueError(f"a line is past the limit of {_MAX_LINE:,} characters")
                    continue
                yield b"".join((block, more[:cut]))
                block = memoryview(more)[cut:]
            yield bytes(block)

    def lines(self) -> Iterator[str]:
        for block in self.blocks(_GLANCE // 4):
            yield from lines_of(block)

    @cached_property
    def head(self) -> list[str]:
        return list(islice(self.lines(), _HEAD_LINES))


def plain_ends(block: bytes) -> bytes:
    """End each line as Unix does."""
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def lines_of(block: bytes) -> list[str]:
    lines = plain_ends(block).replace(b"\0", b"").splitlines(keepends=True)
    return [line.decode().lstrip("\ufeff") for line in lines]
