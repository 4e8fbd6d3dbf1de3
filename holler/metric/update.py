"""The LogDet update of Algorithm 3, on the factor G of W = GᵀG.

A triplet is held as the pair u = anchor − closer, z = anchor − farther. With p = uᵀWu, q = zᵀWz and
r = uᵀWz, equation (1) is minimised by W⁻¹ ← W⁻¹ + τ(uuᵀ − zzᵀ), where τ is 0 if the hinge loss
p − q + 1 is not positive, and otherwise the smaller of η and the τ that brings it to zero.
Working on G keeps W symmetric and positive semi-definite whatever the rounding.
"""

import math

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats

_SHORTEST_BLOCK = 32  # NumPy's overhead outweighs a shorter one
_BLOCK_NUMBERS = 2**16  # a block's matrices stay in cache
_LONGEST_WAIT = 1024
_MOST_ROWS = 12  # beyond, checking a guess costs about as much as an update
_SWELL = 2.0  # the most that a block taken on trust may multiply a squared length by
_LARGEST = 1e30  # the step involves a difference's eighth power


def update(factor: Floats, pairs: Floats, rates: Floats | float) -> Floats:
    """Return G after the pairs (n, 2, d) in order, each at its own η."""
    if pairs.size and np.abs(pairs).max() > _LARGEST:
        raise ValueError(f"differences above {_LARGEST:g} are too large to learn from: rescale")
    rates = np.broadcast_to(rates, len(pairs))
    speculates = len(factor) <= _MOST_ROWS
    longest = _BLOCK_NUMBERS // (factor.size if speculates else factor.shape[1])
    longest = max(_SHORTEST_BLOCK, longest)
    done, size, wait = 0, longest, 1
    while done < len(pairs):
        block = slice(done, done + size)
        factor, accepted = (_speculate if speculates else _far_from_hinge)(
            factor, pairs[block], rates[block]
        )
        done += accepted
        if accepted < size and done < len(pairs):
            # Guesses fail where many updates stop at the hinge: then guess ever less often.
            wait = min(2 * wait, _LONGEST_WAIT) if accepted < _SHORTEST_BLOCK else 1
            factor = _one_by_one(factor, pairs[done : done + wait], rates[done : done + wait])
            done += wait
        size = min(max(2 * accepted, _SHORTEST_BLOCK), longest)
    return factor


def _one_by_one(factor: Floats, pairs: Floats, rates: Floats) -> Floats:
    for pair, rate in zip(pairs, rates.tolist(), strict=True):
        mapped = pair.dot(factor.T)
        (p, r), (_, q) = mapped.dot(mapped.T).tolist()
        loss = p - q + 1
        if loss <= 0:
            continue
        # The loss reaches zero at the positive root of area·τ² + slope·τ − loss.
        area = max(p * q - r * r, 0.0)
        slope = 2 * area - p + q
        radical = math.sqrt(slope * slope + 4 * area * loss)
        if slope > 0:
            step = min(rate, 2 * loss / (radical + slope))
        else:
            step = min(rate, (radical - slope) / (2 * area)) if area else rate
        # G ← (I + b·yyᵀ)(I − a·uuᵀ)G shrinks along u, then stretches along y, what z has become.
        shrink = math.sqrt(1 + step * p)
        room = 1 - step * (q + step * area) / (1 + step * p)
        if not room > 0:  # only by rounding, when p and q dwarf the margin
            continue
        stretch = math.sqrt(room)
        a, b = step / (shrink * (1 + shrink)), step / (stretch * (1 + stretch))
        c = a * r
        e = c + c / shrink
        mixing = np.array(((b * c * e - a, -b * c), (-b * e, b)))
        factor = factor + mapped.T.dot(mixing.dot(mapped.dot(factor)))
    return factor


