"""Compiled kernels, kept on disk as object code.

Numba's own cache needs Numba imported and its typing tables built, which takes longer than
replaying 100 million rows. Object code needs only llvmlite's loader. The cache key covers the
bytecode of the kernel and of everything that it calls, so an edit never runs stale code.
"""

import contextlib
import ctypes
import enum
import functools
import hashlib
import logging
import os
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any, ClassVar

import numpy as np

from tdoffline.core.files import replacing

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_char_p] * 3)
_DIGEST_BYTES = 32


class Call:
    """A kernel's arguments packed into 8-byte words, with the Python that unpacks them again."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.function = function
        self.words: list[bytes] = []
        self.tuples: dict[str, type] = {}
        self.largest = 0
        self.arguments = ", ".join(map(self._pack, args))

    def _pack(self, value: Any) -> str:
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise TypeError(f"{self.function.__name__} needs contiguous arrays.")
            self.largest = max(self.largest, value.size)
            shape = "".join([self._word("integer", "q", length) + "," for length in value.shape])
            address = self._word("pointer", "P", value.size and value.ctypes.data)
            return f"carray({address}, ({shape}), np.{value.dtype.type.__name__})"
        if isinstance(value, tuple):
            self.tuples[type(value).__name__] = type(value)
            return f"{type(value).__name__}({', '.join(map(self._pack, value))})"
        if isinstance(value, bool | np.bool_):
            return str(value)
        if isinstance(value, enum.IntEnum):
            return str(value.value)
        if isinstance(value, float):
            return self._word("real", "d", value)
        return self._word("integer", "q", value)

    def _word(self, view: str, layout: str, value: float) -> str:
        self.words.append(struct.pack(layout, value))
        return f"{view}[{len(self.words) - 1}]"


class Routine:
    """One kernel as machine code, for one set of argument types."""

    _loaded: ClassVar[dict[tuple[object, str], "Routine"]] = {}
    _lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, code: bytes) -> None:
        from llvmlite import binding

        symbol, _, machine_code = code.partition(b"\0")
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _this_machine())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(machine_code))
        self._engine.finalize_object()
        self._entry = _ENTRY(self._engine.get_function_address(symbol.decode()))

    def __call__(self, call: Call) -> float:
        words = b"".join(call.words)
        return float(self._entry(words, words, words))

    @classmethod
    def in_use(cls) -> bool:
        """Whether this process has already paid for the loader."""
        return bool(cls._loaded)

    @classmethod
    def find(cls, call: Call, *, or_compile: bool) -> "Routine | None":
        """The routine for a call, from memory, from disk or, if allowed, from the compiler."""
        key = (call.function, call.arguments)
        if key not in cls._loaded:
            with cls._lock:
                if key not in cls._loaded and (code := _code_for(call, or_compile)):
                    cls._loaded[key] = cls(code)
        return cls._loaded.get(key)


def _code_for(call: Call, or_compile: bool) -> bytes | None:
    fields = [kind._fields for kind in call.tuples.values()]  # type: ignore[attr-defined]
    key = hashlib.sha256(f"{_fingerprint(call.function)}{call.arguments}{fields}".encode())
    path = _cache_folder() / f"{call.function.__name__}-{key.hexdigest()[:32]}.o"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    if not or_compile:
        return None

    from tdoffline.core.compiler import compile_call

    _announce_compiling()
    helpers = [v for _, v in _globals_used(call.function) if isinstance(v, FunctionType)]
    code = compile_call(call.function, call.arguments, call.tuples, helpers, _this_machine())
    with contextlib.suppress(OSError), replacing(path) as temporary:  # A read-only home still runs.
        temporary.write_bytes(hashlib.sha256(code).digest() + code)
    return code


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("tdoffline").info("Compiling for this machine. Later runs skip this step.")


def _cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "tdoffline")


def _this_machine() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=3, jit=True
    )


@functools.cache
def _fingerprint(function: FunctionType) -> str:
    from llvmlite import __version__, binding

    parts: list[object] = [__version__, binding.get_host_cpu_features().flatten()]
    for name, value in _globals_used(function):
        if isinstance(value, FunctionType):
            code = value.__code__
            parts += [name, value.__defaults__, code.co_code, code.co_consts, code.co_names]
        elif isinstance(value, int | float):
            parts += [name, value]
        elif isinstance(value, type):
            parts += [name, getattr(value, "_fields", None), getattr(value, "__members__", None)]
    return repr(parts)


def _globals_used(function: Any, seen: set[object] | None = None) -> Iterator[tuple[str, Any]]:
    """The function itself, then every global that it or the functions it calls refer to."""
    seen = set() if seen is None else seen
    seen.add(function)
    yield function.__name__, function
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if not isinstance(value, FunctionType):
            yield name, value
        elif value not in seen:
            yield from _globals_used(value, seen)
