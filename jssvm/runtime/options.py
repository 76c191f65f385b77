"""Checks of options, such as `check(COUNT, max_iter=max_iter)`."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np


@dataclasses.dataclass(frozen=True)
class Rule:
    """The valid values of an option, as a description and a test. `a | b` allows either."""

    wanted: str
    holds: Callable[[Any], Any]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wanted} or {other.wanted}", lambda v: self.holds(v) or other.holds(v))


def number(wanted: str, in_range: Callable[[Any], Any], *, whole: bool = False) -> Rule:
    """The rule for a Python or NumPy number for which `in_range` holds."""

    def holds(value: Any) -> bool:
        if not (np.isscalar(value) or getattr(value, "shape", None) == ()):
            return False
        return np.asarray(value).dtype.kind in ("biu" if whole else "biuf") and in_range(value)

    return Rule(wanted, holds)


def at_least(least: int) -> Rule:
    """The rule for an integer >= `least`. It has no maximum, so `sys.maxsize` can mean no limit."""
    return number(f"a whole number >= {least}", lambda value: value >= least, whole=True)


def one_of(*words: str) -> Rule:
    """One of these strings."""
    wanted = ", ".join(f'"{word}"' for word in words)
    return Rule(wanted, lambda value: isinstance(value, str) and value in words)


def instance(kind: Any, wanted: str) -> Rule:
    """An object of this class."""
    return Rule(wanted, lambda value: isinstance(value, kind))


NONE = Rule("None", lambda value: value is None)
FLAG = number("True or False", lambda value: value in (0, 1))
FUNCTION = Rule("a function", callable)
COUNT = at_least(1)
NUMBER = number("a number", math.isfinite)
POSITIVE = number("a positive number", lambda value: 0 < value < math.inf)
NON_NEGATIVE = number("a finite number >= 0", lambda value: 0 <= value < math.inf)
FRACTION = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
BELOW_ONE = number("a number from 0 to below 1", lambda value: 0 <= value < 1)


def check(rule: Rule, /, **options: object) -> None:
    """Raises ValueError for an option that breaks the rule. Traced values pass."""
    for name, value in options.items():
        if not isinstance(value, jax.core.Tracer) and not rule.holds(value):
            raise ValueError(f"{name} must be {rule.wanted}, not {value!r}")


def require(condition: object, message: str) -> None:
    """Raises unless the condition holds. Traced values cannot be checked, and pass."""
    if not isinstance(condition, jax.core.Tracer) and not condition:
        raise ValueError(message)
