"""Inference in a small, fixed set of compiled shapes.

An example is padded to a size that depends on it alone, and each size has one program, which takes
a fixed number of examples: a block. So an answer does not depend on what else was asked.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh
from numpy.typing import DTypeLike

from jssvm.inference.algorithms.reach import (
    AFFORDABLE_LABELLINGS,
    MOST_LABELLINGS,
    count_labellings,
)
from jssvm.models.base import Model, is_forest
from jssvm.prediction.questions import Question
from jssvm.prediction.request import Part, Request
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float
from jssvm.runtime.devices import PerDevice
from jssvm.runtime.padding import padded, stacked
from jssvm.runtime.pytree import Tree
from jssvm.structures import MRF, pairwise_mrf

# Compiling costs far more than padding a small example, so the first sizes are far apart.
_SIZES = np.array([16] + [2**power for power in range(6, 32)])
# One padding node multiplies the work of enumeration by K, so sizes stop at these labellings too.
_LABELLINGS = (2**10, AFFORDABLE_LABELLINGS, 2**23, MOST_LABELLINGS)
# The work in a block: enough to outweigh a call's cost, and little enough for a single example.
_CPU_CELLS, _ACCELERATOR_CELLS = 2**18, 2**24
_MOST_EXAMPLES = 4096  # in a block, however small they are
_LABELLINGS_A_CELL = 16  # enumeration's inner loop is about that much quicker than a message's
_LOOPY_COST = 16  # an iterative method visits each cell many times
_BLOCKS_AT_ONCE = 64  # packed together, and queued on the device
# Each program holds memory, so a long-lived server keeps only those that it used last.
_MOST_PROGRAMS = 128

_lock = threading.RLock()  # so that two threads do not each make the same program


def ask(question: Question, request: Request, examples: np.ndarray) -> Iterator[Part]:
    """Yields the answers of those examples, in parts that each have one padded shape."""
    edge = jax.device_put(jax.tree.map(lambda w: np.asarray(w, default_float()), request.edge))
    local = None if request.mesh is None else tuple(request.mesh.local_devices)
    shapes, group = _shapes(question, request, examples)
    for index, (rows, edges, forest) in enumerate(shapes):
        members = examples[group == index]
        scores = jax.ShapeDtypeStruct((1, rows, request.scores.shape[1]), request.scores.dtype)
        signature = _signature((scores, request.unpacked.stack(members[:1], rows, edges), edge))
        with _lock:
            program = _program(_Ask(question, request.model, bool(forest)), signature, local)
        for start in range(0, len(members), _BLOCKS_AT_ONCE * program.block):
            some = members[start : start + _BLOCKS_AT_ONCE * program.block]
            leaves, tree = jax.tree.flatten(_packed(request, some, rows, edges, program))
            blocks = zip(*(np.split(a, len(a) // program.block) for a in leaves), strict=True)
            found = [program.call(edge, jax.tree.unflatten(tree, block)) for block in blocks]
            answers = {
                name: np.concatenate([block[name] for block in found])[: len(some)]
                for name in found[0]
            }
            per_node = {name: answers.pop(name) for name in question.per_node}
            yield Part(some, answers, per_node)


def _shapes(question: Question, request: Request, examples: np.ndarray) -> tuple[list, np.ndarray]:
    """The distinct (rows, edges, whether a forest) to pad to, and which each example takes."""
    model, unpacked = request.model, request.unpacked
    if not model.rows_vary:
        return [(1, 0, unpacked.forest)], np.zeros(len(examples), int)
    sizes = unpacked.sizes[examples]
    rows, edges = _SIZES[np.searchsorted(_SIZES, sizes)].T
    forest = np.full(len(examples), unpacked.forest)
    if not model.is_chain:
        if not unpacked.forest:
            graphs = (model.graph(request.inputs[i])[0] for i in examples.tolist())
            forest = np.array(list(map(is_forest, sizes[:, 0], graphs)))
        limits = _enumerable_nodes(request.scores.shape[1])
        enumerated = (sizes[:, 0] <= limits[-1]) & ~(forest & question.passes_messages)
        rows[enumerated] = limits[np.searchsorted(limits, sizes[enumerated, 0])]
        # With room for a grid's two edges a node, the nodes alone set the shape of most graphs.
        edges = np.maximum(np.maximum(edges, _SIZES[1]), 2 * rows)
    shapes, group = np.unique(np.stack([rows, edges, forest], 1), axis=0, return_inverse=True)
    return shapes.tolist(), group.ravel()


@functools.cache
def _enumerable_nodes(states: int) -> np.ndarray:
    """For each of `_LABELLINGS`, the most nodes that stay within it."""
    return np.array([max(sum(states**n <= most for n in range(1, 65)), 1) for most in _LABELLINGS])


@dataclasses.dataclass(frozen=True)
class _Ask:
    """A question, for one example of a model."""

    question: Question
    model: Model
    forest: bool

    @functools.cached_property
    def labels_as_graph(self) -> bool:
        """Whether binary labels are given as a graph, which needs no score for every pair."""
        if not (self.forest and self.question.passes_messages) or self.model.pairs is None:
            return False
        return 2 ** self.model.zeros(0).node.shape[1] > AFFORDABLE_LABELLINGS

    def mrf(self, scores: Array, structure: Tree, edge: Tree) -> MRF:
        if self.labels_as_graph:
            node = jnp.stack([jnp.zeros_like(scores[0]), scores[0]], axis=1)
            tables = jnp.zeros((len(edge), 2, 2), edge.dtype).at[:, 1, 1].set(edge)
            return pairwise_mrf(node, np.asarray(self.model.pairs), tables, forest=True)
        mrf = self.model.mrf(scores, edge, structure)
        return mrf.as_forest() if self.forest else mrf

    def __call__(self, edge: Tree, example: tuple) -> dict[str, Array]:
        scores, structure, allowed, labels = example
        mrf = self.mrf(scores, structure, edge).restricted(allowed)
        answers = self.question(mrf, self.forest, labels)
        return self.question.for_labels(answers) if self.labels_as_graph else answers

    def cells(self, shape: MRF) -> int:
        """The work for one MRF of that shape."""
        if self.model.is_chain or (shape.acyclic and self.question.passes_messages):
            return shape.cells * self.question.cost
        labellings = count_labellings(len(shape.node), shape.states)
        enumerated = labellings <= (AFFORDABLE_LABELLINGS if shape.dense else MOST_LABELLINGS)
        cells = shape.cells * (1 if shape.dense else _LOOPY_COST) * self.question.cost
        return cells + enumerated * labellings // _LABELLINGS_A_CELL


class _Program(NamedTuple):
    call: Callable[[Tree, tuple], dict[str, Array]]  # of the edge weights and a block
    block: int  # examples, on all devices
    nodes: int
    states: int


def _signature(arrays: Tree) -> tuple:
    leaves, tree = jax.tree.flatten(arrays)
    return tree, tuple((a.shape, jax.dtypes.canonicalize_dtype(a.dtype)) for a in leaves)


@functools.lru_cache(_MOST_PROGRAMS)
def _program(one: _Ask, signature: tuple, local: tuple | None) -> _Program:
    """A program of its own for each shape, which JAX frees when it leaves this cache."""
    tree, leaves = signature

    def first(scores: Array, structure: Tree, edge: Tree) -> MRF:
        return one.mrf(scores[0], jax.tree.map(lambda leaf: leaf[0], structure), edge)

    shape = jax.eval_shape(first, *tree.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in leaves))
    fitting = (_CPU_CELLS if devices.on_cpu() else _ACCELERATOR_CELLS) // one.cells(shape)
    block = min(1 << max(fitting.bit_length() - 1, 0), _MOST_EXAMPLES)

    @devices.program
    def many(edge: Tree, examples: PerDevice) -> PerDevice:
        return PerDevice(jax.vmap(functools.partial(one, edge))(examples.rows))

    def call(edge: Tree, examples: tuple) -> dict[str, Array]:
        return many(mesh, edge, PerDevice(examples)).rows

    mesh = Mesh(np.array(local), (devices.AXIS,)) if local else None
    block *= devices.local_shards(mesh)
    return _Program(call, block, len(shape.node), shape.states)


def _packed(request: Request, some: np.ndarray, rows: int, edges: int, program: _Program) -> tuple:
    """The scores, structure, allowed states and labels of those examples, in full blocks.

    Padding examples and padding nodes are held in state 0, which leaves nothing to search, and no
    labelling to find twice.
    """
    count, spare = len(some), -len(some) % program.block
    examples = request.unpacked.pack(np.append(some, np.full(spare, -1)), rows, edges)

    def by_node(arrays: Sequence[np.ndarray], fill: int, dtype: DTypeLike) -> np.ndarray:
        if isinstance(arrays, np.ndarray) and arrays.shape[1:2] == (program.nodes,):
            return arrays[some]
        return stacked([arrays[i] for i in some], program.nodes, fill, dtype)

    allowed = np.zeros((count + spare, program.nodes, program.states), bool)
    allowed[:count] = True if request.allowed is None else by_node(request.allowed, True, bool)
    if request.model.rows_vary:
        allowed[:count, :, 1:] &= examples.rows[:count, :, None] >= 0
    allowed[count:, :, 0] = True
    labels = None
    if request.labels is not None:
        labels = np.full(allowed.shape[:2], -1, np.int32)
        labels[:count] = by_node(request.labels, -1, np.int32)
    return padded(request.scores, examples.rows), examples.structure, allowed, labels
