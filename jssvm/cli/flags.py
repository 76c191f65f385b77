"""The commands' flags and help. A flag left out is absent, so the library's default holds."""

import csv
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from absl import flags


class Flag(NamedTuple):
    """A line of help, and how to read the value. A flag without a `value` is a switch."""

    value: str
    help: str
    read: Callable[[str], Any] = str


def _number_or(*words: str, kind: type = float) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            return text if text in words else kind(text)
        except ValueError:
            wanted = " or ".join(["a whole number" if kind is int else "a number", *words])
            raise ValueError(f"expected {wanted}") from None

    return read


_NUMBER, _COUNT = _number_or(), _number_or(kind=int)


def _values_of_C(text: str) -> Any:
    return list(map(_NUMBER, text.split(","))) if "," in text else _number_or("auto", "cv")(text)


def _by_name_or(other: Callable[[str], Any]) -> Callable[[str], Any]:
    """Reads NAME:NUMBER pairs as a dict. A pair whose name has a comma is in double quotes."""

    def read(text: str) -> Any:
        if ":" not in text:
            return other(text)
        cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
        pairs = [cell.rpartition(":") for cell in cells]
        if not all(name for name, _, _ in pairs):
            raise ValueError("expected NAME:NUMBER, with commas between such pairs")
        named = {name.strip(): _NUMBER(number) for name, _, number in pairs}
        if len(named) < len(pairs):
            raise ValueError("a name is given twice")
        return named

    return read


_PRICES = _by_name_or(_NUMBER)


