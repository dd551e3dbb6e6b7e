"""Float32 logarithm and exponential that vectorise, which the C library's do not. Both are good to about 1e-7."""

import numpy as np
from numpy import float32, int32

from meterlens.runtime.kernels import vector_kernel

_ROOT_HALF_BITS = 0x3F3504F3
_LN2 = float32(np.log(2))
_LOWEST_POWER = float32(-60)  # far above the subnormal numbers, which are slow


@vector_kernel
def log2(value: float32) -> float32:
    """The exponent, plus 2 atanh((f - 1) / (f + 1)) / ln 2 for the fraction f in [√½, √2). Zero gives -127."""
    bits = float32(value).view(int32)
    exponent = int32(bits - _ROOT_HALF_BITS) >> 23
    fraction = int32(bits - (exponent << 23)).view(float32)
    ratio = (fraction - float32(1)) / (fraction + float32(1))
    square = ratio * ratio
    series = float32(2) + square * (float32(2 / 3) + square * (float32(2 / 5) + square * float32(2 / 7)))
    return float32(int32(exponent)) + ratio * series / _LN2


@vector_kernel
def exp2(power: float32) -> float32:
    """A whole power of two times Taylor's series for the rest. It never falls below 2⁻⁶⁰."""
    power = power if power > _LOWEST_POWER else _LOWEST_POWER
    whole = np.floor(power + float32(0.5))
    rest = (power - whole) * _LN2
    tail = float32(1 / 6) + rest * (float32(1 / 24) + rest * (float32(1 / 120) + rest * float32(1 / 720)))
    series = float32(1) + rest * (float32(1) + rest * (float32(1 / 2) + rest * tail))
    return series * int32((int32(whole) + 127) << 23).view(float32)
