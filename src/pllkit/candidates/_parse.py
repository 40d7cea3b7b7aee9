"""Turns masks, lists and id matrices into :class:`Rows`, and names into class ids."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._backend import to_numpy
from pllkit._checks import check_count, first_few, in_class_order, row_blocks
from pllkit.candidates._rows import Ints, Rows

Name = str | int
Classes = tuple[Name, ...]


class SortedNames(tuple[Name, ...]):
    """Classes whose order nobody chose, and which so cannot be a scale."""

    def __reduce__(self) -> Any:
        return tuple, (tuple(self),)  # stored names do not follow private classes


def as_list(name: str, values: Any) -> list[Any]:
    """Return the items of a sequence or of any library's array as Python values."""
    if isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list, got {type(values).__name__} {values!r:.60}.")
    return list(values.tolist() if hasattr(values, "tolist") else values)


def as_name(name: str, value: Any) -> Name:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer()):
        if not isinstance(value, bool):
            return int(value)
        raise TypeError(f"{name} holds True or False where a class belongs; pass a mask to CandidateSet(mask).")
    raise TypeError(f"{name} must hold class names (str) or ids (int), got {value!r:.60}.")


def known_classes(classes: Any, num_classes: int | None) -> Classes | None:
    """Return the classes that the caller has fixed, if any."""
    if classes is None:
        return None if num_classes is None else tuple(range(check_count("num_classes", num_classes)))
    names = tuple(as_name("classes", value) for value in as_list("classes", classes))
    if isinstance(classes, (set, frozenset)):
        raise TypeError("classes must have an order, got a set; pass sorted(classes).")
    if len(set(map(type, names))) != 1:
        raise ValueError(f"classes must be one or more names, all str or all int, got {first_few(names)}.")
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"classes must be distinct, got {first_few(repeated)} more than once.")
    if num_classes is not None and num_classes != len(names):
        raise ValueError(f"num_classes is {num_classes}, but classes has {len(names)} names.")
    return classes if isinstance(classes, SortedNames) else names


def joint_classes(parts: Sequence[Any], classes: Any) -> tuple[Classes, list[Ints]]:
    """Return the classes of several sources together, and the place among them of each source's own."""
    if not parts:
        raise ValueError("parts is empty; give at least one.")
    names = {name for part in parts for name in part.classes}
    if len(set(map(type, names))) > 1:
        raise ValueError("some of parts have class names and some have only ids; build each with classes=.")
    known = known_classes(classes, None)
    if known is None:
        known = parts[0].classes if names == set(parts[0].classes) else SortedNames(sorted(names))
    if absent := sorted(names - set(known)):
        raise ValueError(f"classes lacks {first_few(absent)}, which parts have.")
    places = {name: place for place, name in enumerate(known)}
    return known, [np.array([places[name] for name in part.classes]) for part in parts]


def check_parts(parts: Any, kind: type) -> list[Any]:
    if not isinstance(parts, list | tuple) or not all(isinstance(part, kind) for part in parts):
        raise TypeError(f"parts must be a list of {kind.__name__}, got {parts!r:.100}.")
    return list(parts)


def encode(
    name: str, values: Sequence[Any], owners: Ints, classes: Any, num_classes: int | None
) -> tuple[Ints, Classes]:
    """Return the class id of each value, and the classes. ``owners`` gives each value's row, for messages."""
    if not set(map(type, values)) <= {str, int}:
        values = [as_name(f"{name}[{row}]", value) for row, value in zip(owners, values, strict=True)]
    distinct = set(values)
    has_text = any(isinstance(value, str) for value in distinct)
    known = known_classes(classes, num_classes)
    if classes is None and has_text:
        if not all(isinstance(value, str) for value in distinct):
            raise TypeError(f"{name} mixes class names and ids; use one kind, or pass classes=.")
        known = SortedNames(sorted(distinct))
        if num_classes not in (None, len(known)):
            raise ValueError(f"num_classes is {num_classes}, but {name} has {len(known)} names; pass classes=.")
    elif known is None:
        known = _ids_up_to(name, max(distinct, default=-1))
    lookup: dict[Name, int] = {label: place for place, label in enumerate(known)}
    if isinstance(known[0], str):
        lookup.update({place: place for place in range(len(known))})
    ids = np.fromiter((lookup.get(value, -1) for value in values), np.int64, len(values))
    bad = np.flatnonzero(ids < 0)
    if bad.size:
        unknown = list(dict.fromkeys(values[place] for place in bad.tolist()))
        raise ValueError(
            f"{name} has unknown classes {first_few(unknown)} in rows {first_few(np.unique(owners[bad]))};"
            f" the classes are {first_few(known, 10)}."
        )
    return ids, known


