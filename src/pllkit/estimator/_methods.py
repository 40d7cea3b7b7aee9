"""Reads ``method=`` and ``method_params=``."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

from pllkit import methods
from pllkit._checks import check_choice
from pllkit.candidates import CandidateSet
from pllkit.methods import Method, WithLoss
from pllkit.nn import check_plain_loss

_OF_THE_FOLD = {"num_examples", "num_classes"}
MakeMethod = Callable[[torch.nn.Module, Any], Method]


def read_method(method: str | Callable[..., Any], params: Mapping[str, Any]) -> MakeMethod:
    """Take a name, whatever makes a ``Method`` from a network and its sets, or whatever makes a loss."""
    if isinstance(method, torch.nn.Module):
        raise TypeError(f"method must make a loss, not be one: pass {type(method).__name__}, not an instance.")
    if not callable(method):
        check_choice("method", method, ["auto", *methods.names()])
    make = methods.get(method) if isinstance(method, str) else method
    arguments = list(inspect.signature(make).parameters.values())
    is_method = isinstance(make, type) and issubclass(make, Method)
    if not is_method and [argument.name for argument in arguments[:2]] != ["network", "candidates"]:
        check_plain_loss(make)
        _check_params(arguments, params)
        return partial(_with_own_loss, make, params)
    _check_params(arguments[2:], params)
    return partial(make, **params)


def _check_params(arguments: list[inspect.Parameter], params: Mapping[str, Any]) -> None:
    if any(argument.kind == argument.VAR_KEYWORD for argument in arguments):
        return
    known = {argument.name for argument in arguments} - _OF_THE_FOLD
    if unknown := sorted(set(params) - known):
        raise ValueError(f"method_params has {unknown}, but this method takes only {sorted(known)}.")


def _with_own_loss(
    make_loss: Callable[..., Any], params: Mapping[str, Any], network: torch.nn.Module, candidates: CandidateSet
) -> Method:
    make = WithLoss(make_loss, reduction="mean", sync=False, seed=int(torch.initial_seed()))
    return make(network, candidates, **params)
