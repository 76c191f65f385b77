"""What is known of the training labels."""

from typing import Any, NamedTuple

import numpy as np


class Truth(NamedTuple):
    """What y says of each example."""

    states: Any  # for each example [nodes]: the class; −1 if unknown, a set, or unseen in training
    allowed: np.ndarray | None = None  # [nodes of all examples, classes]; None if all are known

    def require_all(self) -> None:
        """Refuses unknown labels."""
        if self.allowed is not None:
            raise ValueError(
                "y has unknown labels or sets of classes, and this needs every label: use "
                "ChainSSVM, GraphSSVM, MultiLabelSSVM or MulticlassSVM to fit and score such data. "
                "If −1 or −100 is a class, list all classes in classes="
            )

    def labelled(self) -> np.ndarray:
        """[n]: whether anything is known of each example."""
        return self.agreement(np.zeros(sum(map(len, self.states)), int))[1] > 0

    def agreement(self, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[n] each: how many of the `classes` [nodes of all examples] are right, and how many
        could be wrong."""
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
        """`allowed`, even if all is known."""
        if self.allowed is not None:
            return self.allowed
        return np.concatenate(self.states)[:, None] == np.arange(classes)

    def by_example(self) -> Any:
        """An array for each example, with all that is known of it."""
        if self.allowed is None:
            return self.states
        return np.split(self.allowed, np.cumsum(list(map(len, self.states)))[:-1])

    def without(self, example: int, nodes: np.ndarray, classes: int) -> "Truth":
        """That example alone, with those of its nodes unknown."""
        states = self.states[example].copy()
        allowed = Truth(self.states, self.masks(classes)).by_example()[example].copy()
        states[nodes], allowed[nodes] = -1, True
        return Truth([states], allowed)
