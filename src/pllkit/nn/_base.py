"""What every loss module shares: the reduction, and the protocol of reading and writing state."""

from typing import Any, Literal

import torch
from torch import Tensor

from pllkit import functional as F
from pllkit._backend import torch_backend
from pllkit._checks import check_choice, check_count
from pllkit._distributed import Synced
from pllkit.functional import TINY, read_constant, read_logits, read_mask, refuse_annotations
from pllkit.nn._stateful import Stateful
from pllkit.nn._stores import ExampleTable, PerExample

Reduction = Literal["mean", "sum", "none"]

_CALLS_PER_STEP = 4  # one step on all rows may call a loss for each of several views
_MOST_DIMENSIONS = 64  # of a tensor
_ROUNDING = 1.02  # what a distribution may add up to, once a checkpoint has been cast to bfloat16


class Loss(Stateful, Synced):
    fresh_logits: bool = False
    """Whether ``update`` takes the logits of a second forward pass after the optimiser's step, and not the loss's."""
    part_of_method: str | None = None
    """For a loss that takes more than ``(logits, mask, index)``, the name of the method that supplies the rest."""

    def __init__(self, reduction: Reduction, sync: bool = False) -> None:
        super().__init__()
        check_choice("reduction", reduction, ("mean", "sum", "none"))
        self.reduction = reduction
        self.sync = sync
        self.dim = -1
        self._weighs_classes = False
        self._rows_until_error: list[float] = []  # empty once an update has come

    def grow(self, num_examples: int) -> None:
        """Take on more rows, up to ``num_examples`` in all. The earlier rows keep their state."""
        stores = [store for store in self._stores().values() if isinstance(store, PerExample)]
        check_count("num_examples", num_examples, max((store.num_examples for store in stores), default=1))
        for store in stores:
            store.grow(int(num_examples))

    def _set_classes(self, dim: int, weight: Any) -> None:
        """Take the arguments that say where the classes are, and what each one weighs."""
        self.dim = check_count("dim", dim, -_MOST_DIMENSIONS)
        if weight is None:
            return
        weight = torch.as_tensor(weight).detach().float()
        if weight.ndim != 1 or not (weight.isfinite() & (weight >= 0)).all():
            raise ValueError(f"weight must hold one finite number of 0 or more for each class, got {weight}.")
        self.register_buffer("weight", weight, persistent=False)
        self._weighs_classes = True

    def _classes_last(self, logits: Tensor, *others: Any) -> tuple[Any, ...]:
        """Move the classes from ``dim`` to the end, in the logits and in tensors of their shape."""
        if self.dim == -1:
            return logits, *others
        if not -logits.ndim <= self.dim < logits.ndim:
            raise ValueError(f"dim is {self.dim}, but logits has only the shape {list(logits.shape)}.")
        for other in others:
            refuse_annotations(other)
            if tuple(other.shape) != logits.shape:
                raise ValueError(
                    f"with dim={self.dim}, the mask must have the shape of the logits, {list(logits.shape)}, got"
                    f" {list(other.shape)}. If its classes are last, pass mask.movedim(-1, {self.dim})."
                )
        xp = torch_backend()
        return tuple(xp.asarray(part, logits).movedim(self.dim, -1) for part in (logits, *others))

    def _classes_back(self, table: Tensor) -> Tensor:
        return table if self.dim == -1 else table.movedim(-1, self.dim)

    def _reduce(self, losses: Tensor, mask: Tensor) -> Tensor:
        """Reduce per-example losses. Rows with no candidate are left out of the mean."""
        if self._weighs_classes:
            return self._reduce_weighted(losses, mask)
        if self.reduction == "none":
            return losses
        if self.reduction == "sum":
            return losses.sum()
        xp = torch_backend()
        count = xp.count_any(xp.asarray(mask, losses))
        return losses.mean() if isinstance(count, int) and count == losses.numel() else losses.sum() / count

    def _reduce_weighted(self, losses: Tensor, mask: Tensor) -> Tensor:
        """A row weighs the mean of its candidates' weights. Going by the network's pick would reward rare picks."""
        xp = torch_backend()
        inside = xp.cast(xp.asarray(mask, losses), losses)
        class_weights = read_constant(xp, "weight", self.get_buffer("weight"), losses, inside.shape[-1:])
        weights = (inside * class_weights).sum(-1) / inside.sum(-1).clamp_min(1)
        weighted: Tensor = weights * losses
        if self.reduction == "none":
            return weighted
        if self.reduction == "sum":
            return weighted.sum()
        total: Tensor = weights.sum()
        return weighted.sum() / total.clamp_min(TINY)

    def _expect_update_within(self, num_rows: int) -> None:
        self._rows_until_error = [num_rows]
        self._rows_per_call = num_rows / _CALLS_PER_STEP

    def _note_read(self, num_rows: int) -> None:
        """Refuse to go on training a loss that is never updated."""
        if torch.compiler.is_compiling() or not (self._rows_until_error and self.training and torch.is_grad_enabled()):
            return
        if self._rows_until_error[0] <= 0:
            raise ValueError(
                f"{type(self).__name__} is being trained, but its update() was never called. Without updates it is"
                " a different, worse method: call loss_fn.update(...) after each step, or loss_fn.eval() to hold its"
                " state on purpose."
            )
        self._rows_until_error[0] -= min(num_rows, self._rows_per_call)

    def _note_write(self) -> None:
        if not torch.compiler.is_compiling():
            self._rows_until_error.clear()


