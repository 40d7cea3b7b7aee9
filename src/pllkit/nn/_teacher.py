"""A moving average of a model."""

import copy
import math
from collections.abc import Callable
from typing import Any, Literal, Self

import torch
from torch import Tensor

from pllkit._backend import torch_backend
from pllkit._checks import check_choice, check_number
from pllkit._stored import upgrade_module
from pllkit.nn._checkpoints import Entry, Versioned, check_entries
from pllkit.nn._stateful import target_device

# The default momentum averages over about this share of the steps so far. Targets improve only as fast as their teacher
# forgets: at 0.99 from the start, a run of 150 steps lost 15 points.
_HORIZON = 0.1
_QUICKEST = 0.5
_CALLS_WITHOUT_UPDATE = 20  # after the student has moved; a step may call the teacher for several views and batches


def _unwrap(model: torch.nn.Module) -> torch.nn.Module:
    """Take off the wrappers of ``torch.compile`` and data parallelism."""
    if isinstance(model, (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)):
        return _unwrap(model.module)
    inner = getattr(model, "_orig_mod", None)
    return model if inner is None else _unwrap(inner)


def _widen(value: Any) -> Any:
    return torch_backend().working(value) if isinstance(value, Tensor) and value.is_floating_point() else value


def _move_towards(tensors: list[Tensor], targets: list[Tensor], share: float) -> None:
    if tensors and hasattr(torch, "_foreach_lerp_"):  # private, but one launch on a GPU for all tensors
        torch._foreach_lerp_(tensors, targets, share)
    else:
        for tensor, target in zip(tensors, targets, strict=True):
            tensor.lerp_(target, share)


class EmaTeacher(Versioned):
    r"""An exponential moving average of a model. Calling it runs that average, without gradient.

    .. math:: \theta_\text{teacher} \leftarrow m \, \theta_\text{teacher} + (1 - m) \, \theta

    The average stays in float32 however the student or this module is cast, since in bfloat16 it would stop moving
    at :math:`m = 0.99`. Half-precision inputs are widened to match; autocast works as usual. The average is the
    attribute ``model``.

    Args:
        model: The student. It may be compiled or wrapped in ``DistributedDataParallel``.
        momentum: :math:`m`. By default it warms up by itself: after ``t`` updates it is ``1 - 10 / t``, but at least
            0.5 and at most ``final_momentum``.
        final_momentum: Where that warm-up ends.
        buffers: What to do with buffers such as batch-norm statistics. ``"average"`` them like the parameters or
            ``"copy"`` the student's, in both cases with the teacher always in evaluation mode. With ``"own"``
            the teacher follows ``train()`` and keeps its own statistics, as in the authors' code.

    References:
        Wu, Wang and Zhang, "Distilling Reliable Knowledge for Instance-Dependent Partial Label Learning", AAAI 2024.

    Example:
        >>> student = torch.nn.Linear(1, 1, bias=False)
        >>> _ = torch.nn.init.zeros_(student.weight)
        >>> teacher = EmaTeacher(student, momentum=0.9)
        >>> _ = torch.nn.init.ones_(student.weight)  # an optimiser step
        >>> teacher.update(student)
        >>> teacher(torch.ones(1))
        tensor([0.1000])
    """

    def __init__(
        self,
        model: torch.nn.Module,
        momentum: float | None = None,
        *,
        final_momentum: float = 0.99,
        buffers: Literal["average", "copy", "own"] = "own",
    ) -> None:
        super().__init__()
        check_choice("buffers", buffers, ("average", "copy", "own"))
        self.momentum = None if momentum is None else check_number("momentum", momentum, 0, 1, "[]")
        self.final_momentum = check_number("final_momentum", final_momentum, 0, 1, "[]")
        self._updates = 0
        self._idle_calls = 0
        self._buffer_policy = buffers
        self._student = (_unwrap(model),)  # in a tuple, to keep it out of parameters() and state_dict()
        self.model = copy.deepcopy(self._student[0]).requires_grad_(False)
        self.model.zero_grad()
        self.model._apply(_widen)  # type: ignore[no-untyped-call]
        self.train()

    def train(self, mode: bool = True) -> Self:
        """:meta private:"""
        super().train(mode)
        self.model.train(mode and self._buffer_policy == "own")
        return self

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Run the averaged model."""
        self._check_updated()
        with torch.no_grad():
            return self.model(*map(_widen, args), **{name: _widen(value) for name, value in kwargs.items()})

    def _check_updated(self) -> None:
        """Refuse to go on teaching a student that has moved, if the teacher never has."""
        if self._updates or not self.training or torch.compiler.is_compiling():
            return
        self._idle_calls += 1
        if self._idle_calls % _CALLS_WITHOUT_UPDATE:
            return
        pairs = self._pairs(self.model.parameters(), self._student[0].parameters())
        if not all(torch.equal(ours, theirs.to(ours)) for ours, theirs in pairs):
            raise ValueError(
                "EmaTeacher's update() was never called, though its student is being trained, so it still gives its"
                " first guesses. Call teacher.update() after each step, or teacher.eval() to hold it on purpose."
            )

    @property
    def updates(self) -> Tensor:
        """:meta private:"""
        return torch.tensor(self._updates, device="cpu")

    def _next_momentum(self) -> float:
        if self.momentum is not None:
            return self.momentum
        return min(self.final_momentum, max(_QUICKEST, 1 - 1 / (_HORIZON * (self._updates + 1))))

    def update(self, model: torch.nn.Module | None = None) -> None:
        """Move towards the student, after each optimiser step. Does nothing in ``eval()`` mode.

        ``model`` defaults to the one that the teacher was made from.
        """
        if not self.training:
            return
        student = self._student[0] if model is None else _unwrap(model)
        averaged = self._pairs(self.model.parameters(), student.parameters())
        copied: list[tuple[Tensor, Tensor]] = []
        if self._buffer_policy != "own":
            for ours, theirs in self._pairs(self.model.buffers(), student.buffers()):
                smooth = self._buffer_policy == "average" and ours.is_floating_point()
                (averaged if smooth else copied).append((ours, theirs))
        with torch.no_grad():
            targets = [theirs.to(ours) for ours, theirs in averaged]
            _move_towards([ours for ours, _ in averaged], targets, 1 - self._next_momentum())
            for ours, theirs in copied:
                ours.copy_(theirs)
        self._updates += 1

    def _pairs(self, ours: Any, theirs: Any) -> list[tuple[Tensor, Tensor]]:
        ours, theirs = list(ours), list(theirs)
        if [tensor.shape for tensor in ours] != [tensor.shape for tensor in theirs]:
            raise ValueError("model has other tensors than the one that this EmaTeacher was made from.")
        return list(zip(ours, theirs, strict=True))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def move(tensor: Tensor) -> Tensor:
            return _widen(fn(tensor)) if tensor.is_meta else tensor.to(target_device(fn, tensor.device))

        super()._apply(move, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[f"{prefix}updates"] = self.updates

    def _kept_keys(self) -> list[str]:
        return ["updates", *self.model.state_dict(prefix="model.")]

    def _load_kept(self, source: str, given: dict[str, Any], version: int, assign: bool) -> None:
        """Only check the average as a whole: torch then loads it, as a child."""
        entries = {key: Entry(held) for key, held in self.model.state_dict(prefix="model.").items()}
        entries["updates"] = Entry(self.updates, (0, math.inf))
        given = upgrade_module(version, given, {key: entry.tensor for key, entry in entries.items()})
        check_entries(source, given, entries)
        self._updates = int(given["updates"])
