"""Open a file as text, unpacking it if it is compressed."""

import bz2
import gzip
import io
import lzma
import re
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
_BLOCK = 1 << 17  # bytes, which stay in the cache
_HEAD_LINES, _MAX_LINE = 400, 1_000_000


class Text:
    """A text within the size limits, which can be read again and again.

    Attributes
    ----------
    size, count : its bytes once unpacked, and its lines
    is_json : whether it starts as JSON does
    """

    def __init__(self, open_bytes: Callable[[], IO[bytes]], packing: str = "") -> None:
        self.open, self.packing = open_bytes, packing
        self.size = self.count = 0
        # ASCII reads alike in all encodings. With no sample to judge for style, the first wins.
        telling = bytearray()
        for block in self._measured():
            telling += b"" if block.isascii() else block
            check_size(objects=len(telling) if packing else 0)
        match = charset_normalizer.from_bytes(
            telling, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        ).best()
        if match is None:
            raise ValueError("the file is not text in UTF-8, UTF-16 with a BOM, or Windows-1252")
        self.encoding = match.encoding
        with self.reader() as file:
            self.is_json = bool(re.match(r'[\ufeff\s[]*{\s*"', file.read(200)))

    def reader(self) -> IO[str]:
        return io.TextIOWrapper(self.open(), self.encoding)

    def lines(self) -> Iterator[str]:
        with self.reader() as file:
            for at, line in enumerate(iter(partial(file.readline, _MAX_LINE), "")):
                if len(line) == _MAX_LINE:
                    raise ValueError(f"a line is past the limit of {_MAX_LINE:,} characters")
                if at > self.count:  # line ends of two kinds, or a logger that is still writing
                    check_size(at // 2)
                yield line.replace("\0", "").lstrip("\ufeff")

    @cached_property
    def head(self) -> list[str]:
        return list(islice(self.lines(), _HEAD_LINES))

    def _measured(self) -> Iterator[bytes]:
        reading, ending = partial(damage, f"{self.packing or 'text'} file"), b"\n"
        with reading():
            file = self.open()
        with file:
            while True:
                with reading():
                    block = file.read(_BLOCK)
                if not block:
                    break
                self.size, codes = self.size + len(block), np.frombuffer(block, np.uint8)
                self.count += int(np.count_nonzero(codes == 10) or np.count_nonzero(codes == 13))
                unbroken = self.size - self.count * _MAX_LINE  # as only JSON can be
                check_size(self.count - _HEAD_LINES, size=self.size, objects=unbroken)
                ending = block[-1:]
                yield block
        self.count += ending not in b"\r\n"