class StatelessLoss(Loss):
    """The base of a loss that keeps nothing between steps. A subclass fills in :meth:`losses`.

    It takes ``index`` and ``update`` only so that it can stand in for a stateful loss.

    Args:
        dim: Where the classes are, as in :class:`CcLoss`. :meth:`losses` gets them last.
        weight: Of each class, likewise.
        reduction: ``"mean"`` over the rows that have a candidate, ``"sum"`` or ``"none"``.

    Example:
        >>> class MissedMass(StatelessLoss):
        ...     def losses(self, logits, mask):
        ...         return (logits.softmax(-1) * ~mask).sum(-1) * mask.any(-1)
        >>> MissedMass()(torch.zeros(1, 4), torch.tensor([[True, False, False, False]]))
        tensor(0.7500)
    """

    def __init__(self, *, dim: int = -1, weight: Any = None, reduction: Reduction = "mean") -> None:
        super().__init__(reduction)
        self._set_classes(dim, weight)

    def losses(self, logits: Tensor, mask: Tensor) -> Any:
        """Return each example's loss ``[...]``, unreduced. A row with no candidate is padding, and must give 0."""
        raise NotImplementedError(f"{type(self).__name__} must define losses(self, logits, mask).")

    def forward(self, logits: Tensor, mask: Tensor, index: Tensor | None = None) -> Tensor:
        """Return the loss of ``logits`` ``[..., K]`` under the bool ``mask`` ``[..., K]``. ``index`` is ignored."""
        logits, mask = self._classes_last(logits, mask)
        return self._reduce(self.losses(logits, mask), mask)

    def update(self, logits: Tensor, mask: Tensor, index: Tensor | None = None) -> None:
        """Do nothing: there is no state."""


