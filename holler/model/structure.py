"""Finding the form of one reading's response: inputs, dead times, order, zeros and bends."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft

from holler.data.arrays import Floats
from holler.model._identify import INPUTS, ORDER, UNITS
from holler.model.heldout import BETTER, FOLDS, Tested, scored, stretches, tested
from holler.model.laws import PARSIMONY, PLACES, Law, Series, fit, limits, slopes

FAR_BETTER = 0.7  # as BETTER, for a fit to free runs, which takes no account of loads
CURVE_FIRST = 2.5  # times the units' error that a curve may have, as a controller undoes it exactly
LEVELS = 0.75  # the R² of long held-out runs that shows an effect by itself
POOR = 0.995  # the held-out R² below which bends are also tried from a fresh start
CLOSE = 0.01  # the share of a reading's variance left over, below which that fit is not tried


def unforced(series: Series) -> Law:
    """The best law without inputs, which any with inputs must beat."""
    known = series.readings[~np.isnan(series.readings)]
    noise = max(np.std(np.diff(known, 2)) / np.sqrt(6), 1e-4)
    law = Law().but(order=1, noise=noise, least_rate=4 / len(series), load_varies=1)
    law = law.but(log_drift_noise=-3)
    law.free[[PLACES["log_load_noise"], PLACES["log_drift_noise"]]] = True
    return fit(_with_poles(law.but(log_load_noise=0), np.array([-0.1])), series)


def linear(series: Series, found: list[Law], sources: list[int], most: int = ORDER) -> Law:
    """The best linear law on some of these sources. Each order starts from the last's poles.

    ``found`` has the unforced law, and then the best of each order so far. It is added to.
    """
    n = len(series)
    lags = [np.array([-rate]) for rate in np.geomspace(3 / n, 0.7, 6)]
    pairs = [
        np.roots([1, 2 * damping * rate, rate**2])
        for damping, count in ((0.15, 12), (0.8, 5))
        for rate in np.geomspace(20 / n, 1.2, count)
    ]
    for order in range(len(found), most + 1):
        last = found[-1]
        poles = [law.poles if i else np.zeros(0) for i, law in enumerate(found)]
        guesses = [np.append(poles[-1], lag) for lag in lags]
        guesses += [np.append(poles[-1], 1.5 * poles[-1].real.max())] if order > 1 else []
        guesses += [np.append(poles[-2], pair) for pair in pairs] if order > 1 else []
        starts = [_with_poles(last, guess) for guess in guesses]
        if order == 1:
            starts = [s.but(log_load_noise=q, log_drift_noise=-4) for s in starts for q in (-3, 0)]
        scans = [_with_inputs(start, series, sources) for start in starts]
        tries = [sorted(kind, key=lambda law: law.cost) for kind in zip(*scans, strict=True)]
        tries = [kind[: 2 if order < 3 else 1] for kind in tries[: 1 + (order > 1)]]
        fits = [min((fit(law, series) for law in kind), key=lambda f: f.cost) for kind in tries]
        fits[0] = _with_delays_anew(fits[0], series)
        fits[1:] = [_without_zeros(law, series) for law in fits[1:] if law.cost < fits[0].cost - 20]
        found.append(_with_first_steps(better(series, *fits), series))
        if order > 2 and found[-1].cost > min(law.cost for law in found[:-1]) - 10:
            break
    best = better(series, *found)
    for source in best.sources if len(best.sources) > 1 else ():
        best = better(series, best, fit(_without_input(best, source), series))
    return best


def with_disturbances(law: Law, series: Series, sources: list[int]) -> Law:
    """Add the inputs that lower the criterion, the most promising first."""
    while (left := set(sources) - set(law.sources)) and len(law.sources) < INPUTS:
        options = [more for i in sorted(left) for more in _with_inputs(law, series, [i], keep=True)]
        best = better(series, *options)
        if best.cost > law.cost - 15 or better(series, law, best := fit(best, series)) is law:
            break
        law = best
    return law


def rough(series: Series, found: list[Law], actions: int) -> Law | None:
    """A quick law, if the actions move the reading. ``found`` is as for ``linear``.

    Among hundreds of dead times, one will line up a jump in an action with a jump in the reading.
    So a law must gain on many samples, or explain most of the errors or of the levels.
    """
    law = bare = linear(series, found, [*range(actions)], 2)
    blank = found[0]
    for source in law.sources:
        bare = _without_input(bare, source)
    # A reading may be smooth or ring by itself, and the actions must have no credit for that.
    bare = better(series, blank, fit(bare, series))
    left, is_better = np.square(bare.errors(series)), better(series, bare, law) is not bare

    def is_no_coincidence(law: Law) -> bool:
        gains = left - np.square(law.errors(series))
        return bool(gains.sum() > min(3 * np.linalg.norm(gains), 0.7 * left.sum()))

    if is_better and is_no_coincidence(law):
        return law
    plain = _without_loads(blank, series, [*range(actions)])
    if tested(plain, series, len(series) // FOLDS).score < LEVELS:
        return None
    if law.sources:
        return law
    # A sharp bend can hide the effect from a linear law.
    starts = _afresh(plain, _curved(plain, actions), blank, series)
    bent = better(series, bare, *(fit(start, series) for start in starts))
    return bent if bent is not bare and is_no_coincidence(bent) else None


def better(series: Series, *laws: Law) -> Law:
    """The law with the lowest criterion."""
    return min(laws, key=lambda law: law.criterion(series))


def _with_poles(law: Law, poles: NDArray[Any]) -> Law:
    terms = np.poly(poles).real
    law = law.but(order=len(poles), log_rate=0)
    law["log_rate"][: len(poles)] = np.log(np.maximum(terms[1:] / terms[:-1], 1e-9))
    law.free[PLACES["log_rate"]] = np.arange(ORDER) < len(poles)
    return law


def _without_input(law: Law, source: int) -> Law:
    law, j = law.but(inputs=law["inputs"] - 1), law.sources.index(source)
    for part in ("gain", "delay", "source", "first_step"):
        for array in (law.vector, law.free):
            array[PLACES[part][j:-1]] = array[PLACES[part][j + 1 :]]
            array[PLACES[part][-1]] = 0
    return law


def _with_inputs(law: Law, series: Series, sources: list[int], keep: bool = False) -> list[Law]:
    """Give these sources their best dead times and gains: first with no zeros, then with all.

    The errors are linear in the gains, and a dead time only shifts their derivatives, so one
    cross-correlation tries every dead time at once.
    """
    for source in () if keep else law.sources:
        law = _without_input(law, source)
    first, n, order = len(law.sources), len(series), law.order
    law = law.but(inputs=first + len(sources))
    new = slice(first, first + len(sources))
    law["source"][new], law.free[PLACES["delay"][new]] = sources, True
    places = PLACES["gain"][new, :order]
    errors, effects = slopes(law, series, places.ravel(), 1.0)
    effects = np.nan_to_num(effects).reshape(len(sources), order, n)
    longest = int(limits(n)[1][PLACES["delay"][0]])
    size = fft.next_fast_len(n + longest, real=True)
    spectra = fft.rfft(effects, size).conj()

    whole, options = fft.rfft(errors, size), []
    for terms in [slice(order - 1, order), slice(0, order)][: 1 + (order > 1)]:
        option, left = law.but(), errors
        delays, gains = option["delay"][new], option["gain"][new, terms]
        inverses = _inverse(effects[:, terms] @ effects[:, terms].transpose(0, 2, 1))
        shifted = np.zeros_like(effects[:, terms])
        for turn, j in enumerate([*range(len(sources))] * min(2, len(sources))):
            spectrum = fft.rfft(left - gains[j] @ shifted[j], size) if turn else whole
            shared = fft.irfft(spectra[j, terms] * spectrum, size)[:, : longest + 1]
            delay = int(np.argmax(np.sum(shared * (inverses[j] @ shared), axis=0)))
            if turn >= len(sources) and delay == delays[j]:
                continue
            delays[j], shifted[j] = delay, 0
            shifted[j, :, delay:] = effects[j, terms, : n - delay]
            design = shifted.reshape(-1, n)
            gains[:] = -(_inverse(design @ design.T) @ (design @ errors)).reshape(gains.shape)
            left = errors + gains.ravel() @ design
        option.free[places[:, terms]] = True
        known = np.count_nonzero(~np.isnan(series.readings))
        option.cost = float(np.nan_to_num(known * np.log(left @ left + n * 1e-10), nan=np.inf))
        options.append(option)
    return options


def _inverse(grams: Floats) -> NDArray[Any]:
    return np.linalg.inv(grams + np.eye(grams.shape[-1]) * (1e-9 * grams + 1e-30))


def _with_delays_anew(law: Law, series: Series) -> Law:
    """Dead times that were chosen under rough poles may be far out, and a fit only nudges them."""
    scanned = _with_inputs(law, series, law.sources)[0]
    return better(series, law, fit(scanned, series)) if scanned.cost < law.cost - 1 else law


def _with_first_steps(law: Law, series: Series) -> Law:
    stepped = law.but()
    stepped.free[PLACES["first_step"][: len(law.sources)]] = True
    if _promise(stepped, series) < PARSIMONY * np.log(len(series)) / 2:
        return law
    return better(series, law, fit(stepped, series))


def _without_zeros(law: Law, series: Series) -> Law:
    """Drop each input's zeros, the highest first, for as long as the criterion falls."""
    for j in range(len(law.sources)):
        for place in PLACES["gain"][j, : law.order - 1]:
            fewer = law.but()
            fewer.vector[place], fewer.free[place] = 0, False
            if better(series, law, fewer := fit(fewer, series, 8)) is law:
                break
            law = fewer
    return law


