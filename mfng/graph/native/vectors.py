"""The language that kernels are written in: Python that runs once, and leaves LLVM code behind.

Arithmetic on a `Value` emits an instruction. Its vectors are portable: LLVM splits them to fit
whatever registers the processor has, or none.
"""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from typing import Any

from llvmlite import ir

F32, F64, I32, I64 = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(64)

builder: contextvars.ContextVar[Any] = contextvars.ContextVar("builder")


def _vector(kind: Any, lanes: int) -> Any:
    return ir.VectorType(kind, lanes) if lanes > 1 else kind


def _call(name: str, kind: Any, *arguments: Any) -> Any:
    module = builder.get().module
    return builder.get().call(
        module.globals.get(name) or ir.Function(module, kind, name), arguments
    )


class Value:
    """A scalar, or a vector of `lanes`. Scalars and Python's numbers spread to fit."""

    def __init__(self, raw: Any) -> None:
        self.raw, self.lanes = raw, getattr(raw.type, "count", 1)
        self.kind = getattr(raw.type, "element", raw.type)
        self.is_float = self.kind in (F32, F64)

    def spread(self, lanes: int) -> "Value":
        if lanes == self.lanes:
            return self
        empty = ir.Constant(_vector(self.kind, lanes), None)
        first = builder.get().insert_element(empty, self.raw, I32(0))
        return Value(first).shuffle([0] * lanes)

    def shuffle(self, lanes: list[int], other: "Value | None" = None) -> "Value":
        """Numbers past the last lane go on into ``other``."""
        mask = ir.Constant(ir.VectorType(I32, len(lanes)), lanes)
        return Value(builder.get().shuffle_vector(self.raw, (other or self).raw, mask))

    def to(self, kind: Any) -> "Value":
        """The same number in another type."""
        if self.is_float:
            name = "fpext" if kind == F64 else "fptosi"
        elif kind in (F32, F64):
            name = "sitofp"
        else:
            name = "zext" if kind.width > self.kind.width else "trunc"
        return Value(getattr(builder.get(), name)(self.raw, _vector(kind, self.lanes)))

    def view(self, kind: Any) -> "Value":
        """The same bits."""
        return Value(builder.get().bitcast(self.raw, _vector(kind, self.lanes)))

    def mask(self) -> "Value":
        """Truth values as the bits of one integer, the first lane lowest."""
        bits = Value(builder.get().bitcast(self.raw, ir.IntType(self.lanes)))
        return bits.to(I64) if self.lanes < 64 else bits

    def lowest_bit(self) -> "Value":
        return Value(builder.get().cttz(self.raw, ir.IntType(1)(0)))

    def fold(self, combine: Any) -> "Value":
        """All lanes, a power of two of them, combined into a scalar."""
        total, half = self, self.lanes // 2
        while half:
            total = combine(total, total.shuffle([i ^ half for i in range(self.lanes)]))
            half //= 2
        return Value(builder.get().extract_element(total.raw, I32(0))) if self.lanes > 1 else self

    def intrinsic(self, name: str) -> "Value":
        name = f"llvm.{name}.{f'v{self.lanes}' * (self.lanes > 1)}f32"
        return Value(_call(name, ir.FunctionType(self.raw.type, [self.raw.type]), self.raw))

    def _apply(self, on_floats: str, on_integers: str, other: Any, swap: bool = False) -> "Value":
        left, right = (x.raw for x in _alike(self, other)[:: -1 if swap else 1])
        if not on_floats.isalpha():
            compare = "fcmp_unordered" if on_floats == "!=" else "fcmp_ordered"
            method = getattr(builder.get(), compare if self.is_float else "icmp_signed")
            return Value(method(on_floats, left, right))
        if self.is_float:
            return Value(getattr(builder.get(), on_floats)(left, right, flags=["contract"]))
        return Value(getattr(builder.get(), on_integers)(left, right))

    __add__ = __radd__ = functools.partialmethod(_apply, "fadd", "add")
    __mul__ = __rmul__ = functools.partialmethod(_apply, "fmul", "mul")
    __sub__ = functools.partialmethod(_apply, "fsub", "sub")
    __rsub__ = functools.partialmethod(_apply, "fsub", "sub", swap=True)
    __truediv__ = __floordiv__ = functools.partialmethod(_apply, "fdiv", "udiv")
    __mod__ = functools.partialmethod(_apply, "frem", "urem")
    __and__ = functools.partialmethod(_apply, "none", "and_")
    __or__ = functools.partialmethod(_apply, "none", "or_")
    __xor__ = functools.partialmethod(_apply, "none", "xor")
    __lshift__ = functools.partialmethod(_apply, "none", "shl")
    __rshift__ = functools.partialmethod(_apply, "none", "lshr")
    __lt__ = functools.partialmethod(_apply, "<", "<")
    __gt__ = functools.partialmethod(_apply, ">", ">")
    __ge__ = functools.partialmethod(_apply, ">=", ">=")
    equals = functools.partialmethod(_apply, "==", "==")
    differs = functools.partialmethod(_apply, "!=", "!=")

    def __neg__(self) -> "Value":
        return Value(builder.get().fneg(self.raw))

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")


