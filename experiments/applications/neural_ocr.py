"""A small convolutional network under a chain, trained on nine folds with `jssvm.hinge_loss`."""

import string
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import flags
from jax import Array
from tqdm.auto import trange

import jssvm
from experiments import protocol
from experiments.common import Cell, Run, launch
from experiments.taskar_guestrin_koller import ocr
from jssvm.structures import ChainMRF

TEST_FOLDS = flags.DEFINE_list("test_folds", "1", "The folds to test on, one fit each.")
EPOCHS = flags.DEFINE_integer("epochs", 10, "Passes over the training words.", 1)
RATE = flags.DEFINE_float("learning_rate", 5e-3, "The peak of AdamW's schedule.", 0)
DROPOUT = flags.DEFINE_float("dropout", 0.2, "The share of hidden units dropped.", 0, 0.95)
VALIDATE = flags.DEFINE_bool(
    "validate", False, "Measure on a fifth of the training words, and leave the test fold alone."
)

LETTERS, LONGEST, BATCH = 26, 14, 32
WINDOW, CHANNELS, HIDDEN = 5, 32, 256
# Adam moves all parameters at one pace, and transition scores must grow far larger than weights.
TRANSITION_SCALE = 10.0
Parameters = dict[str, Array]


def initial_parameters(key: Array) -> Parameters:
    shapes = {
        "filters": (WINDOW * WINDOW, CHANNELS),
        "hidden": (8 * 4 * CHANNELS, HIDDEN),
        "output": (HIDDEN, LETTERS),
    }
    parameters = {"transition": jnp.zeros((LETTERS, LETTERS))}
    for (name, shape), subkey in zip(shapes.items(), jax.random.split(key, 3), strict=True):
        parameters[name] = jax.nn.initializers.lecun_normal()(subkey, shape)
        parameters[f"{name}_bias"] = jnp.zeros(shape[1])
    return parameters


def network(parameters: Parameters, pixels: Array, keep: Array | float = 1.0) -> Array:
    """Scores [n, 26] for images [n, 128]: convolution, 2 × 2 pooling and a hidden layer.

    It sees one letter at a time, so all context comes from the chain. `keep` is the dropout mask.
    """

    def layer(name: str, inputs: Array) -> Array:
        return inputs @ parameters[name] + parameters[f"{name}_bias"]

    # As a product with gathered windows, the pooling is a plain maximum over one axis.
    windows = jnp.pad(pixels, [(0, 0), (0, 1)])[:, _windows()]
    pooled = layer("filters", windows).max(axis=1).reshape(len(pixels), -1)
    return layer("output", keep * jax.nn.relu(layer("hidden", jax.nn.relu(pooled))))