READING = {
    "format": Flag(
        "NAME", "csv, xlsx, parquet, jsonl, arff, fasttext, libsvm, conll, text and more"
    ),
    "encoding": Flag("utf-8", "or such as latin-1, cp1252, utf-16"),
    "header": Flag("", "on, unless --noheader: a table's columns are then named 1, 2 and so on"),
    "sheet": Flag("NAME", "Excel: the sheet, if several have the columns"),
    "index_base": Flag("0|1", "LIBSVM: the first feature's index", _COUNT),
    "decimal": Flag(".|,", "tables: the decimal mark"),
    "word_column": Flag("N", "token files: the column of the words, counted from 1", _COUNT),
    "tag_column": Flag("N", "token files: the column of the tags", _COUNT),
    "partial": Flag("", "some labels are unknown: blank, ? or NA in a table, _ or ? as a tag"),
}
# These say how to read the training file, and the model remembers them.
SCHEMA = {
    "labels": Flag("A,B", "tables: the columns of labels or of classes, or Mulan's XML file"),
    "tags": Flag("COLUMN", "instead, one column that lists a row's labels, tags or spans"),
    "tag_separator": Flag("MARK", "what stands between the labels in --tags, if not , ; or |"),
    "text": Flag("A,B", "tables: columns of free text, to turn into tf-idf"),
    "id": Flag("COLUMN", "tables: a column to copy into the predictions"),
    "groups": Flag("COLUMN", "tables: rows that share its value are held out together"),
    "ignore": Flag("A,B", "tables: columns to leave out"),
    "keep": Flag("A,B", "tables: columns that are features, though they look like identifiers"),
    "impute": Flag("mean|median", "tables: fill missing values, here and in later files"),
    "features": Flag("auto", "tokens: or window (for phrases), token (spelling, for names)"),
}
_DECODING = {
    "decoder": Flag("NAME", "for prediction: auto, exact, relaxed, greedy, lbp or combine"),
    "devices": Flag("N|all", "devices to split the examples over", _number_or("all", kind=int)),
}
_JSON = {"json": Flag("", "print one JSON object")}
# These go to the estimator under their own names.
ESTIMATOR = {
    "C": Flag("auto", "the price of slack: or a number, a list such as 1,10, or cv", _values_of_C),
    "edges": Flag("auto", "tables: the pairs of labels to link; or full, tree, none"),
    "negative_weight": Flag("auto", "labels: what one that is off counts", _number_or("auto")),
    "scoring": Flag(
        "NAME", "the measure to tune for: f1_micro, f1_macro, entity_f1, hamming and more"
    ),
    "cv": Flag("5", "folds of cross-validation", _COUNT),
    "class_weight": Flag("A:2,B:5", "or balanced: what errors weigh", _by_name_or(str)),
    "probability": Flag("", "calibrate the scores, for jssvm predict --probability"),
    "forbidden": Flag(
        "auto",
        "sequences: the scheme to keep to; or bio, iob1, bioes, bilou, bmes, none",
        lambda text: None if text == "none" else text,
    ),
    "segments": Flag("", "sequences: score whole fields; auto, unless this or --nosegments"),
    "scale": Flag("", "rescale the columns; auto, unless this or --noscale"),
    "min_count": Flag("1", "sequences: drop named features that occur less often", _COUNT),
    "hidden_states": Flag("1", "sequences and graphs: how many states each class has", _COUNT),
    "symmetric": Flag("", "sequences and graphs: an edge has no direction"),
    "attractive": Flag("", "graphs: an edge rewards ends that agree, so graph cuts apply"),
    "agreement": Flag("auto", "graphs: the reward for ends that agree", _number_or("auto")),
    "loss": Flag("auto", "or hamming, hamming_count, f1, jaccard, subset"),
    "rescaling": Flag("margin", "or slack"),
    "solver": Flag("auto", "or cutting_plane, one_slack, m3n, frank_wolfe, subgradient"),
    "oracle": Flag("auto", "for training: or exact, relaxed, greedy, lbp, combine"),
    **_DECODING,
    "kernel": Flag("linear", "or poly, rbf"),
    "degree": Flag("3", "of poly", _COUNT),
    "gamma": Flag("scale", "of poly and rbf: or auto, or a number", _number_or("scale", "auto")),
    "coef0": Flag("0", "of poly", _NUMBER),
    "feature_map": Flag("NAME", "approximate the kernel: nystroem or fourier"),
    "fit_intercept": Flag("", "on, unless --nofit_intercept"),
    "tol": Flag("auto", "stop once answers settle; or the gap to reach", _number_or("auto")),
    "max_time": Flag("SECONDS", "stop then, search included, with the best model so far", _NUMBER),
    "max_iter": Flag("N", "the most steps", _COUNT),
    "random_state": Flag("0", "the seed", _COUNT),
    "verbose": Flag("", "show progress; on in a terminal, unless --noverbose"),
}
# These make the estimator's `loss`.
COSTS = {
    "cost": Flag("A:2,B:5", "the margin for an error on a label, or on a true class", _PRICES),
    "false_positive": Flag("1|A:2", "multiplies the cost of a false alarm", _PRICES),
    "false_negative": Flag("1|A:2", "multiplies the cost of a miss", _PRICES),
    "cost_matrix": Flag("FILE", "instead, a CSV file with a row of costs for each true class"),
}
_TRAIN = {
    "train": Flag("FILE", "the training data"),
    "test": Flag("FILE", "data to evaluate the model on"),
    "dataset": Flag("NAME", "a named data set instead, such as yeast, ocr or synth2"),
    "fold": Flag("FOLD", "of the data sets ocr and webkb"),
    **SCHEMA,
    **READING,
    "model": Flag("PATH", "where to save the model"),
    "checkpoint": Flag("PATH", "where to keep progress, and to resume from"),
    "plot": Flag("PATH", "where to save pictures of the fit (.png, .pdf, .svg)"),
    **_JSON,
    **ESTIMATOR,
    **COSTS,
    "coordinator": Flag("HOST:PORT", "several hosts: the address of process 0"),
    "processes": Flag("N", "several hosts: how many processes there are", _COUNT),
    "process_id": Flag("I", "several hosts: which this one is, from 0", _COUNT),
}
# What `train --help` lists: enough for a good first model.
_COMMON = (
    *("train", "test", "dataset", "labels", "tags", "text", "id", "groups", "ignore", "impute"),
    *("tag_separator", "word_column", "tag_column"),
    *("features", "format", "encoding", "model", "checkpoint", "plot", "json", "C", "edges"),
    *("scoring", "class_weight", "probability", "segments", "kernel", "tol", "max_time"),
    "partial",
)
# These go to `predict`.
COUNTS = {
    "min_labels": Flag("N", "multi-label: the fewest labels to turn on in a row", _COUNT),
    "max_labels": Flag("N", "multi-label: the most", _COUNT),
}
_APPLY = {
    "model": Flag("PATH", "a saved model"),
    "data": Flag("FILE", "data like the training data; for a tagger, also a sentence a line"),
    **READING,
    **_DECODING,
    **COUNTS,
}
_PREDICT = {
    **_APPLY,
    "id": SCHEMA["id"],
    "scores": Flag("", "also print each label's score"),
    "probability": Flag("", "also print each label's probability, if trained with this flag"),
    "top": Flag("K", "also print the K labels that score highest", _COUNT),
    "confidence": Flag("", "also print how far each example's best answer leads the second"),
    "spans": Flag("", "taggers: print each text with its spans, as JSON Lines"),
    **_JSON,
}
_EVALUATE = {**_APPLY, "top": Flag("K", "multi-label: also precision at 1 to K", _COUNT), **_JSON}
_INSPECT = {
    "model": _APPLY["model"],
    "top": Flag("10", "how many features of each label, and how many edges", _COUNT),
    **_JSON,
}
_APPLY_USAGE = "--model=PATH --data=FILE"
_COMMANDS = {
    "train": ("--train=FILE | --dataset=NAME", "Fit a model and print its bounds.", _TRAIN),
    "predict": (_APPLY_USAGE, "Print a model's predictions as CSV.", _PREDICT),
    "evaluate": (_APPLY_USAGE, "Print a model's loss and F1 on labelled data.", _EVALUATE),
    "inspect": ("--model=PATH", "Print what a model has chosen and learned.", _INSPECT),
}


