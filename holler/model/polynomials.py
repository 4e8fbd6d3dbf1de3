"""An ensemble's trend written out, as sums of products in the log's units."""

from collections import Counter, defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np

from holler.model.ensemble import Ensemble
from holler.model.scales import ActionScales

NEGLIGIBLE = 0.01  # of a usual change: a term that never comes to this is not written


class Symbol(NamedTuple):
    text: str
    size: float  # about the largest that it gets


Sum = dict[tuple[Symbol, ...], float]


def written_out(model: Ensemble, actions: ActionScales, names: list[str]) -> list[str]:
    """Such as ``Δv = 0.15 u - 0.1 x``, low powers first. It names variables, then features."""
    scales, labels = model.scales, np.ones(actions.labels.sum())
    centres = np.concatenate([scales.centre, actions.middle, 0 * labels])
    units = np.concatenate([1 / np.where(scales.gain, scales.gain, 1), actions.reach, labels])
    reaches = np.append(np.maximum(-scales.low, scales.high), np.ones(actions.features)) * units

    def expanded(i: int, slope: float, offset: float, floor: float) -> Sum:
        """One factor of the trend, as a multiple of a symbol plus a constant."""
        if not (slope and units[i]):
            return {(): offset}
        zero, weight = centres[i] - offset / slope * units[i], slope / units[i]
        if not floor:
            inside = f"{names[i]} - {zero:.4g}" if slope > 0 else f"{zero:.4g} - {names[i]}"
            return {(Symbol(f"max(0, {inside})", reaches[i]),): abs(weight)}
        # About a far origin, large terms would cancel.
        origin = float(f"{zero:.4g}") if abs(zero) > reaches[i] else 0
        text = f"({names[i]} - {origin:g})" if origin else names[i]
        return {(Symbol(text, reaches[i]),): weight, (): weight * (origin - zero)}

    sums: dict[int, Sum] = defaultdict(lambda: defaultdict(float))
    term: Sum = {(): 1.0}
    for i, output, *shape, coefficient in model.trend.tolist():
        grown: Sum = sums[output] if output >= 0 else defaultdict(float)
        scale = coefficient if output >= 0 else 1
        for (old, weight), (new, factor) in product(term.items(), expanded(i, *shape).items()):
            grown[tuple(sorted(old + new))] += scale * weight * factor
        term = {(): 1.0} if output >= 0 else grown

    lines = []
    for i in np.flatnonzero(scales.gain).tolist():
        sizes = {
            symbols: abs(weight) * np.prod([symbol.size for symbol in symbols])
            for symbols, weight in sums[i].items()
        }
        right = " + ".join(
            " ".join([f"{sums[i][symbols] * scales.unit[i] * units[i]:.4g}", *_powers(symbols)])
            for symbols in sorted(sizes, key=lambda term: (len(term), -sizes[term]))
            if sizes[symbols] > NEGLIGIBLE
        )
        right = right.replace("+ -", "- ").replace("- -", "+ ") or "0"
        if (networks := 1 - model.trend_share[i]) > 0.005 and scales.most[i]:
            right = (
                f"{right}  ({networks:.0%} from networks instead)" if sums[i] else "networks alone"
            )
        lines.append(f"Δ{names[i]} = {right}")
    return lines


def _powers(symbols: tuple[Symbol, ...]) -> list[str]:
    return [symbol.text + f"^{n}" * (n > 1) for symbol, n in Counter(symbols).items()]
