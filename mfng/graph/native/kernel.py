"""Compiling a kernel with LLVM at its first call, and calling it."""

import array
import contextlib
import ctypes
import functools
import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
import pytensor
from llvmlite import binding, ir

from mfng.graph.native.vectors import F32, F64, I32, I64, Array, Value, builder

_KINDS = {"float32": F32, "float64": F64, "int32": I32, "int64": I64, "uint64": I64}
_compiling = threading.Lock()
_engines: list[Any] = []  # which own the machine code


def _processor() -> tuple[str, str]:
    """Numba's variable chooses another, such as "generic", which has no wide vectors."""
    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def _machine_code(text: str, machine: Any) -> bytes:
    """The cache's key is the code itself, so it holds all that the kernel was made from."""
    key = hashlib.sha256(repr((text, _processor(), llvmlite.__version__)).encode()).hexdigest()
    path = Path(pytensor.config.base_compiledir, "mfng_kernels", key[:32] + ".o")
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:  # not half written
            return stored[32:]
    module, options = binding.parse_assembly(text), binding.create_pipeline_tuning_options(2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    code: bytes = machine.emit_object(module)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(code).digest() + code)
    return code


def _array_at(address: Value, kind: Any) -> Array:
    return Array(builder.get().inttoptr(address.raw, kind.as_pointer()))


def _mirror(argument: Any, slots: Iterator[Value]) -> Any:
    if isinstance(argument, tuple | list):
        parts = [_mirror(part, slots) for part in argument]
        return type(argument)(*parts) if hasattr(argument, "_fields") else parts
    if isinstance(argument, np.ndarray):
        fields = _array_at(next(slots) + object.__basicsize__, I64)  # as PyArray_DATA reads it
        return _array_at(fields[0], _KINDS[argument.dtype.name])
    return argument if argument is None else next(slots)


def _compile(body: Callable[..., None], arguments: Any) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    name, features = _processor()
    target = binding.Target.from_triple(binding.get_process_triple())
    model = {"reloc": "pic", "codemodel": "jitdefault", "jit": True}
    machine = target.create_target_machine(name, features, **model)
    module = ir.Module()
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64.as_pointer()]), "kernel")
    token = builder.set(code := ir.IRBuilder(function.append_basic_block()))
    try:
        code.branch(start := code.append_basic_block())  # the first block is for variables
        code.position_at_end(start)
        table = Array(function.args[0])
        body(*_mirror(arguments, (table[slot] for slot in range(10**6))))
        code.ret_void()
    finally:
        builder.reset(token)
    compiled = binding.ObjectFileRef.from_data(_machine_code(str(module), machine))
    _engines.append(engine := binding.create_mcjit_compiler(binding.parse_assembly(""), machine))
    engine.add_object_file(compiled)
    engine.finalize_object()
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p)(engine.get_function_address("kernel"))


def _table(arguments: Any, numbers: list[int]) -> list[int]:
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            numbers.append(id(argument))  # many times quicker than asking for its data's address
        elif isinstance(argument, tuple | list):
            _table(argument, numbers)
        elif argument is not None:
            numbers.append(argument)
    return numbers


def kernel(body: Callable[..., None]) -> Callable[..., None]:
    """The body is given an `Array` for each contiguous array and a `Value` for each integer, in
    lists and named tuples too. Keywords stay Python values, and each set of them is compiled
    apart, so they must settle the form of the other arguments.
    """
    compiled: dict[Any, Any] = {}

    @functools.wraps(body)
    def call(*arguments: Any, **fixed: Any) -> None:
        key = tuple(fixed.values())
        if key not in compiled:
            with _compiling:
                compiled[key] = compiled.get(key) or _compile(
                    functools.partial(body, **fixed), arguments
                )
        compiled[key](array.array("q", _table(arguments, [])).tobytes())

    return call