def help_text(arguments: Sequence[str]) -> str:
    """The help of the command among the arguments, or of `jssvm` itself."""
    command = next((word for word in arguments if word in _COMMANDS), None)
    if command is None:
        lines = [f"  {name:<10}{summary}" for name, (_, summary, _) in _COMMANDS.items()]
        head = "usage: jssvm COMMAND [flags]\n\nStructural SVMs for tables and sequences.\n"
        return "\n".join([head, *lines, "\njssvm COMMAND --help lists a command's flags."])
    usage, summary, table = _COMMANDS[command]
    tail = []
    if command == "train" and "--helpfull" not in arguments:
        tail = [f"\njssvm train --helpfull lists {len(table) - len(_COMMON)} more flags."]
        table = {name: table[name] for name in _COMMON}
    lines = [
        f"  {f'--{name}={flag.value}'.removesuffix('='):<25}{flag.help}"
        for name, flag in table.items()
    ]
    return "\n".join([f"usage: jssvm {command} {usage} [flags]\n\n{summary}\n", *lines, *tail])


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command and the flags that were given, or a ValueError that names the wrong one."""
    if not arguments or arguments[0] not in _COMMANDS:
        raise ValueError(f"start with a command: {', '.join(_COMMANDS)}; see jssvm --help")
    command, values = arguments[0], flags.FlagValues()
    table = _COMMANDS[command][2]
    hint = f"see jssvm {command} {'--helpfull' if command == 'train' else '--help'}"
    for name, flag in table.items():
        define: Any = flags.DEFINE_string if flag.value else flags.DEFINE_boolean
        define(name, None, flag.help, flag_values=values)
    try:
        rest = values(arguments)[1:]
    except flags.Error as error:
        raise ValueError(f"{error} ({hint})") from None
    if rest:
        raise ValueError(f"unexpected {rest[0]!r}: give each value as --flag=VALUE ({hint})")
    options = {}
    for name, flag in table.items():
        if (given := values[name].value) is None:
            continue
        try:
            if given == "":
                raise ValueError("expected a value")
            options[name] = flag.read(given) if flag.value else given
        except ValueError as error:
            raise ValueError(f"--{name}={given}: {error}") from None
    _check_combination(command, options)
    return command, options


def _check_combination(command: str, options: dict[str, Any]) -> None:
    if command != "train":
        usage, _, table = _COMMANDS[command]
        for name in sorted(({"model", "data"} & table.keys()) - options.keys()):
            raise ValueError(f"--{name} is missing: jssvm {command} {usage}")
        for name in ("scores", "probability", "top", *COUNTS) if options.get("spans") else ():
            if options.get(name):
                raise ValueError(f"--{name} does not go with --spans")
        if options.get("top", 1) < 1:
            raise ValueError("--top must be 1 or more")
        return
    if ("train" in options) == ("dataset" in options):
        raise ValueError("give either --train=FILE or --dataset=NAME")
    needs = {"fold": {"dataset"}} | dict.fromkeys(SCHEMA, {"train"})
    for name, others in (needs | dict.fromkeys(READING, {"train", "test"})).items():
        if name in options and not others & options.keys():
            raise ValueError(f"--{name} goes with --{max(others)}")
    if costs := sorted(COSTS.keys() & options.keys()):
        if options.get("loss", "hamming") not in ("hamming", "hamming_count"):
            raise ValueError(f"--{costs[0]} goes with --loss=hamming or hamming_count")
        if "cost_matrix" in costs and len(costs) > 1:
            raise ValueError("--cost_matrix holds all costs: leave out the other flags for them")
    if cluster := {"coordinator", "processes", "process_id"} & options.keys():
        if len(cluster) < 3:
            raise ValueError(
                "several hosts need all of --coordinator, --processes and --process_id"
            )
        host, _, port = options["coordinator"].rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 2**16):
            raise ValueError(f"--coordinator={options['coordinator']}: expected HOST:PORT")
        if not 0 <= options["process_id"] < options["processes"]:
            raise ValueError("--process_id must be from 0 to one less than --processes")
        if options.setdefault("devices", "all") != "all":
            raise ValueError("several hosts use all their devices: leave out --devices")
