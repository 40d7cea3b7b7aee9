"""The :class:`Annotations` value."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._backend import Array
from pllkit._checks import check_count, first_few, in_class_order, is_missing
from pllkit._storage import check_version
from pllkit.candidates import _parse
from pllkit.candidates._parse import Classes, Name
from pllkit.candidates._rows import Ints, Rows, id_type, row_numbers
from pllkit.candidates._scores import pick_by_scores
from pllkit.candidates._set import CandidateSet

Kind = Literal["votes", "ranks", "scores"]
_VERSION = 1


class Entries(NamedTuple):
    """Entry ``i`` says that row ``rows[i]`` may have the class ``labels[i]``. The entries are in the order of the rows.

    Attributes:
        sources: The annotator of a vote, or 0 where voters have no names. For ranks and scores, the rank from 0.
        values: The number of such votes, or the score. It is 1 for ranks.
    """

    rows: Ints
    labels: Ints
    sources: Ints
    values: NDArray[np.float32]

    def at(self, places: Any) -> "Entries":
        return Entries(self.rows[places], self.labels[places], self.sources[places], self.values[places])


class _Row:
    """Stands for a row in an array. Whoever tries to encode it as a label is about to lose what it says."""

    def __hash__(self) -> int:
        raise ValueError(
            "Annotations cannot be turned into an array of labels, as cross_val_predict does for probabilities, since"
            " that would drop their votes or ranks. A fitted model's held_out_probs_ has such probabilities."
        )


class Annotations:
    """Candidate labels, with who proposed each one or how strongly.

    A :class:`CandidateSet` says only which labels are possible. This also keeps the votes and their annotators, or a
    model's order or scores. Rules are annotators that abstain. The value is immutable, takes 14 bytes an entry, and
    goes wherever the estimator and :mod:`pllkit.evaluation` take candidates. Make one with a ``from_`` method.

    Example:
        >>> votes = Annotations.from_long(["a", "a", "b"], ["Ana", "Bo", "Bo"], ["cat", "dog", "dog"])
        >>> votes
        Annotations(2 rows, 2 classes, 3 votes by 2 annotators)
        >>> votes.candidates.to_lists()
        [['cat', 'dog'], ['dog']]
    """

    _kind: Kind
    _entries: Entries
    _num_rows: int
    _classes: Classes
    _annotators: tuple[Hashable, ...] | None
    _items: tuple[Hashable, ...] | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make Annotations with from_long, from_matrix, from_counts, from_ranked or from_scores.")

    @classmethod
    def _build(
        cls,
        kind: Kind,
        rows: Ints,
        labels: Ints,
        num_rows: int,
        classes: Classes,
        *,
        sources: Ints | None = None,
        values: Any = None,
        annotators: Sequence[Hashable] | None = None,
        items: Sequence[Hashable] | None = None,
    ) -> Self:
        """Take checked entries in any order. Those of one row and source keep theirs."""
        entries = Entries(
            rows.astype(np.int32),
            labels.astype(id_type(len(classes))),
            np.zeros(len(rows), np.int32) if sources is None else sources.astype(np.int32),
            np.ones(len(rows), np.float32) if values is None else np.asarray(values, np.float32),
        )
        new = cls.__new__(cls)
        new._kind, new._num_rows, new._classes = kind, num_rows, classes
        new._entries = entries.at(np.lexsort((entries.sources, entries.rows)))
        new._annotators = None if annotators is None else tuple(annotators)
        new._items = None if items is None else tuple(items)
        return new

    @classmethod
    def from_long(
        cls, items: Array, annotators: Array | None, labels: Array, *, classes: Iterable[Name] | None = None
    ) -> Self:
        """Build from one entry a vote. Items and annotators are numbered in order of first appearance.

        Args:
            items: What each vote is about, as any names or numbers.
            annotators: Who cast it, or ``None`` if that is not known.
            labels: The class voted for. ``None``, NaN, blank text and -1 are no vote; the item still gets a row.
            classes: The classes, in order. By default the names found, sorted.

        Example:
            >>> Annotations.from_long([7, 3, 7], ["Ana", "Ana", "Bo"], ["cat", None, "dog"]).items
            (7, 3)
        """
        given = _parse.as_list("labels", labels)
        rows, item_names = _number("items", items, len(given))
        sources, names = (None, None) if annotators is None else _number("annotators", annotators, len(given))
        known = _parse.known_classes(classes, None)
        abstains = known is None or -1 not in known
        cast = np.flatnonzero([not (_is_blank(label) or (abstains and label == -1)) for label in given])
        ids, known = _parse.encode("labels", [given[place] for place in cast.tolist()], cast, known, None)
        sources = None if sources is None else sources[cast]
        return cls._build(
            "votes", rows[cast], ids, len(item_names), known, sources=sources, annotators=names, items=item_names
        )

    @classmethod
    def from_matrix(cls, votes: Array, *, classes: Iterable[Name] | None = None) -> Self:
        """Build from class ids ``[N, annotators]``, with -1 where a worker or a rule abstains.

        The columns of a DataFrame name the annotators.

        >>> Annotations.from_matrix([[0, 1, -1], [-1, -1, -1]], classes=["cat", "dog", "fox"]).candidates.to_lists()
        [['cat', 'dog'], ['cat', 'dog', 'fox']]
        """
        _, known = _parse.parse_padded("votes", votes, classes, None)
        table = _parse.as_table("votes", votes, "one entry a vote goes to Annotations.from_long")
        rows, sources = np.nonzero(table >= 0)
        names = list(getattr(votes, "columns", range(table.shape[1])))
        return cls._build("votes", rows, table[rows, sources], len(table), known, sources=sources, annotators=names)

    @classmethod
    def from_counts(cls, counts: Array, *, classes: Iterable[Name] | None = None) -> Self:
        """Build from the number of votes for each class, ``[N, K]``, dense or sparse, where voters have no names.

        >>> Annotations.from_counts([[3, 1], [0, 2]])
        Annotations(2 rows, 2 classes, 6 votes)
        """
        counts = in_class_order("counts", counts, _parse.known_classes(classes, None) or ())
        table = counts if scipy.sparse.issparse(counts) else _parse.as_table("counts", counts, "give one row an item")
        if table.dtype.kind not in "biuf":
            raise TypeError(f"counts must hold numbers, got {table.dtype}.")
        cells = scipy.sparse.coo_array(table.astype(np.float32))
        cells.sum_duplicates()
        cells.eliminate_zeros()
        if (bad := ~(np.isfinite(cells.data) & (cells.data > 0))).any():
            raise ValueError(f"counts is negative or not finite in rows {first_few(np.unique(cells.row[bad]))}.")
        known = _column_classes("counts", counts, cells.shape[1], classes)
        return cls._build("votes", cells.row, cells.col, cells.shape[0], known, values=cells.data)

    @classmethod
    def from_ranked(cls, rows: Iterable[Iterable[Name]], *, classes: Iterable[Name] | None = None) -> Self:
        """Build from each row's labels, best first. A label that a row repeats keeps its first place.

        >>> Annotations.from_ranked([["dog", "cat"], ["fox"]])
        Annotations(2 rows, 3 classes, 3 ranked labels)
        """
        owners, ids, num_rows, known = _parse.parse_pairs("rows", rows, classes, None)
        return cls._ranked(owners, ids, num_rows, known)

    @classmethod
    def _ranked(cls, rows: Ints, labels: Ints, num_rows: int, classes: Classes) -> Self:
        """Rank the labels of each row in the order in which they come."""
        _, first = np.unique(rows.astype(np.int64) * len(classes) + labels, return_index=True)
        first = first[np.lexsort((first, rows[first]))]
        return cls._build("ranks", rows[first], labels[first], num_rows, classes, sources=_places(rows[first]))

    @classmethod
    def from_scores(cls, scores: Array, *, top: int | None = None, classes: Iterable[Name] | None = None) -> Self:
        """Build from a model's scores ``[N, K]``, of which only those of the candidates are kept.

        Args:
            scores: Higher is likelier. With ``top`` they may be logits or similarities; without it they must be
                probabilities. The columns of a DataFrame name the classes.
            top: Keep this many labels a row. By default CPL's rule picks them: a row's best labels, until they hold
                more than the top probability of three rows in four, less those that score lower here than in most
                rows. That offsets the model's favourite classes. A row that the rule would empty keeps its best.
            classes: The name of each column.

        References:
            Zhang, Wei, Liu and Feng, "Candidate Pseudolabel Learning", ICML 2024.

        Example:
            >>> Annotations.from_scores([[0.1, 0.7, 0.2], [0.5, 0.1, 0.4]], top=2).candidates.to_lists()
            [[1, 2], [0, 2]]
        """
        scores = in_class_order("scores", scores, _parse.known_classes(classes, None) or ())
        table = _parse.as_table("scores", scores, "give one row an item and one column a class")
        known = _column_classes("scores", scores, table.shape[1], classes)
        rows, labels = pick_by_scores(table, None if top is None else check_count("top", top))
        return cls._build("scores", rows, labels, len(table), known, sources=_places(rows), values=table[rows, labels])

    @classmethod
    def concatenate(cls, parts: Sequence["Annotations"], *, classes: Iterable[Name] | None = None) -> Self:
        """Join the rows of several sources of one kind. Classes go as in :meth:`CandidateSet.concatenate`.

        Annotators of one name are one annotator, and so are the columns of one number in ``from_matrix``.

        >>> first, second = Annotations.from_long([1], ["Ana"], ["cat"]), Annotations.from_long([2], ["Bo"], ["fox"])
        >>> Annotations.concatenate([first, second])
        Annotations(2 rows, 2 classes, 2 votes by 2 annotators)
        """
        parts = _parse.check_parts(parts, Annotations)
        known, places = _parse.joint_classes(parts, classes)
        kinds = {part.kind if part.annotators is None else "votes by named annotators" for part in parts}
        if len(kinds) > 1:
            raise ValueError(f"parts must be of one kind, got {sorted(kinds)}. Or join their .candidates.")
        numbers: dict[Hashable, int] = {}
        entries = []
        num_rows = 0
        for part, place in zip(parts, places, strict=True):
            rows, labels, sources, values = part._entries
            if part.annotators is not None:
                sources = np.array([numbers.setdefault(name, len(numbers)) for name in part.annotators], int)[sources]
            entries.append((rows + num_rows, place[labels], sources, values))
            num_rows += len(part)
        rows, labels, sources, values = map(np.concatenate, zip(*entries, strict=True))
        has_items = all(part.items is not None for part in parts)
        return cls._build(
            parts[0].kind,
            rows,
            labels,
            num_rows,
            known,
            sources=sources,
            values=values,
            annotators=None if parts[0].annotators is None else list(numbers),
            items=[item for part in parts for item in part.items or ()] if has_items else None,
        )

    @property
    def kind(self) -> Kind:
        """``"votes"``, ``"ranks"`` or ``"scores"``."""
        return self._kind

    @property
    def classes(self) -> tuple[Any, ...]:
        """The name of each class."""
        return self._classes

    @property
    def annotators(self) -> tuple[Any, ...] | None:
        """The name of each annotator, or ``None`` if there are no votes or the voters have no names."""
        return self._annotators

    @property
    def items(self) -> tuple[Any, ...] | None:
        """The item of each row, if the votes came one entry a vote. Put the features in this order."""
        return self._items

    @property
    def shape(self) -> tuple[int, int]:
        """``(N, K)``."""
        return self._num_rows, len(self._classes)

    @property
    def ndim(self) -> int:
        """2, as for the mask."""
        return 2

    def __len__(self) -> int:
        return self._num_rows

    @cached_property
    def candidates(self) -> CandidateSet:
        """The sets alone. A row with no entry has every class."""
        rows = Rows.from_pairs(self._entries.rows, self._entries.labels, *self.shape)
        return CandidateSet._from_rows(rows, self._classes, "full")

    def counts(self) -> Any:
        """Return the votes for each class, as a sparse array ``[N, K]``. An annotator's repeats of a vote count once.

        >>> Annotations.from_matrix([[0, 0, 1], [1, -1, 1]]).counts().toarray().tolist()
        [[2.0, 1.0], [0.0, 2.0]]
        """
        if self._kind != "votes":
            raise ValueError(f"these annotations are {self._kind}, and so have no votes to count.")
        rows, labels, sources, values = self._entries
        if self._annotators is not None:
            keys = (rows.astype(np.int64) * len(self._annotators) + sources) * len(self._classes) + labels
            rows, labels, _, values = self._entries.at(np.unique(keys, return_index=True)[1])
        return scipy.sparse.csr_array((values.astype(np.float64), (rows, labels)), self.shape)

    def take(self, index: Array) -> Self:
        """Return the given rows: row numbers, a slice, or one bool per row. Classes and annotators all stay.

        >>> Annotations.from_ranked([["a"], ["c", "b"]]).take([1]).candidates.to_lists()
        [['b', 'c']]
        """
        chosen, (rows, labels, _, _) = row_numbers(index, len(self)).reshape(-1), self._entries
        sizes, places = Rows.from_sizes(np.bincount(rows, minlength=len(self)), labels, self.shape[1]).locate(chosen)
        kept = self._entries.at(places)
        return self._build(
            self._kind,
            np.repeat(np.arange(len(chosen)), sizes),
            kept.labels,
            len(chosen),
            self._classes,
            sources=kept.sources,
            values=kept.values,
            annotators=self._annotators,
            items=None if self._items is None else [self._items[row] for row in chosen.tolist()],
        )

    def _of_classes(self, kept: NDArray[np.bool_]) -> Self:
        """Drop classes that have no entry, and name the others by their new ids."""
        new = self.take(slice(None))
        new._entries = self._entries._replace(labels=(np.cumsum(kept) - 1)[self._entries.labels])
        new._classes = tuple(range(kept.sum()))
        return new

    def __getitem__(self, index: Array) -> Self:
        """The same as :meth:`take`. It lets scikit-learn's splitters cut annotations as they cut ``X``."""
        return self.take(index[0] if isinstance(index, tuple) and index[1:] == (...,) else index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """One object a row. scikit-learn looks at it to tell the kind of target, but cannot make a mask of it."""
        if dtype is not None and np.dtype(dtype) != np.dtype(object):
            raise TypeError("Annotations are no array, which would drop their votes or ranks; use .candidates.")
        return np.full(len(self), _Row(), object)

    def __iter__(self) -> Any:
        raise TypeError("Annotations cannot be iterated over; use .candidates, or .take(rows).")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Annotations):
            return NotImplemented
        return self._names() == other._names() and all(map(np.array_equal, self._entries, other._entries))

    def __hash__(self) -> int:
        return hash((self._names(), self._entries.labels.tobytes()))

    def _names(self) -> tuple[Any, ...]:
        return self._kind, self._num_rows, self._classes, self._annotators, self._items

    def __repr__(self) -> str:
        what = f"{len(self._entries.rows)} {'ranked' if self._kind == 'ranks' else 'scored'} labels"
        if self._kind == "votes":
            what = f"{self._entries.values.sum(dtype=np.float64):.0f} votes"
            what += "" if self._annotators is None else f" by {len(self._annotators)} annotators"
        return f"Annotations({len(self)} rows, {len(self._classes)} classes, {what})"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _VERSION, "names": self._names(), "entries": tuple(self._entries)}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        check_version("the pickled Annotations", state["version"], _VERSION)
        self._kind, self._num_rows, self._classes, self._annotators, self._items = state["names"]
        self._entries = Entries(*state["entries"])


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return is_missing(value)


