"""The tensors that modules keep between steps. They are written without reading a value on the host.

Rows that must not be written (padding, NaN) are sent to one spare row at the end, which is never read or saved.
"""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pllkit._backend import torch_backend
from pllkit._checks import check_count, check_index, check_shape
from pllkit._machine import free_memory
from pllkit.functional import restrict_, unit
from pllkit.labels import read_checked


@torch.library.custom_op("pllkit::opaque_copy", mutates_args=())
def _opaque_copy(values: Tensor) -> Tensor:
    return values.clone()


_opaque_copy.register_fake(torch.empty_like)


def _pinned(values: Tensor) -> Tensor:
    """Keep what was read from a store until the backward pass.

    A compiler would rather read it again there. By then ``update`` has overwritten it, and the gradient would be wrong.
    """
    return _opaque_copy(values) if torch.compiler.is_compiling() else values


def _put_rows(table: Tensor, rows: Tensor, values: Tensor) -> None:
    if table.is_mps:  # which has index_copy_ only from torch 2.8
        table[rows] = values
    else:
        table.index_copy_(0, rows, values)


class Store:
    """A bundle of tensors that a :class:`Stateful` module moves, saves and loads."""

    values: Tensor

    def saved(self) -> dict[str, Tensor]:
        """Views of everything that a checkpoint holds."""
        raise NotImplementedError

    def bounds(self, name: str) -> tuple[float, float]:
        """The range of sound values in a saved tensor."""
        raise NotImplementedError

    def load(self, source: str, saved: dict[str, Tensor], assign: bool) -> None:
        """Copy in tensors that have been checked. With ``assign``, a store on the meta device moves to theirs."""
        device = next(iter(saved.values())).device
        if self.values.is_meta and device.type != "meta":
            if assign:
                self.move(device)
            else:
                message = f"{source} was not loaded, since the module is on the meta device; pass assign=True."
                warnings.warn(message, stacklevel=2)
        with torch.no_grad():
            for name, tensor in self.saved().items():
                tensor.copy_(saved[name])

    @property
    def device(self) -> torch.device:
        return self.values.device

    def move(self, device: torch.device) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(self, name, torch.zeros_like(value, device=device) if value.is_meta else value.to(device))

    def check_device(self, batch: Tensor) -> None:
        if batch.device != self.device:
            raise ValueError(
                f"the batch is on {batch.device} but the loss is on {self.device}; call loss_fn.to(device)."
            )


class PerExample(Store):
    """A store that is read by each example's row in the data set."""

    def __init__(self, num_examples: int, num_classes: int) -> None:
        self.num_examples = check_count("num_examples", num_examples)
        self.num_classes = check_count("num_classes", num_classes)

    def grow(self, num_examples: int) -> None:
        self.num_examples = num_examples

    def check_batch(self, batch: Tensor) -> None:
        self.check_device(batch)
        if batch.shape[-1] != self.num_classes:
            raise ValueError(
                f"logits has shape {list(batch.shape)}, but the loss was built for {self.num_classes} classes,"
                " which go last."
            )

    def rows_for(self, index: Tensor | None, batch: Tensor) -> Tensor:
        """Check ``index`` against a batch ``[..., K]``, and return it flat, on the table's device."""
        self.check_batch(batch)
        if index is None:
            raise TypeError("index is needed: the data-set row of each example. IndexedDataset supplies it.")
        xp, index = torch_backend(), index if isinstance(index, Tensor) else torch.as_tensor(index)
        if index.shape != batch.shape[:-1]:
            raise ValueError(
                f"index has shape {list(index.shape)}, expected {list(batch.shape[:-1])}: one row number for each"
                " candidate set. For pixels or tokens, CcLoss and NoiseAwareLoss need no index."
            )
        if xp.kind(index) != "integer":
            raise TypeError(f"index must hold integer row numbers, got {index.dtype}.")
        if xp.must_check(index):
            check_index(index.cpu().numpy(), self.num_examples)
        rows: Tensor = xp.asarray(index, self.values)
        return rows if rows.ndim == 1 and rows.dtype == torch.int64 else rows.reshape(-1).long()


