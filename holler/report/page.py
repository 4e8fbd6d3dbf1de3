"""What a report is made of, and how that becomes one page of HTML or lines in a terminal."""

import base64
import io
import itertools
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NUMERIC = re.compile(r"(?!.*[a-z] [a-z])[-−+<>≤≥~ ]*(\d|–|$)")  # with at most a word or a unit
_SHORT = 20  # a column of text no longer than this is never wrapped
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass
class TextTable:
    """Rows of formatted text under their column names. `printed` shows it in the terminal too."""

    rows: Sequence[Mapping[str, object]]
    caption: str = ""
    printed: bool = False

    def _grid(self) -> tuple[list[list[str]], list[bool]]:
        """The cells, header first, and which columns hold numbers."""
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        body = [[str(row.get(name, "")) for name in columns] for row in self.rows]
        numeric = [
            i > 0 and all(_NUMERIC.match(row[i]) for row in body) for i in range(len(columns))
        ]
        return [columns, *body], numeric

    def text(self) -> str:
        """Aligned columns under the caption."""
        grid, numeric = self._grid()
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        grid.insert(1, ["-" * width for width in widths])
        pads = [str.rjust if number else str.ljust for number in numeric]
        lines = [
            "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
            for row in grid
        ]
        return "\n".join(filter(None, [textwrap.fill(self.caption, 100), *map(str.rstrip, lines)]))

    def html(self) -> str:
        """A table that scrolls sideways where the screen is narrow."""
        grid, numeric = self._grid()
        short = [max(map(len, column)) <= _SHORT for column in zip(*grid[1:], strict=True)]
        kinds = [
            f' class="{"number" if number else "name" if name else "prose"}"'
            for number, name in zip(numeric, short, strict=False)
        ]
        rows = [
            "".join(f"<{tag}{k}>{escape(cell)}</{tag}>" for k, cell in zip(kinds, row, strict=True))
            for tag, row in zip(["th"] + ["td"] * len(self.rows), grid, strict=True)
        ]
        table = "<table>" + "\n".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
        above = _caption(self.caption)
        return f'<figure>{above}<div class="scroll" tabindex="0">{table}</div></figure>'


@dataclass
class Picture:
    """A Matplotlib figure, which is also saved on its own under `name`."""

    name: str
    figure: "Figure"
    caption: str = ""

    def render(self, kind: str) -> bytes:
        """The figure as "svg", "pdf" or "png", with no date to make equal figures differ."""
        if engine := self.figure.get_layout_engine():  # or each format would be drawn twice
            engine.execute(self.figure)
            self.figure.set_layout_engine(None)
        metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
        with io.BytesIO() as buffer:
            self.figure.savefig(buffer, format=kind, dpi=150, metadata=metadata)
            return buffer.getvalue()

    @cached_property
    def svg(self) -> bytes:
        """The form that the page embeds."""
        return self.render("svg")

    def html(self) -> str:
        """An image, so that nothing in it can act on the page."""
        return _image("image/svg+xml", self.svg, self.name, self.caption)


@dataclass
class Bitmap:
    """A picture that is already drawn: a "png", or a "gif" that plays by itself."""

    name: str
    kind: str
    data: bytes
    caption: str = ""

    def html(self) -> str:
        """An image, as it was stored."""
        return _image(f"image/{self.kind}", self.data, self.name, self.caption)


@dataclass
class Tiles:
    """A few headline figures, each under its label."""

    figures: Mapping[str, str]

    def html(self) -> str:
        """A row of tiles."""
        tiles = (
            f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in self.figures.items()
        )
        return f'<dl class="tiles">{"".join(tiles)}</dl>'


Block = str | TextTable | Picture | Bitmap | Tiles


@dataclass
class Section:
    """A heading and its blocks; a string is a paragraph of plain text."""

    title: str
    blocks: Sequence[Block]
    folded: bool = False

    def html(self, anchor: str) -> str:
        """The section, with each run of pictures in a grid."""
        parts = []
        for pictures, run in itertools.groupby(
            self.blocks, lambda b: isinstance(b, Picture | Bitmap)
        ):
            inner = "\n".join(
                f"<p>{escape(b)}</p>" if isinstance(b, str) else b.html() for b in run
            )
            parts.append(f'<div class="pictures">{inner}</div>' if pictures else inner)
        heading, body = f"<h2>{escape(self.title)}</h2>", "\n".join(parts)
        if self.folded:
            return f'<details id="{anchor}"><summary>{heading}</summary>\n{body}</details>'
        return f'<section id="{anchor}">{heading}\n{body}</section>'


def _caption(text: str) -> str:
    return f"<figcaption>{escape(text)}</figcaption>" if text else ""


def _image(media_type: str, data: bytes, name: str, caption: str) -> str:
    source = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
    return f'<figure><img alt="{escape(name)}" src="{source}">{_caption(caption)}</figure>'


def printed(sections: Sequence[Section]) -> str:
    """The tables that belong in the terminal."""
    blocks = [block for section in sections for block in section.blocks]
    return "\n\n".join(
        b.text() for b in blocks if isinstance(b, TextTable) and b.printed and b.rows
    )


def document(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    """One page that needs no other file, no script and no network."""
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    links = "".join(f'<a href="#s{i}">{escape(s.title)}</a>' for i, s in enumerate(sections))
    body = "\n".join(section.html(f"s{i}") for i, section in enumerate(sections))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>{style}</style>
</head>
<body>
<header><h1>{escape(title)}</h1><p>{escape(subtitle)}</p><nav>{links}</nav></header>
<main>
{body}
</main>
</body>
</html>
"""