def nonlinear(start: Tested, series: Series, actions: int, rng: Generator) -> Tested:
    """Add the curves and units that lower both the criterion and the held-out error."""
    price = PARSIMONY * np.log(len(series))
    best, base = start, start.law
    for turn in range(2):
        starts = [*_curved(base, actions)]
        starts += [] if base["units"] else [_with_units(base, 2, rng)]
        if base is best.law:
            starts = [law for law in starts if _promise(law, series) > price]
        else:
            starts = [law for law in starts if law["units"]]
        if not turn and best.score < POOR:  # a linear fit may then be far from the true lags
            plain = _without_loads(best.law, series, best.law.sources)
            bent = *_curved(plain, actions), _with_units(plain, 2, rng)
            starts += _afresh(plain, bent, best.law, series)
        tries = [fit(law, series, 20, 2.0) for law in starts]
        tries = [law for law in tries if law.cost < best.law.cost - 2 * price]
        # The prior leaves a curve or a unit far fewer degrees of freedom than it has numbers.
        tries.sort(key=lambda law: law.cost + price / 4 * law.free.sum())
        kinds = {law["units"] > best.law["units"]: law for law in reversed(tries)}
        trials = [tested(law, series, best.horizon) for law in kinds.values()]
        trials = [trial for trial in trials if trial.error < BETTER * best.error]
        if not tries:
            break
        best = min(
            trials, key=lambda t: t.error * (CURVE_FIRST if t.law["units"] else 1), default=best
        )
        # A curve and units may only pay together, as in a tank with sloping walls.
        base = best.law if trials else tries[0]
    return best


