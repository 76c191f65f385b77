"""Kernels, explicit feature maps that approximate them, and the scaling of feature columns."""

from jssvm.features.kernels import Kernel
from jssvm.features.maps import Fourier, Nystroem
from jssvm.features.scaling import Scaling

__all__ = ["Fourier", "Kernel", "Nystroem", "Scaling"]
