"""A cache hint for kernels that jump around large arrays."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _prefetch(_context: Any, array: Any, position: Any) -> Any:
    """Start loading the element at this flat position of a contiguous array. Out of bounds, it does nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], position, types.intp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        word = cgutils.int32_t
        declared = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], declared)
        builder.call(hint, [address, word(0), word(3), word(1)])  # for reading, into every level, as data
        return context.get_dummy_value()

    return types.void(array, position), generate


prefetch = cast(Callable[[np.ndarray, int], None], intrinsic(_prefetch))