def _windows() -> np.ndarray:
    """[4, 32, 25]: the pixels of each window, by place in its pool and pool; 128 is outside."""
    numbers = np.pad(np.arange(128).reshape(16, 8), WINDOW // 2, constant_values=128)
    windows = np.lib.stride_tricks.sliding_window_view(numbers, (WINDOW, WINDOW))
    return windows.reshape(8, 2, 4, 2, -1).transpose(1, 3, 0, 2, 4).reshape(4, 32, -1)


def word_mrf(parameters: Parameters, scores: Array, labels: Array) -> ChainMRF:
    transition = TRANSITION_SCALE * parameters["transition"]
    return jssvm.chain_mrf(scores, transition, length=jnp.sum(labels >= 0))


def padded(words: protocol.Labelled) -> tuple[np.ndarray, np.ndarray]:
    """Pixels [n, 14, 128] and labels [n, 14], which are −1 after the end of a word."""
    real = np.arange(LONGEST) < np.array([[len(y)] for y in words[1]])
    pixels, labels = np.zeros((*real.shape, 128), np.float32), np.full(real.shape, -1)
    pixels[real] = np.concatenate(words[0])
    labels[real] = np.searchsorted(list(string.ascii_lowercase), np.concatenate(words[1]))
    return pixels, labels


def train(
    words: protocol.Labelled, epochs: int, rate: float, dropout: float, seed: int
) -> tuple[Parameters, list[float]]:
    """The parameters, and the mean hinge of each epoch."""
    pixels, labels = padded(words)
    random, steps = np.random.default_rng(seed), len(labels) // BATCH
    orders = [random.permutation(len(labels))[: steps * BATCH] for _ in range(epochs)]
    batches = np.reshape(orders, (epochs, steps, BATCH))
    room = int((labels >= 0).sum(axis=1)[batches].sum(axis=2).max())  # letters in a batch
    optimiser = optax.adamw(optax.cosine_onecycle_schedule(epochs * steps, rate), weight_decay=0.05)

    def loss(parameters: Parameters, pixels: Array, labels: Array, key: Array) -> Array:
        # The network skips the padding, which is almost half of a batch.
        letters = jnp.nonzero(labels >= 0, size=room, fill_value=BATCH)
        keep = jax.random.bernoulli(key, 1 - dropout, (room, HIDDEN)) / (1 - dropout)
        scores = jnp.zeros((*labels.shape, LETTERS))
        scores = scores.at[letters].set(network(parameters, pixels[letters], keep), mode="drop")

        def hinge(scores: Array, labels: Array) -> Array:
            mrf = word_mrf(parameters, scores, labels)
            return jssvm.hinge_loss(mrf, labels, loss="hamming_count")

        return jax.vmap(hinge)(scores, labels).mean()

    @jax.jit
    def step(parameters: Parameters, state: optax.OptState, key: Array, *batch: Array) -> tuple:
        key, subkey = jax.random.split(key)
        value, gradient = jax.value_and_grad(loss)(parameters, batch[0], batch[1], subkey)
        updates, state = optimiser.update(gradient, state, parameters)
        return optax.apply_updates(parameters, updates), state, key, value

    key, subkey = jax.random.split(jax.random.key(seed))
    parameters = initial_parameters(subkey)
    state, hinges = optimiser.init(parameters), np.zeros((epochs, steps))
    for epoch in trange(epochs, desc="epochs", leave=False):
        for index, rows in enumerate(batches[epoch]):
            parameters, state, key, hinges[epoch, index] = step(
                parameters, state, key, pixels[rows], labels[rows]
            )
    return parameters, hinges.mean(axis=1).tolist()


@jax.jit
def read(parameters: Parameters, pixels: Array, labels: Array) -> Array:
    """The best letters [n, 14]. `labels` gives only the lengths."""

    def one(word: tuple[Array, Array]) -> Array:
        mrf = word_mrf(parameters, network(parameters, word[0]), word[1])
        return jssvm.inference.tree(mrf).labels

    return jax.lax.map(one, (pixels, labels))


def fit(
    *,
    fold: int,
    words: int | None,
    validate: bool,
    epochs: int,
    rate: float,
    dropout: float,
    seed: int,
) -> Cell:
    test, training = protocol.load("ocr", fold)
    training = protocol.sample(training, words, seed)
    if validate:
        held = protocol.held_out(len(training[1]), seed)
        test, training = (protocol.chosen(training, np.flatnonzero(m)) for m in (held, ~held))
    began = time.perf_counter()
    parameters, hinges = train(training, epochs, rate, dropout, seed)
    seconds = time.perf_counter() - began
    pixels, labels = padded(test)
    wrong = np.asarray(read(parameters, pixels, labels)) != labels
    return {"error": 100 * wrong[labels >= 0].mean(), "fit_seconds": seconds, "hinges": hinges}


def main(run: Run) -> None:
    size = {"words": 640, "epochs": 3} if run.quick else {"words": None, "epochs": EPOCHS.value}
    settings = size | {"rate": RATE.value, "dropout": DROPOUT.value, "validate": VALIDATE.value}
    grid = [settings | {"fold": int(fold), "seed": run.seed} for fold in TEST_FOLDS.value]
    cells = run.cells(fit, grid)
    run.write_json(cells)
    name = "neural M3N, validation" if VALIDATE.value else "neural M3N"
    errors, seconds = ([cell[key] for cell in cells] for key in ("error", "fit_seconds"))
    rows = [[name, protocol.summary(errors), f"{np.mean(seconds):.0f}"]]
    rows += [[model, f"{error:g}", ""] for model, error in ocr.NINE_FOLDS.items()]
    run.write_table(["Model", "Character error %", "Fit, s"], rows)
    run.write_figure(ocr.nine_folds_chart({name: float(np.mean(errors))}))


if __name__ == "__main__":
    launch("neural_ocr", main)
