"""`Lanes`: 64 neighbouring pixels as one value in compiled code.

Numba's own vectoriser cannot keep a running sum in registers, and works on one register at a
time, so it waits on every instruction. With this type LLVM spreads each operation over as many
SIMD registers as it takes, on any processor. Lanes add, subtract, multiply and divide, with one
another or with numbers, and the functions here do the rest.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

WIDTH = 64

compiled = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(forceinline=True, error_model="numpy")

intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)


class _Lanes(types.Type):
    pass


Lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == Lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _lanewise(emit: Callable[..., Any]) -> Any:
    """Make an operation from a function that emits its LLVM code. Numbers fill every lane."""

    def typing(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = zip(cgutils.unpack_tuple(builder, arguments[0]), kinds, strict=True)
            return emit(builder, *(_spread(context, builder, *pair) for pair in values))

        return Lanes(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(typing)


def _overload(symbols: tuple[Any, ...], instruction: str) -> None:
    # NaN marks an invalid pixel, so of the fast-math flags only fused multiply-add is allowed.
    apply = _lanewise(lambda b, x, y: getattr(b, instruction)(x, y, flags=["contract"]))
    for symbol in symbols:
        overload(symbol)(lambda x, y: (lambda x, y: apply(x, y)) if Lanes in (x, y) else None)


_overload((operator.add, operator.iadd), "fadd")
_overload((operator.sub, operator.isub), "fsub")
_overload((operator.mul, operator.imul), "fmul")
_overload((operator.truediv,), "fdiv")

spread = _lanewise(lambda b, x: x)
"""`spread(number)` is that number in every lane."""

above = _lanewise(lambda b, x, y, yes, no: b.select(b.fcmp_ordered(">", x, y), yes, no))
"""`above(x, y, yes, no)` is `yes if x > y else no` in each lane. NaN gives `no`."""


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    pairs = zip(cgutils.unpack_tuple(builder, arguments[1]), index_kinds, strict=True)
    index = [context.cast(builder, value, of, types.intp) for value, of in pairs]
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(kind.dtype), WIDTH).as_pointer()
    )


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`load(array, (i, x))` is `array[i, x : x + WIDTH]`, of float32 or of unsigned integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, signature, arguments), align=1)
        return values if array.dtype == types.float32 else builder.uitofp(values, _FLOATS)

    return Lanes(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`store(array, (i, x), lanes)` writes `array[i, x : x + WIDTH]`, of float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.void(array, index, Lanes), generate


def _all(number: int) -> Any:
    return _INTEGERS([number] * WIDTH)


def _nearest_power(builder: Any, x: Any) -> Any:
    """The exponent that leaves a mantissa between the roots of a half and of two."""
    return builder.ashr(builder.sub(builder.bitcast(x, _INTEGERS), _all(0x3F3504F3)), _all(23))


def _shifted(builder: Any, x: Any, power: Any) -> Any:
    bits = builder.add(builder.bitcast(x, _INTEGERS), builder.shl(power, _all(23)))
    return builder.bitcast(bits, _FLOATS)


_exponent = _lanewise(lambda b, x: b.sitofp(_nearest_power(b, x), _FLOATS))
_mantissa = _lanewise(lambda b, x: _shifted(b, x, b.sub(_all(0), _nearest_power(b, x))))
_times_two_to = _lanewise(lambda b, x, power: _shifted(b, x, b.fptosi(power, _INTEGERS)))


@inlined
def log10(x: Any) -> Any:
    """For x > 0, good to float32's last digit."""
    mantissa = _mantissa(x)
    s = (mantissa - 1) / (mantissa + 1)
    s2, k = s * s, 0.8685889638065036  # the series of 2 atanh(s) / ln(10)
    return _exponent(x) * 0.3010299956639812 + s * (k + s2 * (k / 3 + s2 * (k / 5 + s2 * (k / 7))))


@inlined
def exp(x: Any) -> Any:
    """For x < 80, good to about 1e-6."""
    x = above(x, -80, x, -80)
    power = (x * 1.4426950408889634 + 12582912) - 12582912  # float32 rounds it to a whole number
    r = x - power * 0.6931471805599453
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return _times_two_to(series, power)