class CheckedLabels(PerExample):
    """Each example's trusted class, or -1. They are an argument, as the sets are, so no checkpoint holds them."""

    def __init__(self, num_examples: int, num_classes: int, checked: Any) -> None:
        super().__init__(num_examples, num_classes)
        self._given = np.empty(0, np.intp)
        if checked is not None:
            self._given = read_checked(checked, np.arange(num_classes), num_examples)
        self._rows = np.flatnonzero(self._given >= 0)
        self._counts = np.bincount(self._given[self._rows], minlength=num_classes)
        self.any, self.lacking = bool(len(self._rows)), np.flatnonzero(self._counts == 0)
        self.move(torch.empty(0).device)

    def draw(self, count: int, generator: torch.Generator | None) -> Tensor:
        """Return the row numbers of ``count`` checked examples, on the host. Each of their classes is as likely."""
        chances = torch.from_numpy(1 / self._counts[self._given[self._rows]])
        return torch.from_numpy(self._rows)[torch.multinomial(chances, count, replacement=True, generator=generator)]

    def grow(self, num_examples: int) -> None:
        if self.any:
            self._given = np.pad(self._given, (0, num_examples - self.num_examples), constant_values=-1)
            self.move(self.device)
        super().grow(num_examples)

    def move(self, device: torch.device) -> None:
        self.values = torch.tensor(self._given, dtype=torch.int32, device=device)

    def saved(self) -> dict[str, Tensor]:
        return {}

    def load(self, source: str, saved: dict[str, Tensor], assign: bool) -> None:
        """Keep the labels that the loss was built with."""


