"""Reads what the user tells of the labels and their classes."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import check_choice, check_flag, first_few
from pllkit.candidates import Annotations, CandidateSet, SortedNames
from pllkit.labels._base import Known, Source
from pllkit.labels._tables import RAREST, Ids, Table, shares_of, sparse
from pllkit.labels._votes import TELLING

_NEARLY_ALL = 0.8  # of the annotators; a few rules may name several classes
_SOME = 0.05  # of the annotators, or of the rows; fewer may be button-pressers, or rows that were skipped


def class_places(classes: NDArray[Any], *, or_ids: bool = True) -> dict[Any, int]:
    """The column of each class. As in :class:`CandidateSet`, an integer is an id where the names are text."""
    names = classes.tolist()
    places = {name: place for place, name in enumerate(names)}
    if or_ids and isinstance(names[0], str):
        places |= {place: place for place in range(len(names))}
    return places


def place_of(argument: str, name: Any, classes: NDArray[Any]) -> int:
    """A class goes by its name, also as a number or as text, and failing that by its id."""
    as_text = {str(label): place for place, label in enumerate(classes.tolist())}
    if isinstance(name, int | np.integer) and str(name) in as_text:
        return as_text[str(name)]
    places = as_text | class_places(classes)
    if not isinstance(name, str | int | float | np.generic) or name not in places:
        raise ValueError(f"{argument} has {name!r}, which is not one of the classes {first_few(classes, 10)}.")
    return places[name]


def read_shares(shares: Any, classes: NDArray[Any]) -> Table:
    if isinstance(shares, Mapping) or hasattr(shares, "to_dict"):
        given = {place_of("class_shares", name, classes): share for name, share in shares.items()}
        if absent := [name for place, name in enumerate(classes.tolist()) if place not in given]:
            raise ValueError(f"class_shares lacks the classes {first_few(absent)}; give a rough share for each.")
        shares = [given[place] for place in range(len(classes))]
    values = np.asarray(shares)
    if values.dtype.kind not in "iuf" or values.shape != classes.shape:
        raise ValueError(
            f"class_shares must hold a number for each of the classes {first_few(classes)}, got {shares!r}."
        )
    if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise ValueError(f"class_shares must be finite, not negative and not all 0, got {first_few(values, 10)}.")
    return shares_of(shares_of(values.astype(np.float64)).clip(RAREST))


def read_known(
    labels: Annotations | CandidateSet,
    classes: NDArray[Any],
    seen: NDArray[np.bool_],
    *,
    source: Any,
    class_shares: Any,
    otherwise: Any,
    ordered: Any,
) -> Known:
    """Check the user's arguments of these names, and put them in terms of the classes that are ``seen``."""
    if source is not None:
        check_choice("source", source, get_args(Source))
    shares = None
    if class_shares is not None:
        shares = shares_of(read_shares(class_shares, classes)[seen])
    if otherwise is not None:
        otherwise = int(seen[: place_of("otherwise", otherwise, classes)].sum())
    scale = None
    if check_flag("ordered", ordered):
        scale = _read_scale(labels, classes)[seen]
    return Known(source or guess_source(labels), shares, otherwise, scale)


def _read_scale(labels: Annotations | CandidateSet, classes: NDArray[Any]) -> Ids:
    """The place of each class on the scale. Numbers go by their values, and names by the order that they were given."""
    try:
        return classes.astype(float).argsort().argsort()
    except ValueError:
        if isinstance(labels.classes, SortedNames) and len(classes) > 2:
            raise ValueError(
                f"ordered=True needs the order of the classes {first_few(classes, 10)}, which are only sorted by the"
                " alphabet. Build the labels with classes=, lowest first."
            ) from None
    return np.arange(len(classes))


def guess_source(labels: Annotations | CandidateSet) -> Source:
    """Ranks and scores are from a model, and all else is from people, unless it looks like rules.

    It does if nearly all annotators name one class only, or if some do and some rows have no vote.
    """
    if isinstance(labels, CandidateSet):
        return "people"
    if labels.kind != "votes":
        return "model"
    if labels.annotators is None:
        return "people"
    entries = labels._entries
    answers = sparse(entries.sources, entries.labels, entries.values, (len(labels.annotators), labels.shape[1]))
    one_sided = (np.diff(answers.indptr) == 1)[answers.sum(1) >= TELLING[0]]
    silent_share = (np.bincount(entries.rows, minlength=len(labels)) == 0).mean()
    needed = _SOME if silent_share > _SOME else _NEARLY_ALL
    if one_sided.sum() > needed * len(one_sided):
        return "rules"
    return "people"