def _curved(law: Law, actions: int) -> Iterator[Law]:
    """The law with curves on its actions, and the law with one on its reading."""
    inputs = [j for j, source in enumerate(law.sources) if source < actions]
    for places in (PLACES["input_bends"][inputs], PLACES["bends"]):
        if not law.free[places].any():
            curved = law.but()
            curved.free[places] = True
            yield curved


def _afresh(plain: Law, bent: Iterable[Law], like: Law, series: Series) -> Iterator[Law]:
    """Bends fitted to free runs, which few false minima trap, and then allowed loads."""
    left = np.sum(plain.errors(series) ** 2)
    for start in bent:
        law = fit(start, series, 15)
        if np.sum(law.errors(series) ** 2) < FAR_BETTER * left:
            law = law.but(load_varies=1, noise=like["noise"], log_load_noise=0, log_drift_noise=-2)
            law.free[PLACES["usual_load"]] = False
            law.free[[PLACES["log_load_noise"], PLACES["log_drift_noise"]]] = True
            yield law


def _with_units(law: Law, count: int, rng: Generator) -> Law:
    law = law.but(units=count)
    widths = {"unit_state": law.order, "unit_input": len(law.sources), "unit_gain": law.order}
    for part, width in widths.items():
        places = PLACES[part][:count, :width]
        law.vector[places] = rng.normal(size=places.shape) * (part != "unit_gain")
        law.free[places] = True
    law["unit_bias"][:count] = rng.permutation(np.linspace(-1, 1, count))
    law.free[PLACES["unit_bias"][:count]] = True
    return law


def _promise(law: Law, series: Series) -> float:
    """The fall in cost that one round of fitting gives."""
    return fit(law, series, 0).cost - fit(law, series, 1).cost


def for_free_runs(start: Tested, straight: Law, series: Series, rng: Generator) -> Tested:
    """Fit to the error of a free run, if that does far better on long held-out ones.

    Prediction error weighs fast detail, where a real rig may follow no simple law. These fits are
    flexible enough to learn a log's loads by heart, so each fold starts afresh. Nor can the
    folds of a start with units be trusted to be held out, so the rival is then the linear law.
    """
    horizon, plain = len(series) // FOLDS, start.law
    rival = np.nan_to_num(tested(plain, series, horizon).runs - series.readings)
    if np.mean(rival**2) < CLOSE * np.nanvar(series.readings):
        return start
    if plain["units"]:
        rival = np.nan_to_num(tested(straight, series, horizon).runs - series.readings)
    base = _without_loads(plain, series, plain.sources)
    base.free[PLACES["bends"]] = True

    runs, folds, ours, theirs = np.empty(len(series)), [], 0.0, 0.0
    for stretch in stretches(series):
        rest = series.hiding(stretch)
        law = better(rest, *(fit(_with_units(base, UNITS, rng), rest, 30, 0.2) for _ in range(2)))
        runs[stretch] = law.run(series, 20, horizon)[stretch]
        folds.append(law)
        ours += np.nansum(np.square(runs - series.readings)[stretch])
        theirs += np.sum(rival[stretch] ** 2)
        if len(folds) > 1 and not ours < theirs * (FAR_BETTER if len(folds) == FOLDS else 4):
            return start
    folds = [fit(law, series, 30, 0.2) for law in folds]
    return scored(better(series, *folds), folds, runs, horizon, series)


def _without_loads(like: Law, series: Series, sources: list[int]) -> Law:
    """Two lags, fitted to the error of a free run."""
    base = Law().but(noise=0.05, least_rate=like["least_rate"])
    base.free[PLACES["usual_load"]] = True
    rates = np.geomspace(8 / len(series), 0.5, 5)
    starts = [_with_poles(base, -rate * np.array([1, 2])) for rate in rates]
    starts = [_with_inputs(law, series, sources)[0] for law in starts]
    return better(series, *(fit(law, series, 15) for law in starts))
