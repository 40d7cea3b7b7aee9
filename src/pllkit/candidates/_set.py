"""The :class:`CandidateSet` value."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import Array, backend_of
from pllkit._checks import check_choice, first_few
from pllkit._storage import atomic_write, check_version, read_archive, write_archive
from pllkit.candidates import _parse
from pllkit.candidates._parse import Classes, Name
from pllkit.candidates._rows import Rows, id_type, row_numbers

OnEmpty = Literal["error", "full"]
_FORMAT, _VERSION = "pllkit.CandidateSet", 1


class CandidateSet:
    """The candidate labels of ``N`` examples over ``K`` classes, with at least one in each row.

    The value is immutable. It takes 8 bytes a row and 2 a candidate (4 above 32,768 classes), however large
    ``N x K`` is. ``a | b`` and ``a & b`` join and intersect two of them row by row. ``a[rows]`` and :meth:`to_numpy`
    give masks.

    Where a constructor takes labels, a ``str`` is a class name and an ``int`` is a class id, counted from 0.
    Only if ``classes`` are themselves integers is an ``int`` one of those names.

    Args:
        mask: Bool or 0/1, shape ``[N, K]``: NumPy, torch, JAX, SciPy sparse or nested lists.
        classes: The name of each column. By default the ids ``0..K-1``.
        on_empty: A row with no candidate is an ``"error"``, or is unlabelled and gets the ``"full"`` set.

    Example:
        >>> candidates = CandidateSet([[1, 1, 0], [0, 0, 1]], classes=["cat", "dog", "fox"])
        >>> candidates
        CandidateSet(2 rows, 3 classes, 1.50 candidates a row)
        >>> candidates[torch.tensor([1, 0])]
        tensor([[False, False,  True],
                [ True,  True, False]])
    """

    def __init__(self, mask: Array, classes: Iterable[Name] | None = None, *, on_empty: OnEmpty = "error") -> None:
        if isinstance(mask, CandidateSet):
            names = _parse.known_classes(classes, mask.num_classes) if classes is not None else None
            self._adopt(mask._rows, names or mask.classes, on_empty, "mask")
        else:
            self._adopt(*_parse.parse_mask(mask, classes), on_empty, "mask")

    def _adopt(self, rows: Rows, classes: Classes, on_empty: OnEmpty, source: str) -> None:
        check_choice("on_empty", on_empty, ("error", "full"))
        empty, longest = np.flatnonzero(rows.sizes == 0), int(rows.sizes.max(initial=1))
        if empty.size and on_empty == "error":
            flipped = source == "mask" and rows.width > rows.num_rows
            raise ValueError(
                f"{source} has no candidate in rows {first_few(empty)}; give each at least one, drop those rows,"
                " or pass on_empty='full' to read them as unlabelled."
                + (" If the mask is [K, N], pass mask.T." if flipped else "")
            )
        self._rows: Rows = rows.add(np.repeat(empty, rows.width), np.tile(np.arange(rows.width), len(empty)))
        self._classes: Classes = classes
        self._longest: int = rows.width if empty.size else longest
        self._on_device: dict[str, tuple[Array, Array]] = {}

    @classmethod
    def _from_rows(
        cls, rows: Rows, classes: Classes | None = None, on_empty: OnEmpty = "error", source: str = "rows"
    ) -> Self:
        new = cls.__new__(cls)
        new._adopt(rows, classes or tuple(range(rows.width)), on_empty, source)
        return new

    @classmethod
    def from_lists(
        cls,
        rows: Iterable[Iterable[Name]],
        *,
        classes: Iterable[Name] | None = None,
        num_classes: int | None = None,
        on_empty: OnEmpty = "error",
    ) -> Self:
        """Build from one list of names or ids per example. Without ``classes``, the names are sorted.

        >>> CandidateSet.from_lists([["dog", "cat"], ["fox"]]).classes
        ('cat', 'dog', 'fox')
        """
        return cls._from_rows(*_parse.parse_lists("rows", rows, classes, num_classes), on_empty)

    @classmethod
    def from_labels(
        cls, labels: Array, *, classes: Iterable[Name] | None = None, num_classes: int | None = None
    ) -> Self:
        """Build from one name or id per example.

        >>> CandidateSet.from_labels([2, 0], num_classes=4).to_lists()
        [[2], [0]]
        """
        values = _parse.as_list("labels", labels)
        ids, known = _parse.encode("labels", values, np.arange(len(values)), classes, num_classes)
        return cls._from_rows(Rows.from_sizes(np.ones_like(ids), ids, len(known)), known)

    @classmethod
    def from_padded(
        cls,
        ids: Array,
        *,
        classes: Iterable[Name] | None = None,
        num_classes: int | None = None,
        on_empty: OnEmpty = "error",
    ) -> Self:
        """Build from a matrix of class ids, padded with -1. The fastest way in for large data.

        >>> CandidateSet.from_padded([[0, 2], [1, -1]]).to_lists()
        [[0, 2], [1]]
        """
        return cls._from_rows(*_parse.parse_padded("ids", ids, classes, num_classes), on_empty, "ids")

    @classmethod
    def from_complements(
        cls,
        rows: Iterable[Iterable[Name]],
        *,
        classes: Iterable[Name] | None = None,
        num_classes: int | None = None,
        on_empty: OnEmpty = "error",
    ) -> Self:
        """Build from lists of what each example is not. Name the classes if some are never ruled out.

        >>> CandidateSet.from_complements([["cat"], []], classes=["cat", "dog", "fox"]).to_lists()
        [['dog', 'fox'], ['cat', 'dog', 'fox']]
        """
        ruled_out, known = _parse.parse_lists("rows", rows, classes, num_classes)
        return cls._from_rows(ruled_out.complement(), known, on_empty, "the complement of rows")

    @classmethod
    def from_groups(
        cls, labels: Array, groups: Mapping[Any, Iterable[Name]], *, classes: Iterable[Name] | None = None
    ) -> Self:
        """Build from coarse labels or aliases. A label that names no group stands for itself.

        A member that names another group stands for that group's classes, unless ``classes`` lists it.

        >>> CandidateSet.from_groups(["pet", "fox"], {"pet": ["cat", "dog"]}).to_lists()
        [['cat', 'dog'], ['fox']]
        """
        if not isinstance(groups, Mapping):
            raise TypeError(f"groups must map each coarse label to its classes, got {type(groups).__name__}.")
        members = {key: _parse.as_list(f"groups[{key!r}]", group) for key, group in groups.items()}
        classes = None if classes is None else _parse.known_classes(classes, None)
        members = {key: _expand(key, members, classes or ()) for key in members}
        values = [_parse.as_name("labels", label) for label in _parse.as_list("labels", labels)]
        if classes is None:  # a group that no example uses still has classes
            plain = [label for label in values if label not in members]
            classes = _parse.parse_lists("groups", [*members.values(), plain], None, None)[1]
        rows = [members.get(label, [label]) for label in values]
        return cls._from_rows(*_parse.parse_lists("labels", rows, classes, None), source="labels")

    @classmethod
    def concatenate(cls, parts: Sequence["CandidateSet"], *, classes: Iterable[Name] | None = None) -> Self:
        """Join the rows of several sources, matching their classes by name. Each row keeps just its own candidates.

        Without ``classes``, they are the first part's if it has them all, and otherwise sorted.

        >>> pets, wild = CandidateSet.from_lists([["dog", "cat"]]), CandidateSet.from_lists([["fox"], ["cat"]])
        >>> CandidateSet.concatenate([pets, wild]).to_lists()
        [['cat', 'dog'], ['fox'], ['cat']]
        """
        parts = _parse.check_parts(parts, CandidateSet)
        known, places = _parse.joint_classes(parts, classes)
        renamed = (
            Rows.from_pairs(part._rows.owners(), place[part._rows.ids], len(part), len(known))
            for part, place in zip(parts, places, strict=True)
        )
        return cls._from_rows(Rows.stack(renamed, len(known)), known)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The name of each class, in column order."""
        return self._classes

    @property
    def num_classes(self) -> int:
        """The number of classes, ``K``."""
        return self._rows.width

    @property
    def shape(self) -> tuple[int, int]:
        """``(N, K)``."""
        return len(self), self.num_classes

    @property
    def ndim(self) -> int:
        """2, as for the mask."""
        return 2

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The number of candidates in each row, shape ``[N]``."""
        return self._rows.sizes

    def __len__(self) -> int:
        return self._rows.num_rows

    def __getitem__(self, index: Array) -> Array:
        """Return the bool mask ``[..., K]`` of the rows ``index``, in its array type and on its device.

        An index on a CUDA device or under ``jax.jit`` is not read, so its range is not checked here. The first one
        copies the sets to its device.
        """
        if isinstance(index, tuple):
            raise TypeError("a CandidateSet is indexed by rows alone; .to_numpy() gives the whole mask.")
        index = range(len(self))[index] if type(index) is int and index < 0 else index
        xp = backend_of(index)
        if not xp.must_check(index):
            return self._lookup_on_device(index)
        rows = row_numbers(index, len(self))
        return xp.asarray(self._rows.dense(rows.reshape(-1)).reshape(*rows.shape, self.num_classes), index)

    def _lookup_on_device(self, index: Array) -> Array:
        xp = backend_of(index)
        if xp.kind(index) != "integer":
            raise TypeError(f"index must hold integer row numbers, got {index.dtype}.")
        key = f"{xp.lib.__name__} {getattr(index, 'device', '')}"
        if key not in self._on_device:
            self._on_device[key] = xp.asarray(self._rows.starts, index), xp.asarray(self._rows.ids, index)
        starts, ids = self._on_device[key]
        first, end = xp.take(starts, index)[..., None], xp.take(starts[1:], index)[..., None]
        places = first + xp.arange(self._longest, index) % (end - first)  # short rows repeat their candidates
        return xp.mark(xp.take(ids, places), self.num_classes)

    def __iter__(self) -> Iterator[NDArray[np.bool_]]:
        return (self[row] for row in range(len(self)))

    def take(self, index: Array, axis: Literal[0] = 0) -> Self:
        """Return the given rows as a new set: row numbers, a slice, or one bool per row.

        scikit-learn's ``train_test_split`` and cross-validation split a set in this way too, and keep its classes.

        >>> CandidateSet.from_lists([["a"], ["b", "c"]]).take([1]).to_lists()
        [['b', 'c']]
        """
        if axis != 0:
            raise ValueError(f"a CandidateSet is taken by rows alone, so axis must be 0, got {axis!r}.")
        return self._from_rows(self._rows.take(row_numbers(index, len(self)).reshape(-1)), self._classes)

    @property
    def iloc(self) -> "_RowTaker":
        """:meta private:"""
        return _RowTaker(self)  # scikit-learn splits whatever has this by take(), and any other array by []

    loc = iloc
    """:meta private:"""

    def contains(self, labels: Array) -> NDArray[np.bool_]:
        """Say for each row whether its label, a name or an id, is a candidate.

        >>> CandidateSet.from_lists([["a"], ["b", "c"]]).contains(["b", "b"])
        array([False,  True])
        """
        values = _parse.as_list("labels", labels)
        if len(values) != len(self):
            raise ValueError(f"labels has {len(values)} entries, expected one for each of the {len(self)} rows.")
        ids, _ = _parse.encode("labels", values, np.arange(len(self)), self._classes, None)
        owners = self._rows.owners()
        found = np.zeros(len(self), bool)
        found[owners[self._rows.ids == ids[owners]]] = True
        return found

    def to_numpy(self) -> NDArray[np.bool_]:
        """Return the whole dense mask, shape ``[N, K]``."""
        return self._rows.dense(np.arange(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.to_numpy(), dtype)

    def to_lists(self) -> list[list[Any]]:
        """Return each row's class names, in class order."""
        names = [self._classes[class_id] for class_id in self._rows.ids.tolist()]
        return [names[start:end] for start, end in pairwise(self._rows.starts.tolist())]

    def _common_classes(self, other: "CandidateSet") -> Classes:
        if self.shape != other.shape:
            raise ValueError(f"cannot combine candidate sets of shapes {list(self.shape)} and {list(other.shape)}.")
        named = {self._classes, other._classes} - {tuple(range(self.num_classes))}
        if len(named) > 1:
            raise ValueError(
                f"cannot combine candidate sets with classes {first_few(self._classes)} and"
                f" {first_few(other._classes)}; build both with the same classes=."
            )
        return named.pop() if named else self._classes

    def __or__(self, other: "CandidateSet") -> Self:
        if not isinstance(other, CandidateSet):
            return NotImplemented
        classes = self._common_classes(other)
        return self._from_rows(self._rows.add(other._rows.owners(), other._rows.ids), classes)

    def __and__(self, other: "CandidateSet") -> Self:
        if not isinstance(other, CandidateSet):
            return NotImplemented
        classes = self._common_classes(other)
        shared = self._rows.keep(np.isin(self._rows.cells(), other._rows.cells(), assume_unique=True))
        if not shared.sizes.all():
            raise ValueError(f"the two sets share no candidate in rows {first_few(np.flatnonzero(shared.sizes == 0))}.")
        return self._from_rows(shared, classes)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CandidateSet):
            return False  # and not NotImplemented, after which an array would compare itself with each cell
        ours, theirs = self._rows, other._rows
        same_rows = np.array_equal(ours.starts, theirs.starts) and np.array_equal(ours.ids, theirs.ids)
        return same_rows and self._classes == other._classes

    def __hash__(self) -> int:
        return hash((self._classes, self._rows.starts.tobytes(), self._rows.ids.tobytes()))

    def __repr__(self) -> str:
        mean = len(self._rows.ids) / max(len(self), 1)
        return f"CandidateSet({len(self)} rows, {self.num_classes} classes, {mean:.2f} candidates a row)"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _VERSION, "classes": self._classes, "starts": self._rows.starts, "ids": self._rows.ids}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        check_version("the pickled CandidateSet", state["version"], _VERSION)
        self._adopt(Rows(state["starts"], state["ids"], len(state["classes"])), state["classes"], "error", "the pickle")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a versioned ``.npz`` file, without pickle, at exactly ``path``. It is written whole or not at all."""
        arrays: dict[str, Any] = {"starts": self._rows.starts, "ids": self._rows.ids}
        with atomic_write(path) as file:
            write_archive(file, _FORMAT, _VERSION, {"classes": self._classes}, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file written by :meth:`save`."""
        with open(path, "rb") as file:
            header, arrays = read_archive(file, str(path), _FORMAT, _VERSION)
        return cls._from_stored(str(path), arrays, header.get("classes"))

    @classmethod
    def _from_stored(cls, source: str, arrays: Mapping[str, NDArray[Any]], classes: Any) -> Self:
        try:
            names = _parse.known_classes(classes, None) or ()
            rows = Rows(arrays["starts"], arrays["ids"], len(names))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{source} is damaged ({error}).") from error
        if not names or not rows.is_valid():
            raise ValueError(f"{source} is damaged: its rows are not valid candidate sets.")
        return cls._from_rows(
            Rows(rows.starts.astype(np.int64), rows.ids.astype(id_type(len(names))), len(names)), names
        )


def _expand(group: Any, members: Mapping[Any, list[Any]], classes: Classes, path: tuple[Any, ...] = ()) -> list[Any]:
    """The classes of a group. One that lists its own name has a class of that name."""
    if group in path:
        raise ValueError(f"groups goes in a circle: {' has '.join(map(repr, [*path[path.index(group) :], group]))}.")
    found = []
    for member in members[group]:
        is_group = isinstance(member, str) and member in members and member != group and member not in classes
        found += _expand(member, members, classes, (*path, group)) if is_group else [member]
    return found


class _RowTaker:
    def __init__(self, candidates: CandidateSet) -> None:
        self._candidates = candidates

    def __getitem__(self, index: Array) -> Array:
        return self._candidates[index] if np.isscalar(index) else self._candidates.take(index)
