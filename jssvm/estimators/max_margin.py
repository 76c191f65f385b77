"""The options and the `fit` that the structural SVMs over MRFs share."""

import dataclasses
import functools
import os
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from jssvm.choice import automatic_decoder, decoder_after, is_own
from jssvm.estimators import hosts, partial, sizes
from jssvm.estimators.base import Structured
from jssvm.estimators.certified import Callback, Certified
from jssvm.estimators.forms import listed
from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.inference import as_oracle
from jssvm.labels.truth import Truth
from jssvm.losses.names import as_loss
from jssvm.models import MultiLabel
from jssvm.prediction.per_example import PerExample
from jssvm.prediction.questions import MaxMarginals
from jssvm.problems.margin import checked_sample_weight
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.runtime.options import FLAG, NUMBER, at_least, check, one_of
from jssvm.selection import class_weights
from jssvm.selection.calibration import probabilities
from jssvm.selection.network_selector import NetworkSelector
from jssvm.selection.selector import is_auto, is_searched
from jssvm.solvers.names import choose_solver
from jssvm.storage.checkpoint import Checkpoint
from jssvm.training.scale import warn_of_scale

_FEATURE_MAPS = {"nystroem": Nystroem, "fourier": Fourier}


def _offers_probabilities(estimator: Any) -> bool:
    if not estimator.probability:
        raise AttributeError("predict_proba needs probability=True")
    return True


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class MaxMargin(Structured, Certified):
    """docs/estimators.md has the options and the fitted attributes."""

    oracle: Any = "auto"
    loss: Any = "hamming"
    rescaling: str = "margin"
    kernel: Any = "linear"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    feature_map: Any = None
    fit_intercept: bool = True
    class_weight: Any = None
    probability: bool = False

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        node_weight: Any = None,
        groups: Any = None,
        callback: Callback | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Trains to `tol`. A fit that fails leaves the estimator as it was.

        Ctrl-C ends the fit with the best model so far, a warning and the status "interrupted".

        Args:
          X, y: the examples and their labels. y may have the form of `known`, with unknown ones.
          sample_weight: [n], the weights of the objective's mean.
          node_weight: shaped like y, the weight of each node or label in the loss.
          groups: [n], for `cv`: a group's examples are held out together.
          callback: as in `jssvm.solve`.
          checkpoint: a file in which to keep the fit's progress, and to resume from if it exists.
        """
        check(at_least(0), degree=self.degree)
        check(NUMBER | one_of("scale", "auto"), gamma=self.gamma)
        check(NUMBER, coef0=self.coef0)
        check(FLAG, fit_intercept=self.fit_intercept, probability=self.probability)
        if self._likelihood and node_weight is not None:
            raise ValueError("node_weight weighs a loss, and a likelihood has none")
        X, y = listed(X), listed(y)
        with self._fitting() as seed:
            self._keep(own_oracle_=is_own(self.oracle) or None)
            decoder = None if self._decoder == "auto" else as_oracle(self._decoder)
            self.__dict__.pop("schema_", None)
            inputs = self._inputs(X, reset=True)
            truth = self._truth(y, inputs, reset=True)
            if self._likelihood:
                truth.require_all()
            weights = self._weighed(truth.states, sample_weight)
            by_node = None if node_weight is None else self._by_node(listed(node_weight), inputs)
            problem = self._problem(inputs, truth, weights, by_node, seed=seed)
            sizes.check_solver_state(problem, choose_solver(self.solver, problem))
            file = None
            if checkpoint is not None:
                file = Checkpoint(checkpoint, problem, inputs, truth.by_example())
            warn_of_scale(
                problem, None if is_searched(self.C) else self.C, likelihood=self._likelihood
            )
            selector = NetworkSelector(
                problem=problem,
                X=X,
                y=y,
                sample_weight=sample_weight,
                groups=groups,
                inputs=inputs,
                truth=truth,
                build=functools.partial(self._problem, seed=seed),
                classes=self.classes_,
                hidden=self._hidden,
                decoder=self._decoder,
                likelihood=self._likelihood,
                class_weights=getattr(self, "class_weight_", None),
                calibrates=bool(self.probability),
                chooses_edges=is_auto(getattr(self, "edges", None)),
                **self._selector_options(seed),
            )
            choices, last = self._select(selector, file), getattr(self, "predictor_", None)
            predictor = self._solve(choices, seed, last, callback, file).predictor
            offsets = None if choices.offsets is None else choices.offsets.repeat(self._hidden)
            self.predictor_ = dataclasses.replace(predictor, offsets=offsets)
            self._keep(calibration_=choices.calibration, row_length_=choices.row_length)
            self.oracle_ = _name(choices.problem.oracle)
            self.decoder_ = _name(decoder or automatic_decoder(problem.data.shapes[-1]))
        return self

    @property
    def _decoder(self) -> Any:
        # It goes by the fit, so that a stored estimator predicts as it did when it was stored.
        return decoder_after(self.oracle if hasattr(self, "own_oracle_") else None, self.decoder)

    def _keep(self, **fitted: Any) -> None:
        """Sets the attributes that only some options give, and drops those of an earlier fit."""
        for name, value in fitted.items():
            self.__dict__.pop(name, None)
            if value is not None:
                setattr(self, name, value)

    def _weighed(self, states: Any, sample_weight: Any) -> Any:
        """The sample weights, times each example's mean class weight."""
        table, option = None, self.class_weight
        if option is not None:
            names = getattr(self, "label_names_", None)
            table = class_weights.class_weights(option, states, self.classes_.tolist(), names)
            sample_weight = checked_sample_weight(sample_weight, len(states))
            sample_weight = sample_weight * class_weights.of_examples(table, states)
        self._keep(class_weight_=table)
        return sample_weight

    def _by_node(self, node_weight: Any, inputs: Any) -> Any:
        """The weights, in the order of the model's nodes."""
        return node_weight

    def _names(self) -> tuple[list[Any], list[Any]]:
        """What a loss may call the binary labels, if there are any, and the states."""
        return [], self.classes_.tolist()

    def _problem(
        self,
        inputs: Any,
        truth: Truth,
        sample_weight: Any,
        node_weight: Any,
        *,
        seed: int,
        edges: np.ndarray | None = None,
        row_length: float = 1.0,
    ) -> Problem:
        feature_map, kernel, states = self.feature_map, self.kernel, truth.states
        if isinstance(feature_map, str) and feature_map in _FEATURE_MAPS:
            feature_map = _FEATURE_MAPS[feature_map](seed=seed)
        if not isinstance(kernel, Kernel):
            settings = {name: getattr(self, name) for name in ("degree", "gamma", "coef0")}
            kernel = None if kernel == "linear" else Kernel(kernel, **settings)
        model, width = self._model(inputs, states, sample_weight), self.n_features_in_
        if edges is not None:  # the search for `edges="auto"` found these
            model = MultiLabel(len(self.classes_), edges=edges)
        if len(set(hosts.from_all(self.devices, f"{model}{width}"))) > 1:
            raise ValueError("the hosts differ in their options, features or labels")
        rows = sum(self._node_counts(inputs) or [len(states)])
        sizes.check_weights(model, rows, width, kernel, feature_map)
        loss = as_loss(self.loss).numbered(*self._names())
        latent = any(hosts.from_all(self.devices, self._hidden > 1 or truth.allowed is not None))
        if latent:
            allowed = truth.masks(len(self._names()[1]))
            loss = partial.loss_of_states(loss, allowed.shape[1], self._hidden)
            states = partial.first_completions(model, inputs, allowed, self._hidden, seed)
        problem = Problem(
            model,
            inputs,
            states,
            loss=loss,
            rescaling=self.rescaling,
            oracle=self.oracle,
            kernel=kernel,
            feature_map=feature_map,
            intercept=self.fit_intercept,
            row_length=row_length,
            sample_weight=sample_weight,
            node_weight=node_weight,
            mesh=devices.as_mesh(self.devices),
        )
        if not latent:
            return problem
        return partial.partly_labelled(problem, allowed.repeat(self._hidden, axis=1), self._decoder)

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any, *, known: Any = None) -> Any:
        """Calibrated probabilities: [n, L] of each label being on, or [V, K] for each example."""
        model, calibration = self._fitted().model, getattr(self, "calibration_", None)
        if calibration is None:
            raise ValueError("the model was fitted without probability=True: fit it again")
        margins = self._ask(MaxMarginals(), X, known)
        if model.rows_vary:
            return PerExample(probabilities(each, calibration, binary=False) for each in margins)
        return probabilities(margins, calibration, binary=not model.nodes_vary)

    @property
    def offsets_(self) -> np.ndarray:
        """[labels or classes]: what `scoring` or `class_weight` adds to the node scores."""
        offsets = self._fitted().offsets
        return np.zeros(len(self.classes_)) if offsets is None else offsets[:: self._hidden]

    @property
    def support_vectors_(self) -> Any:
        """With a kernel, the feature rows that prediction needs."""
        if self._fitted().support is None:
            raise AttributeError("support_vectors_ exists only with a kernel and no feature map")
        return self.predictor_.support


def _name(oracle: Any) -> str:
    return getattr(oracle, "name", "function")
