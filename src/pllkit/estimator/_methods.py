"""Reads ``method=`` and ``method_params=``."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import torch

from pllkit import methods
from pllkit.candidates import CandidateSet
from pllkit.methods import Method, OneView
from pllkit.nn import check_plain_loss

MakeMethod = Callable[[torch.nn.Module, Any], Method]


def read_method(method: str | Callable[..., Any], params: Mapping[str, Any]) -> MakeMethod:
    """Take a name, whatever makes a ``Method`` from a network and its sets, or whatever makes a loss."""
    make = methods.get(method) if isinstance(method, str) else method
    arguments = list(inspect.signature(make).parameters)
    if (isinstance(make, type) and issubclass(make, Method)) or arguments[:2] == ["network", "candidates"]:
        _check_params(make, params, given=arguments[:2])
        return partial(make, **params)
    check_plain_loss(make)
    _check_params(make, params, given=("num_examples", "num_classes", "reduction", "sync"))
    return partial(_with_loss, make, params)


def _check_params(make: Callable[..., Any], params: Mapping[str, Any], given: Collection[str]) -> None:
    arguments = inspect.signature(make).parameters.values()
    known = {one.name for one in arguments if one.kind != one.VAR_POSITIONAL} - set(given)
    if not any(one.kind == one.VAR_KEYWORD for one in arguments) and (unknown := sorted(set(params) - known)):
        raise ValueError(f"method_params has {unknown}, but this method takes only {sorted(known)}.")


def _with_loss(
    make_loss: Callable[..., Any], params: Mapping[str, Any], network: torch.nn.Module, candidates: CandidateSet
) -> Method:
    offered = {
        "num_examples": len(candidates),
        "num_classes": candidates.num_classes,
        "reduction": "mean",
        "sync": False,
        "seed": int(torch.initial_seed()),
    }
    taken = {name: value for name, value in offered.items() if name in inspect.signature(make_loss).parameters}
    return OneView(network, candidates, make_loss(**{**taken, **params}))