def _far_from_hinge(factor: Floats, pairs: Floats, rates: Floats) -> tuple[Floats, int]:
    """Apply the leading pairs whose τ is sure to be η, and return G and their number.

    Only the terms −τzzᵀ lengthen anything, so their sum bounds p and q all through the block.
    """
    u, z = pairs.transpose(1, 0, 2) @ factor.T
    p, q = (_SWELL * np.einsum("nd,nd->n", side, side) for side in (u, z))
    end = _first((p * q * (rates + 2) + q) * rates > 1 - q)
    u, z = u[:end] * np.sqrt(rates[:end, None]), z[:end] * np.sqrt(rates[:end, None])
    while end and np.linalg.eigvalsh(z[:end].T @ z[:end])[-1] > 1 - 1 / _SWELL:
        end //= 2
    if not end:
        return factor, 0
    inverse = np.eye(len(factor)) + u[:end].T @ u[:end] - z[:end].T @ z[:end]
    return np.asarray(np.linalg.solve(np.linalg.cholesky(inverse), factor), np.float64), end


def _speculate(factor: Floats, pairs: Floats, rates: Floats) -> tuple[Floats, int]:
    """Apply as many leading pairs as can be done at once, and return G and their number.

    While each τ is 0 or η, W⁻¹ is a running sum. So guess the τs from the present W, check each
    against the W that the guesses before it lead to, and accept up to the first that is wrong.
    """
    # Here W is the identity. The pairs lie along the last axis, so that each operation is long.
    mapped = factor @ pairs.transpose(1, 2, 0)
    guesses = _whole_steps(np.einsum("idn,jdn->ijn", mapped, mapped), rates)
    end = _first(np.isnan(guesses))
    start = _first(guesses[:end] > 0)
    if start == end:
        return factor, end
    mapped, guesses, rates = mapped[..., start:end], guesses[start:end], rates[start:end]
    (u, z), rank = mapped, len(factor)
    inverses = np.empty((rank, rank, len(rates) + 1))
    inverses[..., 0] = np.eye(rank)
    np.subtract(u[:, None] * (guesses * u), z[:, None] * (guesses * z), out=inverses[..., 1:])
    np.cumsum(inverses, axis=-1, out=inverses)
    with np.errstate(all="ignore"):  # what follows a wrong guess may be singular, and is not used
        right = _first(_whole_steps(_products(inverses[..., :-1], mapped), rates) != guesses)
    try:
        moved = np.linalg.solve(np.linalg.cholesky(inverses[..., right]), factor)
    except np.linalg.LinAlgError:  # only by rounding
        return factor, start
    return np.asarray(moved, dtype=np.float64), start + right


def _products(inverses: Floats, pairs: Floats) -> Floats:
    """Each [[p, r], [r, q]] under its own W, by eliminating W⁻¹ from [[W⁻¹, pair], [pairᵀ, 0]]."""
    rank = len(inverses)
    table = np.zeros((rank + 2, rank + 2, pairs.shape[-1]))
    table[:rank, :rank], table[rank:, :rank] = inverses, pairs
    for pivot in range(rank):
        column = table[pivot + 1 :, pivot]
        table[pivot + 1 :, pivot + 1 :] -= column[:, None] * (column / table[pivot, pivot])
    return -table[rank:, rank:]


def _whole_steps(products: Floats, rates: Floats) -> Floats:
    """Return each τ that is 0 or η, and NaN for one that stops at the hinge."""
    (p, r), (_, q) = products
    loss, area = p - q + 1, p * q - r * r
    short_of_hinge = (area * (rates + 2) - p + q) * rates <= loss
    return np.where(loss <= 0, 0.0, np.where(short_of_hinge, rates, np.nan))


def _first(flags: NDArray[np.bool_]) -> int:
    """The index of the first true flag, or their number if there is none."""
    return int(flags.argmax()) if flags.any() else len(flags)


def decayed(eta: float, decay: float, seen: int, count: int) -> Floats:
    """The rates η / √(1 + decay·t) of the next `count` triplets."""
    return eta / np.sqrt(1 + decay * np.arange(seen, seen + count))


def triangular(factor: Floats) -> Floats:
    """The upper triangular G with the same GᵀG, which is unique."""
    upper = np.linalg.qr(factor).R
    return upper * np.where(np.diag(upper) < 0, -1.0, 1.0)[:, None] + 0.0  # no negative zeros
