"""What every experiment shares: flags, resumable cells, worker processes, tables and figures.

A script cuts its work into *cells*: calls of one module-level function with settings that JSON
can hold, each returning a dictionary. A finished cell is stored under a hash of its settings, so
running the script again computes only what is missing.

    def fit(*, dataset: str, seed: int) -> dict[str, Any]: ...

    def main(run: Run) -> None:
        cells = run.cells(fit, [{"dataset": name, "seed": run.seed} for name in run.datasets])
        run.write_json(cells)
        run.write_table(["Data", "Loss"], [[cell["dataset"], cell["loss"]] for cell in cells])

    if __name__ == "__main__":
        launch("name", main, datasets=["scene", "yeast"], quick_datasets=["synth2"])
"""

import collections
import dataclasses
import hashlib
import json
import math
import multiprocessing
import os
import platform
import sys
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from absl import app, flags, logging
from tqdm.auto import tqdm

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from jssvm import Fit

Settings = Mapping[str, Any]
Batch = dict[Path, Settings]  # cells for one worker, by the file that will store each
Cell = dict[str, Any]  # the settings, what the function returned, `wall_seconds` and `cpu_seconds`


@dataclasses.dataclass
class Run:
    """One run of a script: its flags, and the folder that it fills."""

    name: str
    output: Path
    datasets: Sequence[str] = ()
    seed: int = 0
    quick: bool = False
    workers: int = 1
    used: dict[Path, Cell] = dataclasses.field(default_factory=dict, repr=False)

    def cells(
        self, function: Callable[..., Cell], grid: Sequence[Settings], shared: str | None = None
    ) -> list[Cell]:
        """`function(**settings)` for each of `grid`, in order, computed unless it is stored.

        A worker may be a new process, so the function must take all it needs from its settings.
        Cells that agree in the setting named `shared` go to one worker, and so can share programs.
        """
        paths = [self._path(function, settings) for settings in grid]
        missing = {path: each for path, each in zip(paths, grid, strict=True) if not path.exists()}
        batches: dict[Hashable, Batch] = collections.defaultdict(dict)
        for path, settings in missing.items():
            batches[settings[shared] if shared else path][path] = settings
        total = len(set(paths))
        label = f"{self.name}: {function.__name__}"
        with tqdm(desc=label, total=total, initial=total - len(missing), unit="cell") as bar:
            for count in _computed(function, batches.values(), self.workers):
                bar.update(count)
        self.used |= {path: json.loads(path.read_text()) for path in paths}
        return [self.used[path] for path in paths]

    def _path(self, function: Callable[..., Cell], settings: Settings) -> Path:
        digest = hashlib.sha256(json.dumps(_plain(settings), sort_keys=True).encode()).hexdigest()
        return self.output / "cells" / f"{function.__name__}-{digest[:16]}.json"

    def write_json(self, results: Any) -> None:
        """Writes NAME.json. Its times add up the cells used so far, whenever they were computed."""
        import jax

        times = {
            name: sum(cell[name] for cell in self.used.values())
            for name in ("wall_seconds", "cpu_seconds")
        }
        machine = {
            "processor": _processor(),
            "cores": len(_cores()),
            "backend": jax.default_backend(),
            "jax": jax.__version__,
        }
        record = {"seed": self.seed, "quick": self.quick, "workers": self.workers, **times}
        _store(self.output / f"{self.name}.json", record | {"machine": machine, "results": results})

    def write_table(
        self, header: Sequence[str], rows: Sequence[Sequence[Any]], name: str | None = None
    ) -> None:
        """Writes a Markdown table to NAME.md, and prints it."""
        table = markdown_table(header, rows)
        _write_atomically(self.output / f"{name or self.name}.md", table)
        print(table)

    def write_scores(self, measure: str, scores: Mapping[str, Any], svm: Any) -> None:
        """Writes each method's share on the test set, and the certificate of the fitted `svm`."""
        self._write_certified(measure, scores, svm.status_, svm.primal_, svm.dual_)

    def write_fit(self, measure: str, scores: Mapping[str, Any], fit: "Fit") -> None:
        """The same for the result of `jssvm.fit`."""
        status = "converged" if fit.converged else "not converged"
        self._write_certified(measure, scores, status, float(fit.primal), float(fit.dual))

    def _write_certified(
        self, measure: str, scores: Mapping[str, Any], status: str, primal: float, dual: float
    ) -> None:
        self.write_json({"status": status, "primal": primal, "dual": dual, "scores": scores})
        rows = [[name, f"{100 * score:.1f}"] for name, score in scores.items()]
        self.write_table(["Method", f"{measure}, %"], rows)
        print(f"{status}: the optimum is from {dual:.5g} to {primal:.5g}")

    def write_figure(self, figure: "Figure", name: str | None = None) -> None:
        """Writes NAME.png."""
        self.output.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.output / f"{name or self.name}.png", dpi=130, bbox_inches="tight")


