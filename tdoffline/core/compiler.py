"""Turn a kernel into object code that runs without Numba. Only a first run imports this."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

from tdoffline.core import hints

# Without reference counts or Python's division errors, the code calls nothing of Numba's.
_INLINED = {"_nrt": False, "error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}
_ENTRY = types.float64(*map(types.CPointer, (types.voidptr, types.int64, types.float64)))
_registered: set[object] = {hints.prefetch, hints.unsigned}


def compile_call(
    function: Callable[..., Any],
    arguments: str,
    tuples: dict[str, type],
    helpers: list[Any],
    machine: Any,
) -> bytes:
    """The entry point's symbol, a zero byte, and object code with every helper inlined."""
    for helper in set(helpers) - _registered:
        register_jitable(**_INLINED)(helper)
        _registered.add(helper)
    call = f"function({arguments})"
    body = f"{call} or 0.0" if function.__annotations__["return"] is None else call
    scope = {"function": function, "carray": numba.carray, "np": np, **tuples}
    entry = numba.cfunc(_ENTRY)(eval(f"lambda pointer, integer, real: {body}", scope))
    module = binding.parse_assembly(entry.inspect_llvm())
    _optimize(module, entry.native_name, machine)
    for called in module.functions:
        if called.is_declaration and called.name.startswith(("numba_", "NRT_", "Py")):
            raise TypeError(f"{function.__name__} may raise or allocate: it calls {called.name}.")
    return b"\0".join([entry.native_name.encode(), machine.emit_object(module)])


def _optimize(module: Any, entry: str, machine: Any) -> None:
    """With one way in, LLVM folds the constant arguments and drops the unused error paths."""
    for function in module.functions:
        if not function.is_declaration and function.name != entry:
            function.linkage = "internal"
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)


def _emit_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> None:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    address = builder.bitcast(builder.gep(array.data, [args[1]]), cgutils.voidptr_t)
    read, keep_in_every_cache, data = map(cgutils.int32_t, (0, 3, 1))
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(instruction, [address, read, keep_in_every_cache, data])


_prefetch = intrinsic(lambda _, array, index: (types.void(array, types.int64), _emit_prefetch))
overload(hints.prefetch, _INLINED, strict=False)(lambda *_: lambda a, i: _prefetch(a, i))
overload(hints.unsigned, _INLINED, strict=False)(lambda *_: lambda i: np.uint64(i))
