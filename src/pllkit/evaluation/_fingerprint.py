"""Digests of data and settings, by which the store knows a run. They are the same in every process."""

import hashlib
import inspect
import json
import pickle
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import scipy.sparse
import torch

from pllkit._backend import to_numpy

_INSTALLED = tuple(sysconfig.get_path(place) for place in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any) -> str:
    """Tell apart any two values that could train differently, as far as Python can look into them."""
    return _digest(_Describer().describe(value))


def _digest(description: Any) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:32]


def _describe_plain(value: Any, describe_other: Any) -> Any:
    """Turn numbers, arrays and their containers into what JSON can hold."""
    describe = partial(_describe_plain, describe_other=describe_other)
    if value is None or isinstance(value, str | int | float):
        return value
    if scipy.sparse.issparse(value):
        value = value.tocsr()
        return describe([value.shape, value.indptr.astype("<i8"), value.indices.astype("<i8"), value.data])
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype == object or not value.ndim:
            return describe(value.tolist())
        return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    return describe_other(value)


def _installed_as(value: Any) -> list[str] | None:
    """The name and version of a function, class or module of an installed package; ``None`` for the user's own."""
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    name = getattr(value, "__qualname__", "")
    if module is None or module.__name__ == "__main__" or "<locals>" in name:
        return None
    package = module.__name__.partition(".")[0]
    if package != "pllkit" and not (getattr(module, "__file__", None) or _INSTALLED[0]).startswith(_INSTALLED):
        return None
    return [module.__name__, name, str(getattr(sys.modules.get(package), "__version__", ""))]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


class _Describer:
    """Describes the user's functions and classes by their code and by the values that they read."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so that no other takes its id

    def describe(self, value: Any) -> Any:
        return _describe_plain(value, self._object)

    def _object(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self.describe(to_numpy(value))
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, set | frozenset):
            return sorted(_digest(self.describe(item)) for item in value)
        if isinstance(value, CodeType):
            return self.describe([value.co_code, value.co_consts, value.co_names])
        if _is_code(value) and (name := _installed_as(value)):
            return name
        if id(value) in self._seen:
            return ["as before", self._seen[id(value)][0]]
        self._seen[id(value)] = len(self._seen), value
        return self.describe(self._parts(value))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return [*self._function(value), self._globals(value)]
        if isinstance(value, MethodType):
            return [value.__self__, value.__func__]
        if isinstance(value, staticmethod | classmethod):
            return value.__func__
        if isinstance(value, property):
            return value.fget
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, type):
            return [value.__module__, value.__qualname__, value.__bases__, self._members(value)]
        if hasattr(value, "get_params"):
            return [type(value), value.get_params(deep=False)]
        try:
            recipe = value.__reduce_ex__(2)  # what pickle would store
        except (TypeError, pickle.PickleError):
            return uuid.uuid4().hex  # nothing shows what it holds, so its runs are never reused
        return (
            recipe if isinstance(recipe, str) else [list(one) if isinstance(one, Iterator) else one for one in recipe]
        )

    def _members(self, kind: type) -> dict[str, Any]:
        if not hasattr(kind, "get_params"):
            return {
                name: member
                for name, member in vars(kind).items()
                if inspect.isfunction(member) or not (name.startswith("__") or name == "_abc_impl")
            }
        # By scikit-learn's rules an estimator's settings are its parameters; other data that it reads is bookkeeping.
        functions = {name: member for name, member in vars(kind).items() if inspect.isfunction(member)}
        return {
            name: [
                *self._function(function),
                {key: one for key, one in self._globals(function).items() if _is_code(one)},
            ]
            for name, function in functions.items()
        }

    def _function(self, function: FunctionType) -> list[Any]:
        closure = [_content(cell) for cell in function.__closure__ or ()]
        return [function.__qualname__, function.__code__, function.__defaults__, function.__kwdefaults__, closure]

    def _globals(self, function: FunctionType) -> dict[str, Any]:
        """What the function's names mean in its module, and in the user's modules that it refers to."""
        names = sorted(set(_names_in(function.__code__)))
        found = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for alias, module in list(found.items()):
            if isinstance(module, ModuleType) and not _installed_as(module):
                found |= {f"{alias}.{name}": vars(module)[name] for name in names if name in vars(module)}
        return found


def _is_code(value: Any) -> bool:
    return isinstance(value, type | FunctionType | ModuleType)


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # a variable that has no value yet
        return None
