"""Explicit features whose inner product approximates a kernel, for large data and any solver.

scikit-learn's `Nystroem` and `RBFSampler` cannot stand in. A checkpoint holds weights and not the
map, so a seed must draw the same map in every release, and theirs draw other numbers. Their
`Nystroem` also calls a user's kernel once for each pair of rows, and inverts eigenvalues that are
only rounding: for a quadratic kernel in float32 its error is 9e-4, against 2e-7 here.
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
_ROWS = 4096  # mapped at a time, which bounds the float64 products in between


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
    """Random Fourier features for the RBF kernel (Rahimi and Recht, 2007)."""

    def fit(self, kernel: Kernel, matrix: Matrix) -> FeatureMap:
        """Draws `components` frequencies for rows as wide as those of `matrix`."""
        if kernel.function != "rbf":
            raise ValueError('Fourier features need kernel="rbf"; Nystroem takes any kernel')
        kernel, random = kernel.fitted_to(matrix), np.random.default_rng(self.seed)
        spread = np.sqrt(2 * float(kernel.gamma))
        mixing = random.normal(0, spread, (matrix.shape[1], self.components))
        return FeatureMap(kernel, mixing, phase=random.uniform(0, 2 * np.pi, self.components))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Nystroem(_Approximation):
    """The kernel's features, projected on those of some rows (Williams and Seeger, 2001)."""

    def fit(self, kernel: Kernel, matrix: Matrix) -> FeatureMap:
        """Draws `components` rows of `matrix` as landmarks."""
        kernel, random = kernel.fitted_to(matrix), np.random.default_rng(self.seed)
        landmarks = matrix[random.permutation(matrix.shape[0])[: self.components]]
        gram = np.asarray(gram_matrix(kernel, landmarks, landmarks, intercept=False))
        values, vectors = np.linalg.eigh(gram.astype(float))
        kept = values > np.finfo(gram.dtype).eps * values.max()
        mixing = vectors * kept / np.sqrt(np.where(kept, values, 1))
        return FeatureMap(kernel, mixing.astype(gram.dtype), landmarks=landmarks)