def _number(name: str, values: Any, count: int) -> tuple[Ints, list[Hashable]]:
    """Number the distinct values in order of first appearance. Return each entry's number, and the values."""
    given = _parse.as_list(name, values)
    if len(given) != count:
        raise ValueError(f"{name} has {len(given)} entries and labels has {count}; give one of each for every vote.")
    numbers: dict[Hashable, int] = {}
    try:
        found = np.fromiter((numbers.setdefault(value, len(numbers)) for value in given), np.int64, count)
    except TypeError as error:
        raise TypeError(f"{name} must hold one name or number for each vote ({error}).") from error
    if blank := [number for value, number in numbers.items() if _is_blank(value)]:
        raise ValueError(f"{name} is blank in entries {first_few(np.flatnonzero(np.isin(found, blank)))}.")
    return found, list(numbers)


def _places(rows: Ints) -> Ints:
    """Count the entries of each row from 0. The rows are sorted."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


def _column_classes(name: str, table: Any, width: int, classes: Any) -> Classes:
    columns = list(getattr(table, "columns", []))
    if classes is None and columns and all(isinstance(column, str) for column in columns):
        classes = columns
    known = _parse.known_classes(classes, None) or tuple(range(width))
    if len(known) != width or not width:
        raise ValueError(f"{name} has {width} columns, expected one for each class ({len(known) or 'one or more'}).")
    return known
