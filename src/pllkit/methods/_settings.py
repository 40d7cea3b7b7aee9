"""A method takes the settings of its loss and its updater, without repeating their names or their defaults."""

from collections.abc import Callable, Iterable
from inspect import Parameter, Signature, signature
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_OF_THE_LOOP = ("dim", "epochs", "reduction", "sync")


def signature_with(function: Callable[..., Any], parts: Iterable[Callable[..., Any]]) -> Signature:
    """The signature of ``function``, with the keyword arguments of the ``parts`` in the place of its ``**settings``."""
    *own, _ = signature(function).parameters.values()
    arguments = {argument.name: argument for argument in own}
    for part in parts:
        for name, argument in signature(part).parameters.items():
            if argument.kind == Parameter.KEYWORD_ONLY and name not in _OF_THE_LOOP:
                arguments.setdefault(name, argument)
    return Signature(list(arguments.values()))


def takes_settings_of(*parts: Callable[..., Any]) -> Callable[[Function], Function]:
    """Say where an ``__init__`` passes its ``**settings``, so that ``help`` and the estimator's checks know them."""

    def decorate(function: Function) -> Function:
        vars(function)["__signature__"] = signature_with(function, parts)
        return function

    return decorate


def pop_settings(part: Callable[..., Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Take out of ``settings`` those that belong to one part."""
    return {name: settings.pop(name) for name in signature(part).parameters if name in settings}
