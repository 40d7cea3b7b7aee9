"""What a loop that takes any loss needs to know about it. A user's loss need not have these attributes."""

from typing import Any


def wants_fresh_logits(loss_fn: Any) -> bool:
    """Whether ``update`` takes the logits of a second forward pass, after the optimiser's step."""
    return bool(getattr(loss_fn, "fresh_logits", False))


def check_plain_loss(loss_fn: Any) -> None:
    """Refuse a loss, or a class of loss, that cannot be called as ``loss_fn(logits, mask, index)``."""
    if method := getattr(loss_fn, "part_of_method", None):
        name = loss_fn.__name__ if isinstance(loss_fn, type) else type(loss_fn).__name__
        raise TypeError(
            f"{name} needs more than the logits, mask and index that this loop gives a loss. It is a part of the"
            f" method {method!r}: train that, as in PartialLabelClassifier({method!r}), or write a loop of your own."
        )