def number(value: Any, kind: Any = I64, lanes: int = 1) -> Value:
    if isinstance(value, Value):
        return value.spread(max(lanes, value.lanes))
    plain = float(value) if kind in (F32, F64) else (int(value) + 2**63) % 2**64 - 2**63
    return Value(ir.Constant(_vector(kind, lanes), [plain] * lanes if lanes > 1 else plain))


def _alike(left: Any, right: Any, lanes: int = 1) -> tuple[Value, Value]:
    values = [x for x in (left, right) if isinstance(x, Value)]
    kind, lanes = values[0].kind if values else F32, max([lanes, *(x.lanes for x in values)])
    return number(left, kind, lanes), number(right, kind, lanes)


def lane_numbers(lanes: int, kind: Any = I64) -> Value:
    return Value(ir.Constant(ir.VectorType(kind, lanes), list(range(lanes))))


def where(condition: Value, then: Any, otherwise: Any) -> Value:
    options = _alike(then, otherwise, condition.lanes)
    return Value(builder.get().select(condition.raw, *(x.raw for x in options)))


def least(left: Value, right: Any) -> Value:
    return where(left < right, left, right)


class Array:
    """An address, indexed in cells. ``array[i, n]`` is the vector of n cells from i on."""

    def __init__(self, pointer: Any) -> None:
        self.pointer, self.kind = pointer, pointer.type.pointee

    @classmethod
    def local(cls, kind: Any, size: int = 1) -> "Array":
        with builder.get().goto_entry_block():
            pointer = builder.get().alloca(kind, size)
        pointer.align = 64
        return cls(pointer)

    def __add__(self, offset: Any) -> "Array":
        return Array(builder.get().gep(self.pointer, [number(offset).raw]))

    def prefetch(self, cells: int = 1) -> None:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(8).as_pointer(), I32, I32, I32])
        for first in range(0, cells, 16):
            line = builder.get().bitcast((self + first).pointer, kind.args[0])
            _call("llvm.prefetch.p0", kind, line, I32(0), I32(3), I32(1))

    def _cells(self, index: Any, lanes: int) -> Any:
        return builder.get().bitcast((self + index).pointer, _vector(self.kind, lanes).as_pointer())

    def __getitem__(self, index: Any) -> Value:
        index, lanes = index if isinstance(index, tuple) else (index, 1)
        return Value(builder.get().load(self._cells(index, lanes), align=4))

    def __setitem__(self, index: Any, value: Any) -> None:
        value = number(value, self.kind)
        builder.get().store(value.raw, self._cells(index, value.lanes), align=4)


class Cell:
    """A variable. Unlike a Python name, its `value` can change in a loop or a branch."""

    def __init__(self, start: Value) -> None:
        with builder.get().goto_entry_block():
            self._pointer = builder.get().alloca(start.raw.type)
        self.value = start

    @property
    def value(self) -> Value:
        return Value(builder.get().load(self._pointer))

    @value.setter
    def value(self, new: Value) -> None:
        builder.get().store(new.raw, self._pointer)


@contextlib.contextmanager
def when(condition: Value) -> Iterator[None]:
    with builder.get().if_then(condition.raw):
        yield


def while_nonzero(compute: Any) -> Iterator[Value]:
    """What ``compute`` gives before each round of a for statement, until that is zero."""
    code = builder.get()
    test, body, end = (code.append_basic_block() for _ in range(3))
    code.branch(test)
    code.position_at_end(test)
    code.cbranch((value := compute()).differs(0).raw, body, end)
    code.position_at_end(body)
    yield value
    code.branch(test)
    code.position_at_end(end)


def span(start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
    """Like `range`, in a for statement. Python runs the body once."""
    index = Cell(number(start))
    for _ in while_nonzero(lambda: index.value < stop):
        yield index.value
        index.value += step


def true_lanes(truths: Value) -> Iterator[Value]:
    """The number of each lane that is true, in a for statement."""
    bits = Cell(truths.mask())
    for left in while_nonzero(lambda: bits.value):
        yield left.lowest_bit()
        bits.value = left & (left - 1)
