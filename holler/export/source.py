"""Writing a C file and its header from the package's own headers, one struct and a few functions.

The fixed code is copied as it is, but that ``hl_`` becomes the file's name, so that several
exports can be linked into one program.
"""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from holler import __version__
from holler.data.archive import StrPath, atomic

_SPLIT = "/* ---- An exported header needs only what is above. ---- */\n"
_PRIVATE = "/* ---- The rest is private. It is here so that the state has a size. ---- */\n"
_DEFAULTS = re.compile(r'(?ms)^#ifndef HL_\w+(?<!_H)\n.*?^#endif\n|^#include "[^\n]*\n')
_GUARD = re.compile(r"(?m)^#(ifndef|define) HL_\w+_H\n|^#endif\n\Z")
_STANDARD = {"float", "limits", "math", "stdbool", "stddef", "stdint", "stdio", "stdlib", "string"}


def objection(source: Path) -> str | None:
    """Why an export cannot have this name, if it cannot."""
    if source.suffix != ".c" or not re.fullmatch(r"[A-Za-z][\w -]*", source.stem, re.ASCII):
        return f"name the file with ASCII letters and digits and .c, not {source.name!r}"
    if source.stem.lower() in _STANDARD:
        return f"{source.stem}.h would hide C's own header of that name: choose another"
    return None


def write_c(
    path: StrPath,
    *,
    headers: Sequence[str],
    sizes: Mapping[str, int],
    data: tuple[str, Any],
    names: Mapping[str, Sequence[str]],
    declarations: str,
    definitions: str,
) -> list[Path]:
    """Write ``path`` and its header, and return both.

    ``headers`` are files of the package, whose default ``sizes`` give way to these. ``data`` is a
    constant's declaration and its record. ``names`` become counts and arrays of strings.
    """
    source = Path(path)
    if fault := objection(source):
        raise ValueError(fault)
    header, prefix = source.with_suffix(".h"), re.sub(r"\W", "_", source.stem)

    def named(code: str) -> str:
        return re.sub(
            r"\b(hl|HL)_", lambda m: f"{prefix if m[1] == 'hl' else prefix.upper()}_", code
        )

    # A caller allocates the state, so the header ends with its types, and with their sizes.
    parts = [fixed(name).rpartition(_SPLIT) for name in headers]
    state = [types.strip() + "\n" for types, _, _ in parts if types]
    defined = "".join(f"#define HL_{name} {size}\n" for name, size in sizes.items())
    banner = (
        f"/* Written by holler {__version__}. C99, with no allocation and no library but libm. */\n"
    )
    listed = {kind: ", ".join(map(literal, own)) for kind, own in names.items()}
    top = [
        named(f"{banner}#ifndef HL_H\n#define HL_H\n"),
        '#ifdef __cplusplus\nextern "C" {\n#endif\n',
        *(
            f"/* {kind}s: {listed[kind]} */\n"
            + named(f"#define HL_{kind.upper()}S {len(own)}\n")
            + named(f"extern const char *const hl_{kind}_names[HL_{kind.upper()}S];\n")
            for kind, own in names.items()
        ),
        named(declarations.lstrip()),
        "#ifdef __cplusplus\n}\n#endif\n",
        *map(named, [_PRIVATE, defined, *state] if state else []),
        "#endif\n",
    ]
    body = [
        f'{banner}#include "{header.name}"\n',
        *([] if state else [named(defined)]),
        *(named(code.strip() + "\n") for _, _, code in parts),
        named(f"static const {data[0]} = {initialiser(data[1])};\n"),
        *(
            f"const char *const {prefix}_{kind}_names[] = {{{text}}};"
            for kind, text in listed.items()
        ),
        named(definitions),
    ]
    for target, lines in ((header, top), (source, body)):
        with atomic(target) as file:
            file.write("\n".join(lines).encode("ascii"))
    return [source, header]


def fixed(name: str) -> str:
    """One of the package's headers, less its guard, its default sizes and its own includes."""
    return _DEFAULTS.sub("", _GUARD.sub("", files("holler").joinpath(name).read_text("utf-8")))


def literal(text: str) -> str:
    """A C string that is safe in a comment too."""
    kept = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?*' else f"\\{byte:03o}"
        for byte in text.encode("utf-8", "replace")
    )
    return f'"{"".join(kept)}"'


def initialiser(value: Any, indent: str = "") -> str:
    """A record, an array or a number as C, less the zeros that C supplies."""
    value, inner = np.asarray(value), indent + "    "
    if value.ndim == 1 and not value.dtype.names:
        numbers = _literals(np.trim_zeros(value, "b"))
        items = [", ".join(numbers[i : i + 4]) for i in range(0, len(numbers), 4)]
        if len(items) == 1:
            return f"{{{items[0]}}}"
    elif value.ndim or value.dtype.names:
        keys: Any = range(len(value)) if value.ndim else value.dtype.names
        items = [
            f"{f'[{key}]' if value.ndim else f'.{key}'} = {initialiser(value[key], inner)}"
            for key in keys
            if _is_set(value[key])
        ]
    else:
        return _literals(value[None])[0]
    return "{\n" + "".join(f"{inner}{item},\n" for item in items) + indent + "}"


def _literals(numbers: Any) -> list[str]:
    suffix, words = "f" * (numbers.dtype == np.float32), {np.inf: "INFINITY", -np.inf: "-INFINITY"}
    return [words.get(number) or f"{number!r}{suffix}" for number in numbers.tolist()]


def _is_set(value: Any) -> bool:
    return any(_is_set(value[n]) for n in value.dtype.names) if value.dtype.names else value.any()
