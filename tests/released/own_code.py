"""A user's model and oracle. The stored pickles name them by this module, so they stay here."""

import jax.numpy as jnp
import numpy as np

import jssvm


class Classes:
    """Multiclass classification in PyStruct's protocol."""

    size_joint_feature = 12

    def joint_feature(self, x, y):
        return np.outer(np.arange(3) == y, x).ravel()

    def loss(self, y, y_hat):
        return float(y != y_hat)

    def inference(self, x, w):
        return int(np.argmax(w.reshape(3, -1) @ x))

    def loss_augmented_inference(self, x, y, w):
        return int(np.argmax(w.reshape(3, -1) @ x + (np.arange(3) != y)))


def without_edges(mrf):
    labels = mrf.as_pairwise().node.argmax(axis=1)
    return jssvm.inference.Inference(labels, mrf.indicators(labels), mrf.score(labels), jnp.inf)
