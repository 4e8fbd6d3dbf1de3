"""A response written out, as transfer functions in the log's units."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.model.laws import Law


def equation(law: Law, signal: int, names: list[str], scale: Floats, period: float) -> str:
    """Such as ``PV = 0.9 exp(-4 s) / ((40 s + 1)(12 s + 1)) · OP``."""
    products = np.append(1, np.cumprod(law.rates / period))
    poles = law.poles / period
    # A lag far longer than the log cannot be told from an integrator.
    integrates = np.abs(poles) < law["least_rate"] / period / 8
    below = _factors(np.where(integrates, 0, poles))
    below = f"({below})" if ")(" in below else below
    terms = []
    for j, source in enumerate(law.sources):
        gains = law["gain"][j, : law.order] * (law.rates + law["least_rate"]) / period
        numerator = np.trim_zeros(gains * products[:-1], "f")
        if not numerator.size:
            continue
        zeros = np.roots(numerator)
        gain = numerator[0] * np.prod(-zeros[zeros != 0]).real / np.prod(-poles[~integrates]).real
        delay = f" exp(-{law['delay'][j] * period:.3g} s)" * bool(law["delay"][j] >= 0.05)
        name = f"curve({names[source]})" if law["input_bends"][j].any() else names[source]
        above = f"{gain * scale[signal] / scale[source]:.3g} {_factors(zeros)}".strip()
        terms.append(f"{above}{delay} / {below} · {name}")
    terms += [f"{law['units']:.0f} sigmoids of the states and inputs"] * bool(law["units"])
    right = " + ".join(terms).replace("+ -", "- ")
    return f"{names[signal]} = {f'curve({right})' if law['bends'].any() else right}"


def _factors(roots: NDArray[Any]) -> str:
    """A polynomial in s with these roots, slowest first, and each factor's constant term 1."""
    text = ""
    for root in sorted(roots[roots.imag >= 0], key=abs):
        if not root:
            text += "(s)"
        elif root.imag:
            text += f"({abs(root) ** -2:.3g} s² + {-2 * root.real / abs(root) ** 2:.3g} s + 1)"
        else:
            text += f"({-1 / root.real:.3g} s + 1)"
    return text.replace("+ -", "- ")
