"""Sums of products of inputs and hinges: the form of both the trend and the odds of an ending."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from holler.data.arrays import Floats
from holler.model.records import TERM, Records


class Factor(NamedTuple):
    """``max(slope * input + offset, floor)``, which by default is the input itself."""

    input: int
    slope: float = 1.0
    offset: float = 0.0
    floor: float = -1e100

    def __call__(self, inputs: Floats) -> Floats:
        return np.maximum(self.slope * inputs[:, self.input] + self.offset, self.floor)


Product = tuple[Factor, ...]

ONE = Factor(0, slope=0.0, offset=1.0)


def hinge(index: int, knot: float, slope: float) -> Factor:
    """A factor that is 0 on one side of the knot, and rises at ``slope`` on the other."""
    return Factor(index, slope, -slope * knot, floor=0.0)


def column(product: Product, inputs: Floats) -> Floats:
    """The product's value on each row of inputs."""
    values = np.ones(len(inputs))
    for factor in product:
        values *= factor(inputs)
    return values


def value_of(terms: Mapping[Product, float], inputs: Floats) -> Floats:
    """A sum of products, on each row of inputs."""
    products = (weight * column(product, inputs) for product, weight in terms.items())
    return sum(products, np.zeros(len(inputs)))


def to_terms(sums: Iterable[Mapping[Product, float]]) -> Records:
    """Lay out one sum for each output, so that each product costs C one multiplication."""
    terms = [(0, *ONE, 0, 0.0)]
    made: dict[Product, int] = {(): 0}

    def add(product: Product, output: int, coefficient: float) -> None:
        if product[:-1] not in made:
            add(product[:-1], output, 0.0)
        terms.append((made[product[:-1]], *(product[-1] if product else ONE), output, coefficient))
        made.setdefault(product, len(terms) - 1)

    for output, coefficients in enumerate(sums):
        for product, coefficient in coefficients.items():
            add(product, output, coefficient)
    return np.array(terms, TERM)
