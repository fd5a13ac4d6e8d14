"""Short vectors for Numba code: a few numbers that stay in registers and are worked on at once.

LLVM vectorises only innermost loops, and never ``exp``. With these a kernel says itself what is held in
registers. They are plain LLVM vectors, which compile for every processor. Arrays must be flat and
contiguous, and no index is checked.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


def _register_bytes() -> int:
    """Of the processor that Numba compiles for, which the user may name in place of this one."""
    named = config.CPU_FEATURES
    features = (binding.get_host_cpu_features().flatten() if named is None else named).split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


# Two registers wide, so that each broadcast number serves two multiply-adds.
VECTOR_BYTES = 2 * _register_bytes()


# The exponents below which a power counts as 0, since weighting would make it subnormal, and slow.
LEAST_EXPONENT = {64: -960.0, 32: -100.0}


def require_compiler() -> None:
    """Vectors exist only in compiled code."""
    if config.DISABLE_JIT:
        raise ValueError("bag kernels need Numba's compiler, which NUMBA_DISABLE_JIT switches off; unset it")


class Lanes(types.Type):
    """The Numba type of ``VECTOR_BYTES`` bytes of float32 or float64."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lanes({dtype} x {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of ``array[index]``, from an intrinsic's first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


def _filled(vector: Any, value: float) -> Any:
    return ir.Constant(vector, [value] * vector.count)


def _multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=["contract"]), addend, flags=["contract"])


@intrinsic
def never_inline(typing_context: Any) -> Any:
    """Keep the calling function from being inlined: within a larger one, its loop would lose registers."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic
def keep_small(typing_context: Any) -> Any:
    """Keep the calling function's loops as written. Unrolled, they compile for long and run no faster."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.add("noinline")
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic
def lane_count(typing_context: Any, array: Any) -> Any:
    """How many of the array's numbers one vector holds."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Lanes(array.dtype).count)


@intrinsic
def zeros(typing_context: Any, array: Any) -> Any:
    """A vector of zeros of the array's type."""
    lanes = Lanes(array.dtype)
    return lanes(array), lambda context, *_: _filled(context.get_value_type(lanes), 0.0)


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """The vector that starts at ``array[index]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(
            builder.bitcast(_address(context, builder, signature, arguments), pointer), align=4
        )

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from ``array[index]`` onwards."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, Lanes(array.dtype)), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to bring the cache line of a C-ordered array's flat ``index`` from memory, and do not wait."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into the second-level cache, as data.
        builder.call(function, [address, word(0), word(2), word(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@intrinsic
def broadcast(typing_context: Any, array: Any, index: Any) -> Any:
    """``array[index]`` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blank = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        value = builder.load(_address(context, builder, signature, arguments))
        first = builder.insert_element(blank, value, ir.IntType(32)(0))
        return builder.shuffle_vector(
            first, blank, _filled(ir.VectorType(ir.IntType(32), blank.type.count), 0)
        )

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def add(typing_context: Any, left: Any, right: Any) -> Any:
    return left(left, left), lambda context, builder, signature, arguments: builder.fadd(*arguments)


@intrinsic
def multiply_add(typing_context: Any, left: Any, right: Any, addend: Any) -> Any:
    """left · right + addend, fused where the processor can."""
    return left(left, left, left), lambda context, builder, _, arguments: _multiply_add(builder, *arguments)


@intrinsic
def all_below(typing_context: Any, left: Any, right: Any) -> Any:
    """Whether left < right in every lane. NaN is not below anything."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_unordered(">=", *arguments), ir.IntType(left.count))
        return builder.icmp_unsigned("==", mask, mask.type(0))

    return types.boolean(left, left), generate


def _exp2_coefficients(degree: int) -> list[float]:
    """A polynomial near the best one for 2^f on [-1/2, 1/2], and exact at 0. The constant term is first."""
    nodes = np.polynomial.chebyshev.chebpts1(2 * degree) / 2
    slope = np.polynomial.Chebyshev.fit(nodes, np.expm1(nodes * np.log(2)) / nodes, degree - 1)
    return [1.0, *map(float, slope.convert(kind=np.polynomial.Polynomial).coef)]


def _polynomial(builder: Any, coefficients: list[float], x: Any) -> Any:
    *lower, value = (_filled(x.type, coefficient) for coefficient in coefficients)
    for coefficient in reversed(lower):
        value = _multiply_add(builder, value, x, coefficient)
    return value


@intrinsic
def exp2(typing_context: Any, exponents: Any) -> Any:
    """2^t for |t| up to that of ``LEAST_EXPONENT``, to 4e-14 in float64. Beyond, the result is arbitrary.

    With t = n + f and n whole, a polynomial gives 2^f, and n is added to its exponent bits.
    """
    bits = exponents.dtype.bitwidth
    mantissa, degree = (52, 9) if bits == 64 else (23, 5)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (t,) = arguments
        real, whole = t.type, ir.VectorType(ir.IntType(bits), exponents.count)
        # Adding this constant rounds t, and leaves n in the lowest bits of the sum.
        rounder = _filled(real, 1.5 * 2.0**mantissa)
        rounded = builder.fadd(t, rounder)
        fraction = builder.fsub(t, builder.fsub(rounded, rounder))
        coefficients = _exp2_coefficients(degree)
        if bits == 32:
            power = _polynomial(builder, coefficients, fraction)
        else:
            # The even and the odd terms make two short chains, which the processor runs side by side.
            square = builder.fmul(fraction, fraction)
            even, odd = (_polynomial(builder, coefficients[first::2], square) for first in (0, 1))
            power = _multiply_add(builder, odd, fraction, even)
        shift = builder.shl(builder.bitcast(rounded, whole), _filled(whole, mantissa))
        return builder.bitcast(builder.add(builder.bitcast(power, whole), shift), real)

    return exponents(exponents), generate


@intrinsic
def zero_if_tiny(typing_context: Any, powers: Any, exponents: Any) -> Any:
    """``powers``, but 0 in the lanes whose exponent is NaN or not above ``LEAST_EXPONENT``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power, t = arguments
        kept = builder.fcmp_ordered(">", t, _filled(t.type, LEAST_EXPONENT[exponents.dtype.bitwidth]))
        return builder.select(kept, power, _filled(t.type, 0.0))

    return powers(powers, powers), generate