def launch(
    name: str,
    main: Callable[[Run], None],
    *,
    datasets: Sequence[str] = (),
    quick_datasets: Sequence[str] = (),
) -> None:
    """Parses the command line and calls `main`. Without `datasets`, there is no such flag."""
    script: dict[str, Any] = {"module_name": sys.argv[0]}  # `--help` lists only the script's flags
    if datasets:
        flags.DEFINE_list("datasets", None, f"Default: {','.join(datasets)}.", **script)
    flags.DEFINE_integer("seed", 0, "Of generated data, folds and solvers.", 0, **script)
    flags.DEFINE_string("output", None, f"Folder. Default: results/{name}[-quick].", **script)
    flags.DEFINE_bool("quick", False, "A small run, to see that the script works.", **script)
    flags.DEFINE_integer("workers", 1, "Processes, each pinned to one core.", 1, **script)

    def parsed(arguments: Sequence[str]) -> None:
        if len(arguments) > 1:
            raise app.UsageError(f"unexpected arguments: {' '.join(arguments[1:])}")
        given = flags.FLAGS
        if not given["verbosity"].present:
            logging.set_verbosity(logging.WARNING)  # or JAX logs each backend that it lacks
        defaults = (quick_datasets or datasets) if given.quick else datasets
        output = Path(given.output or f"results/{name}{'-quick' * given.quick}")
        chosen = (given.datasets or defaults) if datasets else ()
        main(Run(name, output, chosen, given.seed, given.quick, given.workers))
        print(f"Results are in {output}", file=sys.stderr)

    app.run(parsed)


def new_figure(width: float, height: float) -> "Figure":
    """A figure of this size in inches, which needs no display."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def panels(count: int) -> tuple["Figure", list["Axes"]]:
    """A figure with `count` axes, in rows of up to three."""
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    figure = new_figure(max(4.2 * columns, 6), 3.2 * rows + 0.4)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def _computed(
    function: Callable[..., Cell], batches: Collection[Batch], workers: int
) -> Iterator[int]:
    """Computes and stores the cells, and yields their number after each batch."""
    if workers == 1 or not batches:
        yield from (_compute(function, batch) for batch in batches)
        return
    context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork
    cores, free = _cores(), context.SimpleQueue()
    for worker in range(workers):
        free.put(cores[worker % len(cores)])
    pool = ProcessPoolExecutor(workers, context, _pin, (free,))
    try:
        futures = [pool.submit(_compute, function, batch) for batch in batches]
        yield from (future.result() for future in as_completed(futures))
    finally:
        pool.shutdown(cancel_futures=True)


def _compute(function: Callable[..., Cell], batch: Batch) -> int:
    for path, settings in batch.items():
        wall, cpu = time.perf_counter(), time.process_time()
        result = function(**settings)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        _store(path, {**settings, **result, "wall_seconds": wall, "cpu_seconds": cpu})
    return len(batch)


def _cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def _pin(free: Any) -> None:
    """Keeps this process to one core, where the system allows it. XLA then starts one thread."""
    from threadpoolctl import threadpool_limits

    core = free.get()
    if hasattr(os, "sched_setaffinity"):
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), {core})
    threadpool_limits(1)  # BLAS counted the cores when NumPy was imported


def _processor() -> str:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def _plain(value: Any) -> Any:
    """`value` as strict JSON holds it: arrays as lists, and null for what is not finite."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "__array__"):
        return _plain(np.asarray(value).tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _store(path: Path, value: Any) -> None:
    _write_atomically(path, json.dumps(_plain(value), indent=1) + "\n")


def _write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
