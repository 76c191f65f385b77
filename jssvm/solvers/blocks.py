"""The support of the dual, packed into blocks of one shape for `frank_wolfe`.

A block holds a few examples' constraints, and names the rows of the scores that those touch. Rows
where every constraint agrees with the truth are in no block, and cost nothing.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jssvm.problems.margin import MarginProblem
from jssvm.problems.score_maps import Scores
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, matmul, runs
from jssvm.solvers.working_sets import WorkingSets

_GROWTH = 4  # from one size of block to the next, for examples too large; each size is compiled
_CHUNK_ENTRIES = 2**17  # in the blocks that one call visits


class Blocks(NamedTuple):
    """A chunk of B blocks for each device. E examples with S slots share R rows and N entries."""

    rows: Any  # [B, R]: of the score map
    constraints: Any  # [B, N]: each entry's, from 0 to E·S − 1
    parts: Any  # [B, N]: each entry's, among the scores of these rows and the shared ones
    values: Any  # [B, N]
    prices: Any  # [B, E]; 0 is padding
    losses: Any  # [B, E, S]
    gram: Any  # [B, E, S, S]
    used: Any  # [1]: the blocks to visit, which are as many on every device
    row_gram: Any = None  # [B, R, R], if the host has worked it out

    def times_row_gram(self, change: Scores) -> Scores:
        """`RowScores.gram` for one block."""
        return Scores(matmul(self.row_gram, change.rows), change.shared)


class Chunk(NamedTuple):
    """Blocks, and whose they are."""

    blocks: Blocks  # on the devices
    examples: np.ndarray  # [B, E]; −1 is padding
    visits: int  # `Blocks.used`
    moves: int  # to make in a block


def pack(
    problem: Any, sets: WorkingSets, batch_size: int, random: np.random.Generator
) -> Iterator[Chunk]:
    """The examples that have a price and any constraint, in random order."""
    (count, slots), shards = sets.alpha.shape, devices.local_shards(problem.mesh)
    rows, width, shared = problem.shape
    part, example = (
        sets.vectors.indices % (rows * width + shared),
        _of_entries(sets, np.arange(count)),
    )
    own = part < rows * width
    # Each example's distinct rows, which no other example has.
    row = part[own] // width + example[own] // (count // shards) * rows
    owner = np.full(shards * rows, -1)
    owner[row] = example[own]
    touched = np.flatnonzero(owner >= 0)
    touched = touched[np.argsort(owner[touched], kind="stable")]
    row_example = owner[touched]
    counts = (np.bincount(i, minlength=count) for i in (row_example, example))
    sizes = np.stack([np.ones(count, int), *counts], axis=1)
    rank = np.arange(len(touched)) - np.searchsorted(row_example, row_example)
    slot = np.repeat(np.arange(count * slots, dtype=np.int32) % slots, np.diff(sets.vectors.indptr))

    waiting = (problem.prices > 0) & sets.occupied
    growth = 1
    while problem.sum(waiting.sum()):
        room, entries, moves = problem.data.score_map.block_size(growth)
        capacities = batch_size, min(room, rows), entries
        fits = waiting & np.all(sizes <= capacities, axis=1)
        waiting &= ~fits
        block, place, used = _deal(problem, sizes, fits, capacities, random)
        per_chunk = max(_CHUNK_ENTRIES // entries, 1)
        calls, growth = -(-used // per_chunk), growth * _GROWTH
        if not calls:
            continue
        # Blocks are numbered by call, then by device, then in the order of their visits.
        shard = np.arange(count) // (count // shards)
        block = (block // per_chunk * shards + shard) * per_chunk + block % per_chunk
        total = calls * shards * per_chunk
        members = np.full((total, batch_size), -1)
        members[block[fits], place[fits, 0]] = np.flatnonzero(fits)

        local_row = np.zeros(shards * rows, np.int32)
        local_row[touched] = place[row_example, 1] + rank
        inside, block_rows = touched[fits[row_example]], np.zeros((total, capacities[1]), np.int32)
        block_rows[block[owner[inside]], local_row[inside]] = inside % rows
        local_part = part + (capacities[1] - rows) * width
        local_part[own] = local_row[row] * width + part[own] % width

        # An example's entries lie together, both in its set and in its block.
        filled = np.bincount(block[fits], sizes[fits, 2], total)[:, None] > np.arange(capacities[2])
        order = np.flatnonzero(fits)[np.lexsort((place[fits, 0], block[fits]))]
        lengths = sizes[order, 2]
        source = np.repeat(
            sets.vectors.indptr[order * slots] - (np.cumsum(lengths) - lengths), lengths
        )
        source += np.arange(len(source))
        lists = [np.zeros(filled.shape, t) for t in (np.int32, np.int32, default_float())]
        columns = _of_entries(sets, place[:, 0] * slots) + slot, local_part, sets.vectors.data
        for array, values in zip(lists, columns, strict=True):
            array[filled] = values[source]
        prices = np.where(members >= 0, problem.prices[members], 0)
        floats = (
            a.astype(default_float(), copy=False)
            for a in (prices, sets.losses[members], sets.gram[members])
        )
        arrays = (np.split(array, calls) for array in (members, block_rows, *lists, *floats))
        for call, (examples, *some) in enumerate(zip(*arrays, strict=True)):
            visits = min(used - call * per_chunk, per_chunk)
            grams = problem.data.block_grams(some[0], visits)
            blocks = Blocks._make([*some, np.full(shards, visits, np.int32), grams])
            placed = devices.place(problem.mesh, blocks, devices.SHARDED)
            yield Chunk(placed, examples, visits, moves)


def _of_entries(sets: WorkingSets, numbers: np.ndarray) -> np.ndarray:
    """For each entry of the sets' vectors, its example's one of the `numbers` [n]."""
    return np.repeat(numbers.astype(np.int32), np.diff(sets.vectors.indptr[:: sets.alpha.shape[1]]))


def _deal(
    problem: MarginProblem, sizes: np.ndarray, chosen: np.ndarray, capacities: tuple, random: Any
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each `chosen` example's block on its device, the `sizes` [n, 3] of those before it there, and
    the most blocks that any device has."""
    block, place = np.zeros(len(sizes), int), np.zeros_like(sizes)
    for own in np.split(np.arange(len(sizes)), devices.local_shards(problem.mesh)):
        order = random.permutation(own[chosen[own]])
        block[order] = runs(sizes[order], capacities)
        before = np.cumsum(sizes[order], axis=0) - sizes[order]
        place[order] = before - before[np.searchsorted(block[order], block[order])]
    used = devices.over_hosts(problem.mesh, block[chosen].max(initial=-1) + 1).max()
    return block, place, int(used)
