"""The options and the `fit` that the structural SVMs over MRFs share."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from jssvm.choice import automatic_decoder, decoder_after, is_own
from jssvm.estimators.base import NetworkEstimator
from jssvm.estimators.fitting import automatic, cutting, sizes, stages, warm_start
from jssvm.estimators.fitting.cutting import Examples
from jssvm.estimators.fitting.problem import build_problem
from jssvm.estimators.fitting.stages import Callback
from jssvm.estimators.inputs import hosts
from jssvm.estimators.inputs.containers import listed
from jssvm.estimators.training_options import TrainingOptions
from jssvm.features import Fourier, Kernel, Nystroem
from jssvm.features.scaling import Scaling
from jssvm.inference import as_oracle
from jssvm.inference.oracle import OracleLike
from jssvm.inference.result import own_oracle
from jssvm.labels.unknown_marks import Label
from jssvm.losses.names import LossLike
from jssvm.models.base import Model
from jssvm.prediction.per_example import PerExample
from jssvm.prediction.questions import MaxMarginals
from jssvm.problems.prices import checked_sample_weight
from jssvm.problems.problem import Problem
from jssvm.runtime import limits
from jssvm.runtime.arrays import Matrix
from jssvm.runtime.options import COUNT, FLAG, NUMBER, at_least, check, one_of
from jssvm.selection import class_weights
from jssvm.selection.calibration import probabilities
from jssvm.selection.network_selector import NetworkSelector
from jssvm.selection.segments import may_help
from jssvm.selection.selector import Choices, is_auto
from jssvm.solvers.names import choose_solver
from jssvm.storage.checkpoint import Checkpoint
from jssvm.storage.destinations import FilePath
from jssvm.training.scale import warn_of_scale
from jssvm.training.stopping import Deadline


def not_offered(value: Any) -> Any:
    """A dataclass field that fixes an inherited option, and takes it out of the constructor."""
    return dataclasses.field(default=value, init=False)


def _offers_probabilities(estimator: "MaxMargin") -> bool:
    if not estimator.probability:
        raise AttributeError("predict_proba needs probability=True")
    return True


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class MaxMargin(NetworkEstimator, TrainingOptions):
    """The options, fitted attributes and methods that the estimators of built-in models share.

    They also have those of `TrainingOptions`. A fitted attribute that does not apply is absent.

    Args:
        oracle: The inference that training uses: `"exact"`, `"relaxed"`, `"graph_cut"`,
            `"greedy"`, `"lbp"`, `"combine"`, an `Oracle` or your own function. `"auto"` is exact on
            forests and on attractive graphs of two classes, and otherwise relaxed. Defaults to
            `"auto"`.
        decoder: The inference that prediction uses, with the same values. `"auto"` is the training
            oracle if that is your own function, and otherwise exact where that is affordable.
            Defaults to `"auto"`.
        loss: The loss Δ: `"hamming"` (the fraction of wrong nodes), `"hamming_count"` (their
            number), a `jssvm.Hamming` or `jssvm.CostMatrix`, `"f1"`, `"jaccard"`, `"subset"`, or a
            function of the counts of false positives and false negatives. `"auto"` is
            `"hamming_count"` for chains and graphs if C is `"auto"`, and otherwise `"hamming"`.
            Defaults to `"auto"`.
        rescaling: `"margin"` adds the loss to the required margin, and `"slack"` multiplies the
            hinge by it. Defaults to `"margin"`.
        kernel: The kernel on the node features: `"linear"`, `"poly"`, `"rbf"`, a
            `jssvm.features.Kernel` or a function. Defaults to `"linear"`.
        degree: The degree of the `"poly"` kernel, as in `SVC`. Defaults to `3`.
        gamma: The coefficient of the `"poly"` and `"rbf"` kernels, as in `SVC`. Defaults to
            `"scale"`.
        coef0: The constant term of the `"poly"` kernel, as in `SVC`. Defaults to `0.0`.
        feature_map: `"nystroem"`, `"fourier"` or an object from `jssvm.features`, to train on
            explicit features that approximate the kernel. Defaults to `None`.
        fit_intercept: Whether to add a constant feature of 1, whose weights are regularised like
            the rest. Defaults to `True`.
        scale: Whether to bring the columns of X to similar sizes, or a divisor for each column.
            Sparse data stays sparse, and `coef_` and all predictions are for X as you passed it.
            `"auto"` scales if C is `"auto"`, unless you give the kernel or its `gamma` yourself.
            Defaults to `"auto"`.
        class_weight: `"balanced"`, or a dict from classes to weights. For multi-label data its keys
            are labels, and a weight is that of the label being on. Each example's sample weight is
            multiplied by the mean weight of its nodes, and where an example has several nodes the
            fit also tunes `offsets_`. Defaults to `None`.
        probability: Whether to calibrate probabilities on held-out examples, for `predict_proba`.
            Defaults to `False`.
        devices: A count, `"all"` or a JAX mesh, to split the examples over. After
            `jax.distributed.initialize`, `"all"` spans the hosts, and each host passes its own
            examples. None uses one device. Defaults to `None`.

    Attributes:
        classes_ (ndarray): The sorted classes. For multi-label data, they are 0 to L − 1.
        n_features_in_ (int): The number of features.
        feature_names_in_ (ndarray): The names of the columns, if X was a data frame.
        oracle_ (str): The name of the training oracle.
        decoder_ (str): The name of the decoder. For graphs, `"auto"` chooses again for each new
            graph, and this is its choice for the largest training graphs.
        own_oracle_ (bool): True after training with your own oracle function.
        loss_ (str): The loss that `loss="auto"` chose.
        mean_ (ndarray): With scaling, training sees `(X - mean_) / scale_`.
        scale_ (ndarray): The divisor of each column.
        row_length_ (float): A further divisor of all features, so that long rows do not outweigh
            the intercept and the edges. The bounds are those of a fit on the divided rows, at
            `C_ * row_length_**2`.
        class_weight_ (ndarray): The weight of each class, or of each label being off and on.
        calibration_ (ndarray): With `probability=True`, the parameters of Platt's method. Its first
            two rows are the slopes and the intercepts.
    """

    oracle: OracleLike = "auto"
    loss: LossLike = "auto"
    rescaling: str = "margin"
    kernel: str | Kernel | Callable[..., Any] = "linear"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    feature_map: str | Nystroem | Fourier | None = None
    fit_intercept: bool = True
    scale: bool | str | ArrayLike = "auto"
    class_weight: str | Mapping[Label, float] | None = None
    probability: bool = False
    hidden_states: int = not_offered(1)

    _likelihood: ClassVar[bool] = False  # whether scores are in nats, and not in units of the loss
    _selector: ClassVar[type[NetworkSelector]] = NetworkSelector

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        node_weight: Any = None,
        groups: ArrayLike | None = None,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Chooses the options that are left open, and trains until the gap is at most `tol`.

        A fit that fails leaves the estimator as it was. Ctrl-C during the final training keeps the
        best model so far, with a warning and the status `"interrupted"`.

        Args:
            X: The n examples, in the form that the estimator's class describes.
            y: Their labels, of which some may be unknown.
            sample_weight: The n weights of the objective's mean.
            node_weight: The weight of each node or label in the loss, shaped like y.
            groups: A group for each example. The examples of a group are held out together.
            callback: A function that gets the best `Solution` after each step, and can stop the
                fit by returning True.
            checkpoint: A file in which to keep the progress. If it exists, the fit resumes from it.

        Returns:
            The estimator itself.

        Raises:
            ValueError: An option or the data is wrong. The message names the example, node and
                feature, counting from 0.
        """
        check(at_least(0), degree=self.degree)
        check(NUMBER | one_of("scale", "auto"), gamma=self.gamma)
        check(NUMBER, coef0=self.coef0)
        check(FLAG, fit_intercept=self.fit_intercept, probability=self.probability)
        if self._likelihood and node_weight is not None:
            raise ValueError("a CRF has no loss for node_weight to weigh: use sample_weight")
        X, y = listed(X), listed(y)
        with stages.begin(self, checkpoint) as (seed, deadline):
            last = warm_start.last_fit(self)
            self._keep(own_oracle_=is_own(self.oracle) or None)
            self._keep(n_pieces_=None, agreement_=None, schema_=None)
            decoder = None if self._decoder == "auto" else as_oracle(self._decoder)
            inputs = self._inputs(X, reset=True)
            truth = self._truth(y, inputs, reset=True)
            self._keep(hidden_states_=self._checked_hidden_states())
            if self._likelihood:
                truth.require_all()
            by_node = None if node_weight is None else self._by_node(listed(node_weight), inputs)
            whole = Examples(X, y, inputs, truth, sample_weight, by_node, groups)
            steering = {"callback": callback, "checkpoint": checkpoint}
            if self._fit_in_two_steps(whole, seed, deadline, **steering):
                return self
            data, owners = self._in_pieces(whole) or (whole, None)
            weights = self._weighed(data.truth.states, data.sample_weight)
            selector = self._selector_of(data, weights, last, seed, deadline)
            problem, file = selector.problem, None
            if checkpoint is not None:
                file = Checkpoint(
                    checkpoint, problem, data.inputs, data.truth.by_example(), weights
                )
            if not automatic.scales(self):
                warn_of_scale(problem)
            choices = stages.select(self, selector, file)
            self._keep_choices(choices)
            predictor = stages.train(self, choices, seed, deadline, last, callback, file).predictor
            offsets = None if choices.offsets is None else choices.offsets.repeat(self._hidden)
            self.predictor_ = dataclasses.replace(predictor, offsets=offsets)
            self.oracle_ = _name(cast(Problem, choices.problem).oracle)
            self.decoder_ = _name(decoder or automatic_decoder(problem.data.shapes[-1]))
            if owners is not None:
                cutting.report_for_sequences(self, whole, owners)
        return self

    def _fit_in_two_steps(
        self, data: Examples, seed: int, deadline: Deadline, **steering: Any
    ) -> bool:
        """Runs `few_labels.fit` if that suits the data, and returns whether it did."""
        return False

    def _in_pieces(self, data: Examples) -> tuple[Examples, np.ndarray] | None:
        """The result of `cutting.in_pieces`, or None if the examples are to stay whole."""
        return None

    def _tries_segments(self, data: Examples, last: BaseEstimator | None) -> bool:
        """Whether the search also tries a model with segments."""
        return False

    def _selector_of(
        self,
        data: Examples,
        weights: ArrayLike | None,
        last: BaseEstimator | None,
        seed: int,
        deadline: Deadline,
    ) -> NetworkSelector:
        """Builds the training problem, and the selector that searches on it.

        `weights` are from `_weighed`, and `last` is from `warm_start.last_fit`.
        """
        tries_segments = self._tries_segments(data, last)
        model = self._model(data.inputs, data.truth.states, weights)
        scaling, length = None, None
        if automatic.scales(self) or tries_segments:
            rows = automatic.features(model, data.inputs)
            scaling = automatic.scaling(self, rows, weights)
            length = automatic.row_length(self, rows.matrix, scaling)
            tries_segments = tries_segments and may_help(
                scaling(rows.matrix) if scaling else rows.matrix, data.truth.states
            )
            del rows  # the problem makes its own copy, and they can be large
        self._keep_chosen(model, scaling)
        build = functools.partial(
            build_problem, self, seed=seed, scaling=scaling, row_length=length or 1.0
        )
        problem = build(data.inputs, data.truth, weights, data.node_weight)
        sizes.check_solver_state(problem, choose_solver(self.solver, problem))
        return self._selector(
            problem=problem,
            X=data.X,
            y=data.y,
            sample_weight=data.sample_weight,
            groups=data.groups,
            inputs=data.inputs,
            truth=data.truth,
            build=build,
            classes=self.classes_,
            hidden=self._hidden,
            decoder=self._decoder,
            likelihood=self._likelihood,
            class_weights=getattr(self, "class_weight_", None),
            calibrates=bool(self.probability),
            chooses_edges=is_auto(automatic.edges(self)),
            tries_segments=tries_segments,
            tries_negative_weight=automatic.tries_negative_weight(self),
            row_length=length,
            **stages.selector_options(self, problem, last, seed, deadline),
        )

    def _keep_chosen(self, model: Model, scaling: Scaling | None) -> None:
        """Sets the attributes of what is chosen before the search."""
        self._keep(loss_=automatic.loss(self, model) if is_auto(self.loss) else None)
        self._keep(scale_=scaling and scaling.scale, mean_=scaling and scaling.mean)

    def _keep_choices(self, choices: Choices) -> None:
        """Sets the attributes of what the search chose, except C and the predictor."""
        self._keep(calibration_=choices.calibration, row_length_=choices.row_length)

    @property
    def _decoder(self) -> OracleLike:
        # The fitted attribute decides, so that a stored estimator keeps predicting as it did.
        return decoder_after(self.oracle if hasattr(self, "own_oracle_") else None, self.decoder)

    def _keep(self, **fitted: object) -> None:
        """Sets optional fitted attributes. None removes one that an earlier fit has left."""
        for name, value in fitted.items():
            self.__dict__.pop(name, None)
            if value is not None:
                setattr(self, name, value)

    def _checked_hidden_states(self) -> int | None:
        """The number of hidden states for each class, or None if it is 1."""
        check(COUNT, hidden_states=self.hidden_states)
        if (count := int(self.hidden_states)) == 1:
            return None
        limits.CLASSES.check(len(self.classes_) * count, "classes × hidden_states: ")
        if hosts.are_several(self.devices):
            raise ValueError("hidden_states needs one host, because it clusters all the nodes")
        return count

    def _weighed(self, states: Any, sample_weight: ArrayLike | None) -> ArrayLike | None:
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
        """`node_weight`, in the order of the model's nodes."""
        return node_weight

    def _names(self) -> tuple[list[Any], list[Any]]:
        """The names by which a loss may refer to the binary labels, and to the states."""
        return [], self.classes_.tolist()

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any, *, known: Any = None) -> Any:
        """Returns probabilities that were calibrated on held-out examples.

        It needs `probability=True`. The probabilities estimate frequencies, whatever `scoring` and
        `class_weight` are, so `predict` can differ from the likeliest answer.

        Args:
            X: The examples.
            known: Labels to hold fixed, as in `predict`.

        Returns:
            The probability of each label being on, or of each class, shaped like the result of
                `predict_marginals`.
        """
        self._fitted()
        if not hasattr(self, "calibration_"):
            raise ValueError("the model was fitted without probability=True: fit it again")
        return self._probabilities(X, known)

    def _probabilities(self, X: Any, known: Any) -> Any:
        margins = self._ask(MaxMarginals(), X, known)
        model, calibration = self.predictor_.model, self.calibration_
        if model.rows_vary:
            return PerExample(probabilities(each, calibration, binary=False) for each in margins)
        return probabilities(margins, calibration, binary=not model.nodes_vary)

    @property
    def offsets_(self) -> np.ndarray:
        """What is added to each label's or class's score before decoding.

        The fit tunes it for `scoring` or `class_weight`, and it is otherwise 0. `coef_`,
        `intercept_` and the bounds do not include it.
        """
        offsets = self._fitted().offsets
        return np.zeros(len(self._output_names())) if offsets is None else offsets[:: self._hidden]

    @property
    def support_vectors_(self) -> Matrix:
        """With a kernel, the training rows that prediction needs, after any scaling."""
        if self._fitted().support is None:
            raise AttributeError("support_vectors_ exists only with a kernel and no feature map")
        return self.predictor_.support


def _name(oracle: object) -> str:
    return "exact" if oracle is own_oracle else getattr(oracle, "name", "function")
