"""An offset to each label's or class's score, tuned for a measure on held-out examples.

The best decision for a measure built from counts of errors is a threshold on each label's
probability (Koyejo and others, 2014). So the search moves in calibrated log odds: first all
thresholds together, then the rare labels against the frequent, and then each frequent label
alone. Every candidate is judged by the decoder's answers.
"""

import functools
from collections.abc import Callable

import numpy as np

_STEP = 0.3  # in log odds: finer steps would fit the noise of the held-out examples
_MOST_STEPS = 20  # along one direction, which reaches a probability of 0.25%
_PATIENCE = 2  # steps without gain that end a direction, since a measure is a noisy staircase
_FEWEST_CASES = 50  # for a label's offset to be tuned alone: with fewer it would overfit
_MOST_ALONE = 12  # labels that are tuned alone, since each takes several decodings
_LEAST_GAIN = 0.002  # the share of the loss that such an offset must remove to be more than noise


def tuned_offsets(
    loss: Callable[[np.ndarray], float],
    calibration: np.ndarray,
    odds: np.ndarray,
    cases: np.ndarray,
    *,
    binary: bool,
    prior: np.ndarray | float = 0.0,
    thorough: bool = True,
) -> np.ndarray:
    """[K]: offsets whose held-out loss is no greater than that of none.

    Args:
      loss: the held-out loss under some offsets.
      calibration: [2, K], the slopes and intercepts from scores to log odds.
      odds, cases: [K], each label's or class's log odds and held-out count.
      binary: whether they are labels. Classes compete, so the most frequent is held still.
      prior: [K], a change of log odds to start from.
      thorough: if not, only the shared threshold moves, which is enough to compare two fits.
    """
    slopes, intercepts = calibration
    known = functools.cache(lambda key: loss(np.array(key)))

    def offsets_at(logits: np.ndarray) -> np.ndarray:
        offsets = logits / slopes
        return offsets if binary else offsets - offsets[np.argmax(cases)]

    def judge(logits: np.ndarray) -> float:
        return known(tuple(offsets_at(logits).round(12)))

    shared = np.ones(len(cases)) if binary else 1.0 * (np.arange(len(cases)) != np.argmax(cases))
    best = _along(judge, intercepts + prior, shared)
    # Calibration takes each node alone, which can mislead where edges are strong.
    if thorough or not binary:
        best = min(best, _along(judge, 0 * shared, shared), key=judge)
    if thorough:
        rarity = np.average(odds, weights=cases + 1) - odds
        rarity /= max(np.sqrt(np.mean(rarity**2)), _STEP)
        best = _along(judge, _along(judge, best, rarity), shared)
        for alone in np.argsort(-cases, kind="stable")[:_MOST_ALONE]:
            if cases[alone] >= _FEWEST_CASES:
                moved = _along(judge, best, 1.0 * (np.arange(len(cases)) == alone))
                gain = judge(best) - judge(moved)
                best = moved if gain > _LEAST_GAIN * abs(judge(best)) else best
    return offsets_at(min(0 * best, best, key=judge))


def _along(judge: Callable[[np.ndarray], float], start: np.ndarray, way: np.ndarray) -> np.ndarray:
    """The best point on a line. It walks through ties, as where no label is on yet."""
    best = start
    for sign in (1, -1):
        misses = 0
        for step in range(1, _MOST_STEPS + 1):
            point = start + sign * step * _STEP * way
            if judge(point) < judge(best):
                best, misses = point, 0
            elif judge(point) > judge(best) or best is not start:
                misses += 1
            if misses == _PATIENCE:
                break
        if best is not start:
            break
    return best
