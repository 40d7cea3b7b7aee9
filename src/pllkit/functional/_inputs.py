"""Shape checks and casts at the door of every function. No value is read."""

import sys
from typing import Any

from pllkit._backend import Array, Backend, backend_of, to_numpy
from pllkit._checks import check_number, check_shape
from pllkit.candidates import Annotations


def read_logits(logits: Array, name: str = "logits") -> tuple[Backend, Array]:
    """Return the backend of ``logits``, and the logits in working precision."""
    xp = backend_of(logits)
    logits = xp.working(logits)
    if logits.ndim == 0 or logits.shape[-1] == 0:
        raise ValueError(f"{name} must have shape [..., K] with at least one class, got {list(logits.shape)}.")
    if logits.shape[-1] == 1:
        raise ValueError(
            f"{name} has shape {list(logits.shape)}, which is one class, so the loss would always be 0."
            " For two classes give two columns, such as a column of zeros beside the one logit."
        )
    return xp, logits


def refuse_annotations(mask: Array) -> None:
    if isinstance(mask, Annotations):
        raise TypeError(
            "mask is Annotations, whose votes or ranks it would drop: 9 votes to 1 would count like 1 to 9. To keep"
            " them, train against the targets of pllkit.LabelUpdater. If the sets are enough, pass .candidates[index]."
        )


def read_mask(xp: Backend, mask: Array, like: Array) -> Array:
    """Return ``mask`` as a bool array with the shape and device of ``like``."""
    refuse_annotations(mask)
    mask = xp.asarray(mask, like)
    if mask.shape != like.shape:
        if mask.shape == like.shape[:-1]:
            raise ValueError(
                f"mask has shape {list(mask.shape)}, expected {list(like.shape)}. It looks like class ids:"
                " build a CandidateSet.from_labels(labels) and pass candidates[index]."
            )
        check_shape("mask", tuple(mask.shape), tuple(like.shape))
    if xp.kind(mask) != "bool":
        raise TypeError(
            f"mask must be bool, got {mask.dtype}. For a 0/1 mask pass mask != 0;"
            " for padded class ids, use CandidateSet.from_padded."
        )
    return mask


def read_inside(xp: Backend, mask: Array, like: Array) -> Array:
    """Return 1.0 for each candidate and 0.0 for each other class."""
    return xp.cast(read_mask(xp, mask, like), like)


def read_outside(xp: Backend, mask: Array, like: Array) -> Array:
    """Return 1.0 for each class outside the candidate set and 0.0 for each inside it."""
    return xp.cast(~read_mask(xp, mask, like), like)


def read_constant(xp: Backend, name: str, values: Array, like: Array, shape: tuple[int, ...] | None = None) -> Array:
    """Return a target, teacher or pool without gradient, typed as ``like`` and by default shaped as it."""
    values = xp.asarray(values, like)
    check_shape(name, values.shape, like.shape if shape is None else shape)
    return xp.cast(xp.constant(values), like)


def read_views(view_logits: Array, mask: Array) -> tuple[Backend, Array, Array]:
    """Return the backend, the logits ``[V, ..., K]`` and the outside indicator ``[..., K]``."""
    if isinstance(view_logits, (list, tuple)) and view_logits and hasattr(view_logits[0], "shape"):
        view_logits = backend_of(view_logits[0]).concat([view[None] for view in view_logits], 0)
    xp, logits = read_logits(view_logits, "view_logits")
    refuse_annotations(mask)
    mask = xp.asarray(mask, logits)
    if logits.ndim == 1 or logits.shape[0] == 0 or logits.shape == mask.shape:
        raise ValueError(
            f"view_logits must have shape [V, ..., K], views first, got {list(logits.shape)} for a mask of shape"
            f" {list(mask.shape)}. For a single view pass logits[None]."
        )
    return xp, logits, read_outside(xp, mask, xp.constant(logits)[0])


def check_setting(name: str, value: Any, low: float = 0, high: float = float("inf"), ends: str = "[)") -> None:
    """Check a hyper-parameter's range, unless it is an array on a device or in a trace, which is not read."""
    if isinstance(value, float) or not hasattr(value, "shape"):
        check_number(name, value, low, high, ends)
    elif not _compiling() and backend_of(value).on_host(value):
        values = to_numpy(value)
        for extreme in (values.min(), values.max()) if values.size else ():
            check_number(name, extreme.item(), low, high, ends)


def _compiling() -> bool:
    """Whether ``torch.compile`` is tracing the call, which turns NumPy's numbers into tensors too."""
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_compiling())
