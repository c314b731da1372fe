"""The base of everything that a config can build.

A component checks its arguments against its annotations and remembers them. That gives
Python and YAML the same error messages, and lets any object be written back as YAML.
"""

import abc
import dataclasses
import functools
import inspect
import reprlib
import typing
from collections.abc import Callable
from typing import Annotated, Any

import pydantic

from mfng.errors import SettingError, suggest

_Arguments = typing.ParamSpec("_Arguments")
_Result = typing.TypeVar("_Result")


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


_Number = pydantic.BeforeValidator(_refuse_bool)
Real = Annotated[float, pydantic.Field(allow_inf_nan=False), _Number]
Positive = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False), _Number]
NonNegative = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False), _Number]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1), _Number]
Count = Annotated[int, pydantic.Field(ge=1, lt=2**62), _Number]
Natural = Annotated[int, pydantic.Field(ge=0, lt=2**62), _Number]


@functools.cache
def _validators(initializer: Any) -> dict[str, Any]:
    settings = pydantic.ConfigDict(arbitrary_types_allowed=True)
    try:
        hints = typing.get_type_hints(initializer, include_extras=True)
    except NameError:  # a user's annotations may name types that exist only for a type checker
        return {}
    return {
        name: pydantic.TypeAdapter(tuple[hint], config=settings)  # type: ignore[valid-type]
        for name, hint in hints.items()
    }


def _validate(owner: Any, name: str, value: Any) -> Any:
    validator = _validators(owner.__init__ if isinstance(owner, type) else owner).get(name)  # type: ignore[misc]
    try:
        return validator.validate_python((value,))[0] if validator else value
    except pydantic.ValidationError as error:
        reasons = dict.fromkeys(
            problem["msg"].removeprefix("Value error, ").removeprefix("Input should be ")
            if problem["type"] != "sequence_str"
            else "a list, in square brackets"
            for problem in error.errors()
        )
        raise SettingError(
            name,
            f"{owner.__name__}: '{name}' should be {', or '.join(reasons)}; "
            f"it is {reprlib.repr(value)}.",
        ) from None


def checked(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Check a function's arguments as a component's are."""

    @functools.wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        bound = inspect.signature(function).bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            bound.arguments[name] = _validate(function, name, value)
        return function(*bound.args, **bound.kwargs)

    return call


class _Checked(abc.ABCMeta):
    @property
    def __signature__(cls) -> inspect.Signature:
        if cls.__init__ is object.__init__:  # type: ignore[misc]
            return inspect.Signature()
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        signature = cls.__signature__
        given = signature.parameters
        extras = next((p.name for p in given.values() if p.kind is p.VAR_KEYWORD), None)
        for name in kwargs:
            if name not in given and not extras:
                message = f"{cls.__name__} has no setting '{name}'. {suggest(name, given)}"
                raise SettingError(name, message)
        bound = signature.bind_partial(*args, **kwargs)
        for name, parameter in given.items():
            if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                continue
            if name in bound.arguments:
                bound.arguments[name] = _validate(cls, name, bound.arguments[name])
            elif parameter.default is parameter.empty:
                raise SettingError(name, f"{cls.__name__} needs the setting '{name}'. Add it.")
        bound.apply_defaults()  # a dataclass recognises its own marker for a default factory
        instance = super().__call__(*bound.args, **bound.kwargs)
        instance._arguments = dict(bound.arguments)
        instance._arguments.update(instance._arguments.pop(extras, {}))
        return instance


class Component(metaclass=_Checked):
    _arguments: dict[str, Any]

    def __setattr__(self, name: str, value: Any) -> None:
        """The library's own settings are checked when they are changed, too."""
        is_setting = name in vars(self).get("_arguments", ()) and dataclasses.is_dataclass(self)
        if is_setting and type(self).__module__.startswith("mfng."):
            value = _validate(type(self), name, value)
        super().__setattr__(name, value)


def arguments_of(component: Component) -> dict[str, Any]:
    """The keywords that would build it again."""
    if dataclasses.is_dataclass(component):  # its fields may have been changed since
        return {name: getattr(component, name, x) for name, x in component._arguments.items()}
    return component._arguments
