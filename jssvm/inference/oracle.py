"""Oracles by name: how one is declared, and `Oracle`, which binds one to its options."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import jax
import numpy as np

from jssvm.inference.algorithms.reach import require_mrf
from jssvm.inference.result import Inference
from jssvm.runtime.options import COUNT, Rule, check
from jssvm.runtime.pytree import Tree, hashable
from jssvm.structures import MRF

Function = TypeVar("Function", bound=Callable[..., Any])
OracleLike = str | Callable[..., Inference]  # a name, an `Oracle` or a function of an MRF

STEPS = Rule(  # compiled code counts in 32 bits
    f"{COUNT.wanted} and below 2³¹",
    lambda value: value is not True and COUNT.holds(value) and value < 2**31,
)


class _Declaration(NamedTuple):
    function: Callable[..., Inference]
    proves: bool
    fractional: bool
    rules: dict[str, Rule]
    defaults: dict[str, Any]


_DECLARED: dict[str, _Declaration] = {}


def _check(rules: dict[str, Rule], options: dict[str, Any]) -> None:
    for key in rules.keys() & options.keys():
        check(rules[key], **{key: options[key]})


def checked(**rules: Rule) -> Callable[[Function], Function]:
    """A decorator that checks keyword options on the host, before `jit` traces them."""

    def decorate(function: Any) -> Any:
        @functools.wraps(function, updated=())
        def run(*arguments: Any, **options: Any) -> Any:
            _check(rules, options)
            return function(*arguments, **options)

        return run

    return decorate


def named_oracle(
    *, proves: bool, fractional: bool = False, **rules: Rule
) -> Callable[[Function], Function]:
    """A decorator that registers `function(mrf, **options)` as an oracle, under its own name.

    Args:
      proves: Whether the oracle returns a finite bound on the MRFs that it is meant for.
      fractional: Whether its marginals may lie strictly between 0 and 1.
      **rules: For each keyword option, a `Rule` that says which values are valid.
    """

    def declare(given: Any) -> Any:
        @functools.wraps(given, updated=())
        def function(mrf: MRF, *arguments: Any, **options: Any) -> Inference:
            require_mrf(mrf)
            _check(rules, options)
            return given(mrf, *arguments, **options)

        name = given.__name__
        # The same module may register a name again, as happens when a notebook cell is rerun.
        if name in _DECLARED and _DECLARED[name].function.__module__ != function.__module__:
            raise ValueError(f"there is already an oracle named {name!r}: rename the function")
        parameters = inspect.signature(function).parameters
        for key in list(parameters)[1:]:
            if key not in (*rules, "state"):
                raise ValueError(
                    f"the option {key!r} of {name} has no rule: pass {key}=<a Rule> to named_oracle"
                )
        defaults = {key: parameters[key].default for key in parameters if key in rules}
        _DECLARED[name] = _Declaration(function, proves, fractional, rules, defaults)
        return function

    return declare


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Oracle:
    """A named oracle together with its options, which is called like the oracle itself.

    An `Oracle` is hashable, compares by value, and can be pickled or saved with a model. Equal
    oracles share their compiled programs. It is also a pytree whose leaves are its float options.
    So when it is an argument of a compiled function, changing `alpha`, `tol` or `damping` does not
    compile again.

    Args:
      name: The name of an oracle in `jssvm.inference`, such as `"lbp"`.
      **options: Keyword options of that oracle.

    Raises:
      ValueError: If the name or an option is unknown, or an option is missing or invalid.

    Examples:
      >>> Oracle("lbp", damping=0.2)
      Oracle('lbp', damping=0.2)
    """

    name: str
    _options: tuple[tuple[str, Any], ...]

    def __init__(self, name: str, **options: Any) -> None:
        if not isinstance(name, str) or name not in _DECLARED:
            raise ValueError(f"unknown oracle {name!r}: choose from {', '.join(sorted(_DECLARED))}")
        defaults = _DECLARED[name].defaults
        for key in options.keys() - defaults.keys():
            raise ValueError(
                f"{name} has no option {key!r} (its options: {', '.join(defaults) or 'none'})"
            )
        options = defaults | options
        for key, value in options.items():
            if value is inspect.Parameter.empty:
                raise ValueError(f"{name} needs a value for {key}: use Oracle({name!r}, {key}=...)")
        _check(_DECLARED[name].rules, options)
        plain = tuple((key, np.asarray(value).item()) for key, value in options.items())
        vars(self).update(name=name, _options=plain)

    @property
    def options(self) -> dict[str, Any]:
        """All options, including defaults, as plain Python values."""
        return dict(self._options)

    @property
    def fractional(self) -> bool:
        """Whether the oracle's marginals may lie strictly between 0 and 1."""
        return _DECLARED[self.name].fractional

    @property
    def proves(self) -> bool:
        """Whether the oracle returns a finite bound on the MRFs that it is meant for."""
        return _DECLARED[self.name].proves

    def __call__(self, mrf: MRF, *, state: Tree = None) -> Inference:
        """Runs the oracle on `mrf`. Pass the `state` of an earlier answer for a warm start."""
        warm = {} if state is None else {"state": state}
        return _DECLARED[self.name].function(mrf, **self.options, **warm)

    def __repr__(self) -> str:
        defaults = _DECLARED[self.name].defaults
        changed = [f"{key}={value!r}" for key, value in self._options if value != defaults[key]]
        return f"Oracle({', '.join([repr(self.name), *changed])})"

    def tree_flatten(self) -> tuple[list, tuple]:
        """Flattens for JAX. Integers, strings and None are static, as they may set a shape."""
        leaves = {k: v for k, v in self._options if not isinstance(v, int | str | None)}
        return [leaves], (
            self.name,
            tuple((k, None if k in leaves else v) for k, v in self._options),
        )

    @classmethod
    def tree_unflatten(cls, static: tuple, children: Sequence[dict]) -> Self:
        """Rebuilds for JAX, without checks, because JAX may pass any object as a leaf."""
        oracle, (name, options) = object.__new__(cls), static
        vars(oracle).update(name=name, _options=tuple((dict(options) | children[0]).items()))
        return oracle


def as_oracle(spec: OracleLike) -> Callable[..., Inference]:
    """Converts a name or a built-in oracle function to an `Oracle`, and keeps other callables."""
    if not callable(spec):
        return Oracle(spec)
    names = [name for name, declared in _DECLARED.items() if declared.function is spec]
    return Oracle(names[0]) if names else hashable(spec)


def as_argument(oracle: Callable[..., Inference]) -> Callable[..., Inference]:
    """The oracle as a pytree, which a compiled program can take as an ordinary argument."""
    is_pytree = isinstance(oracle, Oracle | jax.tree_util.Partial)
    return oracle if is_pytree else jax.tree_util.Partial(hashable(oracle))
