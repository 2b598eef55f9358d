"""Loops over rows of pixels, written so that the compiler turns each into SIMD instructions."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]
f32 = np.float32

# NaN marks an invalid pixel, so of the fast-math flags only fused multiply-add is allowed.
compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
inlined = njit(inline="always")


@inlined
def log10(x: Any) -> Any:
    """Good to float32's last digit. The C library's is a call, which stops vectorisation."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # leaves a mantissa in [0.707, 1.414)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    s2 = s * s
    atanh = s * (f32(1) + s2 * (f32(1 / 3) + s2 * (f32(1 / 5) + s2 * f32(1 / 7))))
    return f32(exponent) * f32(0.30102999566) + atanh * f32(0.86858896381)


@inlined
def exp(x: Any) -> Any:
    """For x <= 0, good to 3e-7: a power of two times a Taylor series."""
    x = x if x > f32(-80) else f32(-80)
    power = np.floor(x * f32(1.44269504089) + f32(0.5))
    r = x - power * f32(0.69314718056)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * tail))
    return series * np.int32((np.int32(power) + 127) << 23).view(np.float32)


@compiled
def copy(out: Array, rows: Array) -> None:
    for i in range(out.shape[0]):
        for x in range(out.shape[1]):
            out[i, x] = rows[i, x]


@compiled
def fill(out: Array, values: Array) -> None:
    for i in range(len(values)):
        value = values[i]
        for x in range(out.shape[1]):
            out[i, x] = value


@compiled
def add_product(out: Array, weights: Array, rows: Array) -> None:
    """`out += weights @ rows`, four rows a pass. Zero weights cost nothing: atoms are sparse."""
    for i in range(weights.shape[0]):
        held = a = b = c = 0
        for d in range(weights.shape[1]):
            if weights[i, d] == 0:
                continue
            if held < 3:
                a, b, c, held = d, a, b, held + 1
                continue
            wa, wb, wc, wd = weights[i, a], weights[i, b], weights[i, c], weights[i, d]
            for x in range(out.shape[1]):
                total = out[i, x] + wa * rows[a, x] + wb * rows[b, x]
                out[i, x] = total + wc * rows[c, x] + wd * rows[d, x]
            held = 0
        for _ in range(held):
            wa = weights[i, a]
            for x in range(out.shape[1]):
                out[i, x] += wa * rows[a, x]
            a, b = b, c


@compiled
def window_sums(out: Array, rows: Array, start: int, window: int) -> None:
    """`out[i, x] = rows[i, start + x : start + x + window].sum()`, for an odd window."""
    for i in range(out.shape[0]):
        first = rows[i, start:]
        for x in range(out.shape[1]):
            out[i, x] = first[x]
        for shift in range(1, window, 2):
            left, right = rows[i, start + shift :], rows[i, start + shift + 1 :]
            for x in range(out.shape[1]):
                out[i, x] += left[x] + right[x]
