"""What is known of the training labels."""

from typing import Any, NamedTuple

import numpy as np


class Truth(NamedTuple):
    """The labels of each example, some of which may be unknown or be sets of classes."""

    states: Any  # for each example [nodes]: the class; −1 if unknown, a set, or unseen in training
    allowed: np.ndarray | None = None  # [nodes of all examples, classes]; None if all are known

    def require_all(self) -> None:
        """Refuses unknown labels."""
        if self.allowed is not None:
            raise ValueError(
                "y has unknown labels or sets of classes, but this model needs every label; use "
                "ChainSSVM, GraphSSVM, MultiLabelSSVM or MulticlassSVM to fit and score such data. "
                "If −1 or −100 is a class, list all classes in classes="
            )

    def labelled(self) -> np.ndarray:
        """[n]: whether anything is known of each example."""
        return self.agreement(np.zeros(sum(map(len, self.states)), int))[1] > 0

    def agreement(self, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each example, how many of the predicted `classes` [nodes of all examples] are right,
        and how many of its nodes have a known label."""
        counted: Any
        if self.allowed is None:
            right, counted = np.concatenate(self.states) == classes, np.ones(len(classes), bool)
        else:
            counted = ~self.allowed.all(axis=1)
            right = self.allowed[np.arange(len(classes)), classes] & counted
        count = len(self.states)
        owners = np.arange(count).repeat(list(map(len, self.states)))
        return np.bincount(owners, right, count), np.bincount(owners, counted, count)

    def masks(self, classes: int) -> np.ndarray:
        """The mask `allowed`, which is built from `states` if all labels are known."""
        if self.allowed is not None:
            return self.allowed
        return np.concatenate(self.states)[:, None] == np.arange(classes)

    def by_example(self) -> Any:
        """Each example's classes or, if any label is unknown, its mask of allowed classes."""
        if self.allowed is None:
            return self.states
        return np.split(self.allowed, np.cumsum(list(map(len, self.states)))[:-1])

    def without(self, example: int, nodes: np.ndarray, classes: int) -> "Truth":
        """The labels of one example, with the given nodes made unknown."""
        states = self.states[example].copy()
        allowed = Truth(self.states, self.masks(classes)).by_example()[example].copy()
        states[nodes], allowed[nodes] = -1, True
        return Truth([states], allowed)