class ExampleTable(PerExample):
    """A row of non-negative float32 weights for each example; zeros until it is first written.

    With ``width`` set, only each row's ``width`` largest weights are kept, beside their class ids.
    """

    def __init__(self, num_examples: int, num_classes: int, width: int | None = None, way_out: str = "") -> None:
        super().__init__(num_examples, num_classes)
        sparse = width is not None and check_count("max_candidates", width) < num_classes
        shape = (num_examples + 1, width if width and sparse else num_classes)
        id_type = torch.int16 if num_classes <= 2**15 else torch.int32
        size = shape[0] * shape[1] * (4 + id_type.itemsize * sparse)
        if torch.empty(0).is_cpu and size > (free := free_memory()):
            raise ValueError(
                f"a table of {num_examples:,} x {shape[1]:,} weights takes {size / 1e9:,.1f} GB, and"
                f" {free / 1e9:,.1f} GB are free. {way_out}CcLoss and NoiseAwareLoss need no table."
            )
        self.values = torch.zeros(shape, dtype=torch.float32)
        self.ids = torch.zeros(shape, dtype=id_type) if sparse else None
        self._last_writer = torch.zeros(num_examples + 1, dtype=torch.int32)

    def grow(self, num_examples: int) -> None:
        more = (0, 0, 0, num_examples - self.num_examples + 1)  # and a new spare row
        self.values, self.ids = pad(self.values[:-1], more), None if self.ids is None else pad(self.ids[:-1], more)
        self._last_writer = self._last_writer.new_zeros(num_examples + 1)
        super().grow(num_examples)

    def saved(self) -> dict[str, Tensor]:
        if self.ids is None:
            return {"values": self.values[:-1]}
        num_classes = torch.tensor(self.num_classes, device="cpu")
        return {"values": self.values[:-1], "ids": self.ids[:-1], "num_classes": num_classes}

    def bounds(self, name: str) -> tuple[float, float]:
        return {"values": (0, 1.001), "ids": (0, self.num_classes - 1), "num_classes": (self.num_classes,) * 2}[name]

    def read(self, rows: Tensor) -> Tensor:
        """Return the dense rows ``[B, K]``."""
        # Off the host nobody has checked the range, so hide the spare row from the device's own check.
        values = (self.values if torch_backend().on_host(rows) else self.values[:-1]).index_select(0, rows)
        if self.ids is not None:
            ids = self.ids.index_select(0, rows).long()
            values = values.new_zeros(rows.shape[0], self.num_classes).scatter_add_(1, ids, values)
        return _pinned(values)

    def read_within(self, rows: Tensor, mask: Tensor) -> Tensor:
        """Return the rows renormalised on their sets, shaped as ``mask``. An unwritten row is even on its set."""
        stored = self.read(rows) if mask.ndim == 2 else self.read(rows).view(mask.shape)
        xp = torch_backend()
        weights: Tensor = restrict_(xp, stored, xp.cast(mask, stored))
        return weights

    def pack(self, rows: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
        """Return the arguments of :meth:`write` for dense ``weights``. Rows of zeros or with NaN will be skipped."""
        if weights.ndim != 2 or weights.dtype != torch.float32:
            weights = weights.reshape(-1, self.num_classes).float()
        if not torch_backend().surely_above(totals := weights.sum(-1), 0):
            rows = torch.where(totals > 0, rows, self.num_examples)
        if self.ids is None:
            return rows, weights
        ids = torch_backend().argmax(weights) if self.ids.shape[1] == 1 else weights.topk(self.ids.shape[1]).indices
        values = weights.gather(1, ids)
        return rows, values, ids.to(self.ids.dtype)

    def write(self, rows: Tensor, *columns: Tensor) -> None:
        """Store packed rows. Of several for one example, the last wins."""
        if not (torch_backend().on_host(rows) and len(set(rows.tolist())) == len(rows)):
            order = torch.arange(rows.shape[0], dtype=torch.int32, device=rows.device)
            winners = self._last_writer.scatter_reduce_(0, rows, order, "amax", include_self=False)[rows]
            columns = tuple(column.index_select(0, winners) for column in columns)
        _put_rows(self.values, rows, columns[0])
        if self.ids is not None:
            _put_rows(self.ids, rows, columns[1])


class Queue(Store):
    """A first-in first-out ring of vectors, each with a row of confidence. An unfilled slot is all zeros."""

    def __init__(self, size: int, feature_dim: int, num_classes: int) -> None:
        self.size = check_count("queue_size", size)
        self.values = torch.zeros(size + 1, check_count("feature_dim", feature_dim), dtype=torch.float32)
        self.confidence = torch.zeros(size + 1, check_count("num_classes", num_classes), dtype=torch.float32)
        self.cursor = torch.zeros((), dtype=torch.int64)

    def saved(self) -> dict[str, Tensor]:
        return {"features": self.values[:-1], "confidence": self.confidence[:-1], "cursor": self.cursor}

    def bounds(self, name: str) -> tuple[float, float]:
        return (0, self.size - 1) if name == "cursor" else (-1.1, 1.1)

    def pool(self, features: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
        """Return a batch's rows followed by the queue's."""
        return _pinned(torch.cat([features, self.values[:-1]])), _pinned(torch.cat([confidence, self.confidence[:-1]]))

    def read_vectors(self, name: str, vectors: Tensor, leading: torch.Size) -> Tensor:
        """Check vectors ``[..., D]``, and return them at unit length."""
        self.check_device(vectors)
        check_shape(name, tuple(vectors.shape), (*leading, self.values.shape[1]))
        scaled: Tensor = unit(torch_backend(), torch_backend().working(vectors))
        return scaled

    def push(self, features: Tensor, confidence: Tensor) -> None:
        """Add rows, but for those with zero confidence or NaN. Of more than ``size``, the last ones stay."""
        good = (confidence.sum(-1) + 0 * features.sum(-1)) > 0
        place, count = good.cumsum(0) - 1, good.sum()
        slots = torch.where(good & (place >= count - self.size), (self.cursor + place) % self.size, self.size)
        _put_rows(self.values, slots, features)
        _put_rows(self.confidence, slots, confidence)
        self.cursor.copy_((self.cursor + count) % self.size)


class Summary(Store):
    """One small float32 tensor that sums up what a module has seen."""

    largest: float = torch.finfo(torch.float32).max

    def __init__(self, *shape: int, signed: bool = False, largest: float = largest) -> None:
        self.values = torch.zeros(shape, dtype=torch.float32)
        self.signed, self.largest = signed, largest

    def read(self) -> Tensor:
        return _pinned(self.values)

    def saved(self) -> dict[str, Tensor]:
        return {"values": self.values}

    def bounds(self, name: str) -> tuple[float, float]:
        return -self.largest if self.signed else 0, self.largest
