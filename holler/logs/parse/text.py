"""Open a file as text, unpacking it if it is compressed."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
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
_GLANCE = 1 << 18  # bytes that stay in the cache
_HEAD_LINES, _MAX_LINE = 400, 1_000_000
_LONGEST_CELL = 10_000  # lines; a quote that is open for longer is a stray one


class Text:
    """A text within the size limits, of `size` bytes once unpacked and about `count` lines."""

    def __init__(self, open_bytes: Callable[[], Any], packing: str = "") -> None:
        self._open, self.size, self.count = open_bytes, 0, 0
        telling = bytearray()  # ASCII reads alike in all encodings
        with damage(f"{packing or 'text'} file"), open_bytes() as file:
            while block := file.read(_GLANCE):
                self.size, codes = self.size + len(block), np.frombuffer(block, np.uint8)
                self.count += int(np.count_nonzero(codes == 10) or np.count_nonzero(codes == 13))
                self.is_finished = block[-2:].rstrip(b"\0")[-1:] in b"\r\n"  # as a whole line is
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

    def open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._open(), self._encoding)

    def blocks(self, size: int, skip: int) -> Iterator[bytes]:
        """Yield the lines below the first `skip` in UTF-8, about `size` bytes at a time.

        A block ends with a line, and outside quotes.
        """
        with self.open() as text:
            list(islice(text, skip + 1))
            is_ready = self._encoding == "utf_8" and text.newlines in ("\n", "\r\n")
        with io.BufferedReader(self._open()) if is_ready else self.open() as file:
            encoded: Callable[[Any], bytes] = bytes if is_ready else str.encode
            list(islice(file, skip))
            while block := encoded(file.read(size) + _line(file)):
                more, is_quoted = [block], b'"' in block and block.count(b'"') % 2
                while is_quoted and len(more) < _LONGEST_CELL and (line := encoded(_line(file))):
                    more.append(line)
                    is_quoted ^= line.count(b'"') % 2
                yield b"".join(more)

    def lines(self) -> Iterator[str]:
        with self.open() as file:
            while line := _line(file):
                yield line.replace("\0", "").lstrip("\ufeff")

    @cached_property
    def head(self) -> list[str]:
        return list(islice(self.lines(), _HEAD_LINES))


def _line(file: IO[Any]) -> Any:
    if len(line := file.readline(_MAX_LINE)) == _MAX_LINE:
        raise ValueError(f"a line is past the limit of {_MAX_LINE:,} characters")
    return line
