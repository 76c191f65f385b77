"""What can be asked of each example's MRF."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jssvm import inference
from jssvm.choice import fitting_oracle
from jssvm.inference.oracle import OracleLike
from jssvm.inference.result import ask
from jssvm.runtime.padding import padded_size
from jssvm.structures import MRF

Answers = dict[str, Array]


@dataclasses.dataclass(frozen=True)
class Question(abc.ABC):
    """Equal questions share their compiled programs."""

    per_node: ClassVar[tuple[str, ...]] = ()  # the answers whose first axis is the nodes

    @property
    def passes_messages(self) -> bool:
        """Whether it is answered on a forest by passing messages, and never by enumeration."""
        return False

    @property
    def cost(self) -> int:
        """Its work, as a multiple of that of decoding."""
        return 1

    @abc.abstractmethod
    def __call__(self, mrf: MRF, forest: bool, labels: Any) -> Answers:
        """The answers for one MRF. Its padding nodes are held in state 0, and labelled −1."""

    def for_labels(self, answers: Answers) -> Answers:
        """The answers for binary labels, from those for their graph of states off and on."""
        return answers


@dataclasses.dataclass(frozen=True)
class Decode(Question):
    """The best labelling that a decoder finds, and how good it is."""

    decoder: OracleLike  # "auto" is the only name that it takes

    per_node = ("labels", "fractions")

    @property
    def name(self) -> str | None:
        """The decoder's; None for a user's function."""
        if isinstance(self.decoder, inference.Oracle):
            return self.decoder.name
        return "auto" if self.decoder == "auto" else None

    @property
    def passes_messages(self) -> bool:
        return self.name in ("auto", "exact", "relaxed", "tree")

    def __call__(self, mrf: MRF, forest: bool, labels: None) -> Answers:
        answer = ask(fitting_oracle(self.decoder, mrf, forest), mrf)
        integral = jnp.all(answer.marginals.node == mrf.indicators(answer.labels).node)
        return {
            "labels": answer.labels,
            "fractions": mrf.of_states(answer.marginals),
            "allowed": mrf.score(answer.labels) > -jnp.inf,
            "impossible": answer.bound == -jnp.inf,
            "proved": integral & (answer.bound <= answer.score),
        }

    def for_labels(self, answers: Answers) -> Answers:
        return answers | {"fractions": answers["fractions"][:, 1]}


@dataclasses.dataclass(frozen=True)
class Probabilities(Question):
    """The node marginals [V, K], or [L] of each label being on."""

    per_node = ("answer",)
    passes_messages = True

    def __call__(self, mrf: MRF, forest: bool, labels: None) -> Answers:
        answer = mrf.of_states(inference.marginals(mrf))
        return {"answer": answer, "possible": (answer.ndim == 1) | (answer.max() > 0)}

    def for_labels(self, answers: Answers) -> Answers:
        return answers | {"answer": answers["answer"][:, 1]}


@dataclasses.dataclass(frozen=True)
class MaxMarginals(Question):
    """The best scores [V, K] with each node in each state, or [L] with a label on minus off."""

    per_node = ("answer",)
    passes_messages = True

    def __call__(self, mrf: MRF, forest: bool, labels: None) -> Answers:
        answer = inference.max_marginals(mrf)
        return {"answer": answer, "possible": (answer.ndim == 1) | (answer.max() > -jnp.inf)}

    def for_labels(self, answers: Answers) -> Answers:
        return answers | {"answer": answers["answer"][:, 1] - answers["answer"][:, 0]}


@dataclasses.dataclass(frozen=True)
class TopK(Question):
    """The k best labellings [V, k] and their scores [k]."""

    k: int

    per_node = ("labels",)

    @classmethod
    def at_least(cls, k: int) -> "TopK":
        """The question for the next power of 4, and at least 16, since each k is a program."""
        return cls(padded_size(k, least=16, base=4))

    @property
    def cost(self) -> int:
        return self.k

    def __call__(self, mrf: MRF, forest: bool, labels: None) -> Answers:
        try:
            found, scores = inference.top_k(mrf, self.k)
        except ValueError:
            raise ValueError(
                "predict_top_k takes chains, and other examples with at most 2^26 labellings "
                "(26 binary labels): use predict"
            ) from None
        return {"labels": found.T, "scores": scores}
