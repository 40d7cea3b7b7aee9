"""What a loop asks of a method."""

from typing import Any

import torch
from torch import Tensor

from pllkit.candidates import CandidateSet
from pllkit.methods._run import Batch, Run, Strength
from pllkit.updaters import Observer


class Method(torch.nn.Module):
    """A way to train a network from candidate sets. A subclass fills in :meth:`loss`, and the hooks that it needs.

    A loop calls :meth:`prepare`, moves the method to its device, and gives an optimiser the parameters that need a
    gradient. Each epoch is :meth:`before_epoch`; then for each batch :meth:`loss`, the optimiser's step and
    :meth:`after_step`; then :meth:`after_epoch`. Only :meth:`loss` runs with gradient.

    ``progress`` is the share of the epochs that are done: 0 throughout the first, and 1 after the last.

    Args:
        network: Any module that gives logits ``[B, K]``.
        candidates: The sets of the training examples.

    Example:
        >>> from pllkit import CandidateSet, functional
        >>> class Mine(Method):
        ...     def loss(self, batch, progress):
        ...         return functional.cc_loss(self.network(batch.view("weak")), batch.mask).mean()
        >>> method = Mine(torch.nn.Identity(), CandidateSet.from_lists([[0], [0, 1]]))
        >>> run = Run(torch.zeros(2, 2), lambda x, strength: x, epochs=1, batch_size=1)
        >>> method.loss(run.batch(torch.tensor([0]), method.candidates), progress=0.0)
        tensor(0.6931)
    """

    run: Run
    """What :meth:`prepare` was given."""
    updater: Observer[Any] | None
    """Set this to train on the sets that an updater rewrites. Its state is then a part of ``state_dict()``."""

    def __init__(self, network: torch.nn.Module, candidates: CandidateSet) -> None:
        super().__init__()
        if not isinstance(network, torch.nn.Module):
            raise TypeError(f"network must be a torch module that gives logits, got {type(network).__name__}.")
        if not isinstance(candidates, CandidateSet):
            raise TypeError(
                f"candidates must be a CandidateSet, got {type(candidates).__name__}; pass CandidateSet(mask)."
            )
        self.network = network
        self.updater = None
        self._given_candidates = candidates

    @property
    def candidates(self) -> CandidateSet:
        """The sets from which the loop takes each batch's mask."""
        return self._given_candidates if self.updater is None else self.updater.candidates

    def prepare(self, run: Run) -> None:
        """Keep ``run``, and build whatever depends on its inputs or its length."""
        self.run = run

    def before_epoch(self, progress: float) -> None:
        """Do nothing, unless a subclass does."""

    def loss(self, batch: Batch, progress: float) -> Tensor:
        """Return the number to minimise."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(self, batch, progress).")

    def after_step(self, batch: Batch, progress: float) -> None:
        """Do nothing, unless a subclass does."""

    def after_epoch(self, progress: float) -> None:
        """Do nothing, unless a subclass does."""

    def classifiers(self) -> list[torch.nn.Module]:
        """Return the networks whose mean logits are the method's prediction: by default, ``network`` alone."""
        return [self.network]

    def view_logits(self, batch: Batch, *strengths: Strength) -> Tensor:
        """Return the logits ``[V, B, K]`` of several views, from one pass of the network."""
        logits: Tensor = self.network(torch.cat([batch.view(strength) for strength in strengths]))
        return logits.reshape(len(strengths), len(batch.index), -1)

    def get_extra_state(self) -> dict[str, Any]:
        """:meta private:"""
        return {} if self.updater is None else self.updater.state_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """:meta private:"""
        if self.updater is not None:
            self.updater.load_state_dict(state)
