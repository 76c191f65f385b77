"""Explicit features whose inner product approximates a kernel, for large data and any solver.

scikit-learn's `Nystroem` and `RBFSampler` are not used, for two reasons. A checkpoint stores the
weights but not the map, so a seed must always draw the same map, and theirs draw different numbers.
Their `Nystroem` also calls a user's kernel once for each pair of rows, and loses accuracy in
float32 by inverting eigenvalues that are only rounding error.
"""

import dataclasses

import numpy as np

from jssvm.features.kernels import Kernel, gram_matrix
from jssvm.runtime.arrays import Matrix, default_float
from jssvm.runtime.options import check, number

MAX_COMPONENTS = 20_000  # Nystroem factors a square matrix of this side: 3 GB in float64
_COMPONENTS = number(
    f"a whole number from 1 to {MAX_COMPONENTS}", lambda n: 1 <= n <= MAX_COMPONENTS and n == int(n)
)
_ROWS = 4096  # rows mapped at once, which bounds the memory of float64 intermediates


@dataclasses.dataclass(frozen=True)
class FeatureMap:
    """A map fitted to data: x ↦ cos(x · mixing + phase), or x ↦ k(x, landmarks) · mixing."""

    kernel: Kernel
    mixing: np.ndarray  # [d or landmarks, components]
    phase: np.ndarray | None = None  # [components]
    landmarks: Matrix | None = None  # [landmarks, d]

    def __call__(self, matrix: Matrix) -> np.ndarray:
        mapped = np.empty((matrix.shape[0], self.mixing.shape[1]), default_float())
        for start in range(0, len(mapped), _ROWS):
            rows = matrix[start : start + _ROWS]
            if self.landmarks is None:
                block = np.cos(rows @ self.mixing + self.phase) * np.sqrt(2 / mapped.shape[1])
            else:
                gram = gram_matrix(self.kernel, rows, self.landmarks, intercept=False)
                block = np.asarray(gram) @ self.mixing
            mapped[start : start + _ROWS] = block
        return mapped


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Approximation:
    components: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        check(_COMPONENTS, components=self.components)
        object.__setattr__(self, "components", int(self.components))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fourier(_Approximation):
    """Random Fourier features, which approximate the RBF kernel (Rahimi and Recht, 2007).

    Attributes:
      components: The number of features, from 1 to 20,000. The default is 1,000.
      seed: The seed of the random frequencies and phases. The default is 0.
    """

    def fit(self, kernel: Kernel, matrix: Matrix) -> FeatureMap:
        """Draws the frequencies, and returns a function from rows `[n, d]` to their features."""
        if kernel.function != "rbf":
            raise ValueError('Fourier features need kernel="rbf"; Nystroem takes any kernel')
        kernel, random = kernel.fitted_to(matrix), np.random.default_rng(self.seed)
        spread = np.sqrt(2 * float(kernel.gamma))
        mixing = random.normal(0, spread, (matrix.shape[1], self.components))
        return FeatureMap(kernel, mixing, phase=random.uniform(0, 2 * np.pi, self.components))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Nystroem(_Approximation):
    """Nyström features, which approximate any kernel (Williams and Seeger, 2001).

    The kernel's feature space is projected onto the span of some random training rows, the
    landmarks. If every row is a landmark, the kernel is exact on the training set.

    Attributes:
      components: The number of landmarks and of features, from 1 to 20,000. The default is 1,000.
        If there are fewer rows, all of them are used.
      seed: The seed that chooses the landmarks. The default is 0.
    """

    def fit(self, kernel: Kernel, matrix: Matrix) -> FeatureMap:
        """Draws landmarks from `matrix`, and returns a function from rows to their features."""
        kernel, random = kernel.fitted_to(matrix), np.random.default_rng(self.seed)
        landmarks = matrix[random.permutation(matrix.shape[0])[: self.components]]
        gram = np.asarray(gram_matrix(kernel, landmarks, landmarks, intercept=False))
        values, vectors = np.linalg.eigh(gram.astype(float))
        kept = values > np.finfo(gram.dtype).eps * values.max()
        mixing = vectors * kept / np.sqrt(np.where(kept, values, 1))
        return FeatureMap(kernel, mixing.astype(gram.dtype), landmarks=landmarks)