class ExampleLoss(Loss):
    """A loss with a row of weights per example."""

    _row_totals: tuple[float, ...] = (1.0,)  # what a row of each of the first tables may add up to

    def __init__(self, table: ExampleTable, reduction: Reduction, sync: bool) -> None:
        super().__init__(reduction, sync)
        self._table = table
        self._expect_update_within(table.num_examples)

    def _weights(self, mask: Tensor, rows: Tensor) -> Any:
        """Read the stored rows through the current mask."""
        return self._table.read_within(rows, mask)

    def _read_batch(self, logits: Tensor, mask: Tensor, index: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Check a batch, and return its logits, mask and table rows."""
        xp, logits = read_logits(logits)
        return logits, read_mask(xp, mask, logits), self._table.rows_for(index, logits)

    def _finish(self, losses: Tensor, mask: Tensor, rows: Tensor) -> Tensor:
        self._note_read(rows.shape[0])
        return self._reduce(losses, mask)

    def confidence(self, mask: Tensor, index: Tensor) -> Tensor:
        """Return the stored weights of the examples ``index``, as the loss would read them through ``mask``."""
        refuse_annotations(mask)
        mask = torch_backend().asarray(mask, self._table.values)
        weights: Tensor = self._weights(read_mask(torch_backend(), mask, mask), self._table.rows_for(index, mask))
        return weights

    def _tables(self) -> tuple[ExampleTable, ...]:
        return (self._table,)

    def _check_meaning(self, source: str, given: dict[str, Tensor]) -> None:
        if not type(self).__module__.startswith("pllkit."):  # a user's subclass need not scale what it stores
            return
        names = {store: name for name, store in self._stores().items()}
        for table, total in zip(self._tables(), self._row_totals, strict=False):
            values = given[f"{names[table]}.values"]
            if not values.is_meta and (most := float(values.float().sum(-1).max())) > _ROUNDING * total:
                raise ValueError(
                    f"{source} is damaged, or from another method: a row of its weights adds up to {most:.3g}, and"
                    f" here none may exceed {total:g}."
                )

    def _write(self, rows: Tensor, *weights: Tensor) -> None:
        """Store one batch of weights in each table, on every rank."""
        for table, values in zip(self._tables(), weights, strict=True):
            table.write(*self._gather(*table.pack(rows, values)))
        self._note_write()

    def _write_nothing(self) -> None:
        values = self._table.values
        empty = [values.new_empty(0, table.num_classes) for table in self._tables()]
        self._write(values.new_empty(0, dtype=torch.int64), *empty)


class TableLoss(ExampleLoss):
    """The base of a loss that stores weights over each example's candidates. A subclass fills in :meth:`next_weights`.

    The weights start even, and are read through the mask of the call, scaled to a sum of 1. The table follows
    ``.to(device)``, is in ``state_dict()``, and stays equal across processes. The arguments are as in
    :class:`ProdenLoss`.

    Example:
        >>> class Sharpened(TableLoss):
        ...     def next_weights(self, logits, mask, index):
        ...         return (2 * logits).masked_fill(~mask, -torch.inf).softmax(-1)
        >>> loss_fn, mask, index = Sharpened(10, 3), torch.tensor([[True, True, False]]), torch.tensor([7])
        >>> loss_fn.update(torch.tensor([[0.2, 0.1, 0.7]]).log(), mask, index)
        >>> loss_fn.confidence(mask, index)
        tensor([[0.8000, 0.2000, 0.0000]])
    """

    _always_dense = False  # true where non-candidates have weights too

    def __init__(
        self,
        num_examples: int,
        num_classes: int,
        *,
        max_candidates: int | None = None,
        reduction: Reduction = "mean",
        sync: bool = True,
    ) -> None:
        if self._always_dense:
            table = ExampleTable(num_examples, num_classes)
        else:
            table = confidence_table(num_examples, num_classes, max_candidates)
        super().__init__(table, reduction, sync)

    def losses(self, logits: Tensor, mask: Tensor, weights: Tensor) -> Any:
        """Return each example's loss ``[...]`` given its stored ``weights``; in the base class, the cross-entropy."""
        return F.soft_cross_entropy(logits, weights)

    def next_weights(self, logits: Tensor, mask: Tensor, index: Tensor) -> Any:
        """Return the weights ``[..., K]`` to store, from 0 to 1. :meth:`confidence` gives the old ones."""
        raise NotImplementedError(f"{type(self).__name__} must define next_weights(self, logits, mask, index).")

    def forward(self, logits: Tensor, mask: Tensor, index: Tensor) -> Tensor:
        """Return the loss, and leave the state as it is.

        ``logits`` and the bool ``mask`` are ``[..., K]``; ``index``, ``[...]``, is each example's row in the data set.
        """
        logits, mask, rows = self._read_batch(logits, mask, index)
        return self._finish(self.losses(logits, mask, self._weights(mask, rows)), mask, rows)

    def update(self, logits: Tensor, mask: Tensor, index: Tensor) -> None:
        """Write the batch's new weights. Does nothing in ``eval()`` mode, and skips rows that are not finite."""
        if self.training:
            logits, mask, rows = self._read_batch(logits, mask, index)
            self._write(rows, self.next_weights(logits.detach(), mask, rows.view(mask.shape[:-1])))


def void_unless_finite(weights: Tensor, *sources: Tensor) -> Tensor:
    """Make NaN each row of ``weights`` that came from a row with NaN or overflow, so that it is not stored."""
    for source in sources:
        zeros = 0 * source.detach().amax(-1, True)
        weights = weights if torch_backend().surely_above(zeros, -1) else weights + zeros
    return weights


def confidence_table(num_examples: int, num_classes: int, max_candidates: int | None) -> ExampleTable:
    """A table for weights that are zero off the candidate set."""
    way_out = "Pass max_candidates=int(candidates.sizes.max()) to store one weight per candidate; "
    return ExampleTable(num_examples, num_classes, max_candidates, way_out if max_candidates is None else "")
