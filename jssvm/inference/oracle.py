"""An oracle with its options, as a value that can be compared, hashed and saved."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from jssvm.inference.approximate import approximate
from jssvm.inference.branch_and_bound import branch_and_bound
from jssvm.inference.combine import combine
from jssvm.inference.exact import exact
from jssvm.inference.exhaustive import exhaustive
from jssvm.inference.greedy import greedy
from jssvm.inference.lbp import lbp
from jssvm.inference.options import check_options
from jssvm.inference.relaxed import relaxed
from jssvm.inference.result import Inference
from jssvm.inference.tree import tree
from jssvm.runtime.pytree import hashable
from jssvm.structures import MRF

_FUNCTIONS: dict[str, Callable[..., Inference]] = {
    "approximate": approximate,
    "branch_and_bound": branch_and_bound,
    "combine": combine,
    "exact": exact,
    "exhaustive": exhaustive,
    "greedy": greedy,
    "lbp": lbp,
    "relaxed": relaxed,
    "tree": tree,
}


def _defaults(name: str) -> dict[str, Any]:
    parameters = inspect.signature(_FUNCTIONS[name]).parameters
    return {key: value.default for key, value in parameters.items() if key not in ("mrf", "state")}


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Oracle:
    """The oracle of that name with its options bound. Equal oracles share compiled programs.

    >>> Oracle("lbp", damping=0.2)
    Oracle('lbp', damping=0.2)
    """

    name: str
    _options: tuple[tuple[str, Any], ...]

    def __init__(self, name: str, **options: Any) -> None:
        if not isinstance(name, str) or name not in _FUNCTIONS:
            raise ValueError(f"unknown oracle {name!r}: choose from {', '.join(_FUNCTIONS)}")
        defaults = _defaults(name)
        for key in options.keys() - defaults.keys():
            raise ValueError(
                f"{name} has no option {key!r}: it has {', '.join(defaults) or 'none'}"
            )
        options = defaults | options
        for key, value in options.items():
            if value is inspect.Parameter.empty:
                raise ValueError(f"{name} needs a value for {key}: use Oracle({name!r}, {key}=...)")
        check_options(**options)
        plain = tuple((key, np.asarray(value).item()) for key, value in options.items())
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "_options", plain)

    @property
    def options(self) -> dict[str, Any]:
        """Every option, defaults included, as plain Python values."""
        return dict(self._options)

    @property
    def fractional(self) -> bool:
        """Whether the marginals may be fractions."""
        return self.name == "relaxed"

    @property
    def proves(self) -> bool:
        """Whether the answers come with a finite bound."""
        return self.name not in ("approximate", "combine", "greedy", "lbp")

    def __call__(self, mrf: MRF, *, state: Any = None) -> Inference:
        """Runs the oracle, from the `state` of an earlier answer if that had one."""
        warm = {} if state is None else {"state": state}
        return _FUNCTIONS[self.name](mrf, **self.options, **warm)

    def __repr__(self) -> str:
        defaults = _defaults(self.name)
        changed = [f"{key}={value!r}" for key, value in self._options if value != defaults[key]]
        return f"Oracle({', '.join([repr(self.name), *changed])})"


def as_oracle(spec: str | Callable[..., Inference]) -> Callable[..., Inference]:
    """The `Oracle` for a name or for a built-in function; any other callable as it is."""
    if not callable(spec):
        return Oracle(spec)
    names = [name for name, function in _FUNCTIONS.items() if function is spec]
    return Oracle(names[0]) if names else hashable(spec)
