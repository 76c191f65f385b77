"""Node features, dense, sparse or a kernel, behind the few operations that solvers need."""

from jssvm.features.kernels import Kernel
from jssvm.features.maps import Fourier, Nystroem
from jssvm.features.scaling import Scaling

__all__ = ["Fourier", "Kernel", "Nystroem", "Scaling"]