def _ids_up_to(name: str, largest: int) -> Classes:
    if largest < 0:
        raise ValueError(f"{name} holds no class id of 0 or more; pass classes= or num_classes=.")
    if largest >= 10**7:
        raise ValueError(f"{name} holds the class id {largest}. If it is a code, list the codes in classes=.")
    return tuple(range(largest + 1))


def parse_pairs(name: str, rows: Any, classes: Any, num_classes: int | None) -> tuple[Ints, Ints, int, Classes]:
    """Return the row and the class id of each listed label, in order; then the number of rows, and the classes."""
    lists = [row if type(row) is list else as_list(f"{name}[{i}]", row) for i, row in enumerate(as_list(name, rows))]
    owners = np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), np.int64, len(lists)))
    ids, known = encode(name, [value for row in lists for value in row], owners, classes, num_classes)
    return owners, ids, len(lists), known


def parse_lists(name: str, rows: Any, classes: Any, num_classes: int | None) -> tuple[Rows, Classes]:
    owners, ids, num_rows, known = parse_pairs(name, rows, classes, num_classes)
    return Rows.from_pairs(owners, ids, num_rows, len(known)), known


def parse_padded(name: str, padded: Any, classes: Any, num_classes: int | None) -> tuple[Rows, Classes]:
    table = as_table(name, padded, "rows of unequal length go to CandidateSet.from_lists")
    if table.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold integer class ids and -1, got {table.dtype}; names go to from_lists.")
    known = known_classes(classes, num_classes) or _ids_up_to(name, int(table.max(initial=0, where=table < 2**62)))
    width = len(known)

    def parse(block: slice) -> Rows:
        part = table[block]
        bad = ~((part >= -1) & (part < width) & (part == part.round()))
        if bad.any():
            raise ValueError(
                f"{name} must hold class ids from 0 to {width - 1}, or -1 for none; got {first_few(part[bad])}"
                f" in rows {first_few(np.flatnonzero(bad.any(1)) + block.start)}."
            )
        given = part >= 0
        return Rows.from_pairs(np.nonzero(given)[0], part[given], len(part), width)

    return Rows.stack(map(parse, row_blocks(*table.shape)), width), known


def parse_mask(mask: Any, classes: Any) -> tuple[Rows, Classes]:
    if scipy.sparse.issparse(mask) and mask.ndim == 2:
        sparse = scipy.sparse.csr_array(mask, copy=True)
        sparse.sum_duplicates()
        sparse.eliminate_zeros()
        rows = Rows.from_sizes(np.diff(sparse.indptr), sparse.indices, sparse.shape[1])
        if (sparse.data != 1).any():
            raise _not_a_mask(sparse.data[sparse.data != 1], np.unique(rows.owners()[sparse.data != 1]))
    elif hasattr(mask, "candidates"):  # Annotations
        return mask.candidates._rows, known_classes(classes, mask.shape[1]) or mask.classes
    else:
        mask = in_class_order("mask", mask, known_classes(classes, None) or ())
        table = as_table("mask", mask, "class ids go to CandidateSet.from_labels, lists of them to from_lists")
        if table.dtype.kind not in "biufO":
            raise TypeError(f"mask must be bool or 0/1, got {table.dtype}; names go to CandidateSet.from_lists.")
        rows = Rows.from_masks((_as_bool(table, block) for block in row_blocks(*table.shape)), table.shape[1])
    if rows.width == 0:
        raise ValueError("mask has no columns; it needs one for each class.")
    known = known_classes(classes, None) or tuple(range(rows.width))
    if len(known) != rows.width:
        hint = " It looks like [K, N]: classes go last, so pass mask.T." if len(known) == rows.num_rows else ""
        raise ValueError(f"mask has {rows.width} columns, but classes has {len(known)} names.{hint}")
    return rows, known


def as_table(name: str, values: Any, hint: str) -> NDArray[Any]:
    try:
        table = to_numpy(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a table with rows of one length; {hint}.") from error
    if table.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, got shape {list(table.shape)}; {hint}.")
    return table


def _as_bool(table: NDArray[Any], block: slice) -> NDArray[np.bool_]:
    part = table[block]
    if part.dtype == bool:
        return part
    marked: NDArray[np.bool_] = part == 1
    bad = ~marked & (part != 0)
    if bad.any():
        raise _not_a_mask(part[bad], np.flatnonzero(bad.any(1)) + block.start)
    return marked


def _not_a_mask(values: NDArray[Any], rows: Ints) -> ValueError:
    return ValueError(
        f"mask must be bool or 0/1, got {first_few(values)} in rows {first_few(rows)}."
        " Class ids go to CandidateSet.from_padded; for scores or -1/+1, pass a comparison such as mask > 0."
    )
