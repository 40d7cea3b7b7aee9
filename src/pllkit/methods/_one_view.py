"""The step of every method that needs one network and one view."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pllkit.candidates import CandidateSet
from pllkit.methods._base import Method
from pllkit.methods._run import Batch
from pllkit.methods._settings import signature_with
from pllkit.nn import check_plain_loss, wants_fresh_logits


class OneView(Method):
    """Trains on a weak view with a loss that is called as ``loss_fn(logits, mask, index)``.

    If the loss has an ``update``, it gets the same logits after each step, or those of a second pass over the same
    view if ``loss_fn.fresh_logits`` is true.

    Example:
        >>> from pllkit import CandidateSet, ProdenLoss
        >>> class Smoothed(OneView):
        ...     def __init__(self, network, candidates, *, momentum=0.9):
        ...         super().__init__(network, candidates, ProdenLoss(*candidates.shape, momentum=momentum))
        >>> Smoothed(torch.nn.Linear(4, 2), CandidateSet.from_lists([[0], [0, 1]])).loss_fn.momentum
        0.9
    """

    def __init__(self, network: torch.nn.Module, candidates: CandidateSet, loss_fn: Any) -> None:
        super().__init__(network, candidates)
        check_plain_loss(loss_fn)
        self.loss_fn = loss_fn

    def view(self, batch: Batch) -> Tensor:
        """Return the view to train on."""
        return batch.view("weak")

    def loss(self, batch: Batch, progress: float) -> Tensor:
        """:meta private:"""
        self.last_view = self.view(batch)
        logits = self.network(self.last_view)
        self.last_logits = logits.detach()
        loss: Tensor = self.loss_fn(logits, batch.mask, batch.index)
        return loss

    def after_step(self, batch: Batch, progress: float) -> None:
        """:meta private:"""
        if hasattr(self.loss_fn, "update"):
            logits = self.network(self.last_view) if wants_fresh_logits(self.loss_fn) else self.last_logits
            self.loss_fn.update(logits, batch.mask, batch.index)


class WithLoss:
    """Makes the method that is just a loss on one view. Its settings, and so its signature, are those of the loss.

    Args:
        make_loss: A class or a function. It is given the size of the data, if it takes that.
        offered: More arguments that it is given if it takes them, unless a setting has the same name.
    """

    def __init__(self, make_loss: Callable[..., Any], **offered: Any) -> None:
        check_plain_loss(make_loss)
        self.make_loss = make_loss
        self.offered = offered
        self.arguments = inspect.signature(make_loss).parameters
        self.__signature__ = signature_with(self.__call__, [make_loss])

    def __call__(self, network: torch.nn.Module, candidates: CandidateSet, **settings: Any) -> OneView:
        num_examples, num_classes = candidates.shape
        offered = self.offered | {"num_examples": num_examples, "num_classes": num_classes}
        taken = {name: value for name, value in offered.items() if name in self.arguments}
        return OneView(network, candidates, self.make_loss(**taken | settings))
