"""The commands' flags and help. A flag left out is absent, so the library's default holds."""

import csv
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from absl import flags


class Flag(NamedTuple):
    """A flag's placeholder or default, its help and its parser. A switch has an empty `value`."""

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
        "NAME", "The file format, such as csv, jsonl, conll or text. By default inferred."
    ),
    "encoding": Flag("utf-8", "The text encoding, such as latin-1, cp1252 or utf-16."),
    "header": Flag("", "Give --noheader if a table has none. Its columns are then 1, 2 and so on."),
    "sheet": Flag("NAME", "The sheet of a workbook, if several have the columns."),
    "index_base": Flag("0|1", "The index of the first feature in a LIBSVM file.", _COUNT),
    "decimal": Flag(".|,", "The decimal mark of a table."),
    "word_column": Flag("N", "The column of the words in a token file, counted from 1.", _COUNT),
    "tag_column": Flag("N", "The column of the tags in a token file.", _COUNT),
    "partial": Flag("", "Allow unknown labels: blank, ? or NA in a table, and _ or ? as a tag."),
}
# These say how to read the training file, and the model remembers them.
SCHEMA = {
    "labels": Flag("A,B", "The columns that hold labels or classes, or Mulan's XML file."),
    "tags": Flag("COLUMN", "Instead of --labels, one column that lists each row's labels."),
    "tag_separator": Flag("MARK", "The mark between the labels in --tags, if it is not , ; or |"),
    "text": Flag("A,B", "The columns of free text, which become tf-idf features."),
    "id": Flag("COLUMN", "A column to copy into the predictions."),
    "groups": Flag("COLUMN", "Rows with the same value in this column are held out together."),
    "ignore": Flag("A,B", "The columns to leave out."),
    "keep": Flag("A,B", "The columns to use as features even if they look like identifiers."),
    "impute": Flag("mean|median", "Fill missing numbers, in this file and in later ones."),
    "features": Flag("auto", "The features of tokens: window for phrases, or token for names."),
}
_DECODING = {
    "decoder": Flag("auto", "Inference for prediction: auto, or an oracle such as exact or lbp."),
    "devices": Flag("N|all", "How many devices share the examples.", _number_or("all", kind=int)),
}
_JSON = {"json": Flag("", "Print the results as one JSON object.")}
# These go to the estimator under their own names.
ESTIMATOR = {
    "C": Flag(
        "auto", "A number (larger regularises less), a list such as 1,10, or cv.", _values_of_C
    ),
    "edges": Flag("auto", "The pairs of labels to link: auto, full, tree or none."),
    "negative_weight": Flag(
        "auto", "The weight of a label that is off, up to 1, without edges.", _number_or("auto")
    ),
    "scoring": Flag("NAME", "The measure to tune for, such as f1_micro, entity_f1 or hamming."),
    "cv": Flag("5", "The number of cross-validation folds.", _COUNT),
    "class_weight": Flag(
        "A:2,B:5", "Weights for labels or classes, or balanced.", _by_name_or(str)
    ),
    "probability": Flag("", "Calibrate the scores, for jssvm predict --probability."),
    "forbidden": Flag(
        "auto",
        "The tag scheme to obey: auto, bio, iob1, bioes, bilou, bmes or none.",
        lambda text: None if text == "none" else text,
    ),
    "segments": Flag("", "Score whole segments of a sequence. Chosen if not given."),
    "scale": Flag("", "Rescale the features. Chosen if not given."),
    "min_count": Flag("1", "Drop the named features of a sequence that occur less often.", _COUNT),
    "hidden_states": Flag(
        "1", "The number of states of each class in a sequence or graph.", _COUNT
    ),
    "symmetric": Flag("", "Ignore the direction of the edges of a sequence or graph."),
    "attractive": Flag("", "Let a graph's edges only reward equal classes, so graph cuts apply."),
    "agreement": Flag(
        "auto", "The reward for equal classes at the ends of a graph's edge.", _number_or("auto")
    ),
    "loss": Flag("auto", "The loss: auto, hamming, hamming_count, f1, jaccard or subset."),
    "rescaling": Flag("margin", "What the loss rescales: margin or slack."),
    "solver": Flag("auto", "auto, cutting_plane, one_slack, m3n, frank_wolfe or subgradient."),
    "oracle": Flag("auto", "Inference for training: auto, or an oracle such as exact or relaxed."),
    **_DECODING,
    "kernel": Flag("linear", "The kernel: linear, poly or rbf."),
    "degree": Flag("3", "The degree of the poly kernel.", _COUNT),
    "gamma": Flag(
        "scale", "For poly and rbf: scale, auto or a number.", _number_or("scale", "auto")
    ),
    "coef0": Flag("0", "The constant term of the poly kernel.", _NUMBER),
    "feature_map": Flag("NAME", "Approximate the kernel with nystroem or fourier features."),
    "fit_intercept": Flag("", "Give --nofit_intercept to fit no intercept."),
    "tol": Flag(
        "auto", "The duality gap to reach. auto stops once predictions settle.", _number_or("auto")
    ),
    "max_time": Flag(
        "SECONDS", "The time limit, search included. The best model is kept.", _NUMBER
    ),
    "max_iter": Flag("N", "The largest number of solver steps.", _COUNT),
    "random_state": Flag("0", "The random seed.", _COUNT),
    "verbose": Flag("", "Show progress. In a terminal it is on, unless --noverbose."),
}
# These make the estimator's `loss`.
COSTS = {
    "cost": Flag("A:2,B:5", "The cost of an error on each label or true class.", _PRICES),
    "false_positive": Flag("1|A:2", "A factor on the cost of a false positive.", _PRICES),
    "false_negative": Flag("1|A:2", "A factor on the cost of a false negative.", _PRICES),
    "cost_matrix": Flag("FILE", "A CSV file with a row of costs for each true class."),
}
_TRAIN = {
    "train": Flag("FILE", "The training data."),
    "test": Flag("FILE", "Data to evaluate the model on."),
    "dataset": Flag("NAME", "A named data set instead of --train, such as yeast, ocr or synth2."),
    "fold": Flag("FOLD", "The fold of the data set ocr or webkb."),
    **SCHEMA,
    **READING,
    "model": Flag("PATH", "Where to save the model."),
    "checkpoint": Flag("PATH", "A file in which to keep progress, and from which to resume."),
    "plot": Flag("PATH", "Where to save plots of the fit, as .png, .pdf or .svg."),
    **_JSON,
    **ESTIMATOR,
    **COSTS,
    "coordinator": Flag("HOST:PORT", "With several hosts, the address of process 0."),
    "processes": Flag("N", "With several hosts, the number of processes.", _COUNT),
    "process_id": Flag("I", "With several hosts, the number of this process, from 0.", _COUNT),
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
    "min_labels": Flag("N", "Predict at least this many labels in each row.", _COUNT),
    "max_labels": Flag("N", "Predict at most this many labels in each row.", _COUNT),
}
_APPLY = {
    "model": Flag("PATH", "A saved model."),
    "data": Flag("FILE", "A file like the training file. A tagger also takes a sentence a line."),
    **READING,
    **_DECODING,
    **COUNTS,
}
_PREDICT = {
    **_APPLY,
    "id": SCHEMA["id"],
    "scores": Flag("", "Also print each label's score."),
    "probability": Flag("", "Also print probabilities. The model must be trained with this flag."),
    "top": Flag("K", "Also print the K labels that score highest.", _COUNT),
    "confidence": Flag("", "Also print the best answer's score minus the second best's."),
    "spans": Flag("", "Print each text with a tagger's spans, as JSON Lines."),
    **_JSON,
}
_EVALUATE = {**_APPLY, "top": Flag("K", "Also print precision at 1 to K.", _COUNT), **_JSON}
_INSPECT = {
    "model": _APPLY["model"],
    "top": Flag("10", "How many features to list for each label, and how many edges.", _COUNT),
    **_JSON,
}
_APPLY_USAGE = "--model=PATH --data=FILE"
_COMMANDS = {
    "train": ("--train=FILE | --dataset=NAME", "Train a model, and save or evaluate it.", _TRAIN),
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
