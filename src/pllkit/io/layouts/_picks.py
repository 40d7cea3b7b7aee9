"""The names that rows list, kept as codes into their distinct spellings."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pllkit.candidates import Ints, Kind
from pllkit.io._headers import spelling_key
from pllkit.io._table import in_one_piece, is_blank


class Picks(NamedTuple):
    """Row ``rows[i]`` lists ``spellings[codes[i]]``. Those of one row are in the order in which it lists them.

    Attributes:
        integers: Whether the cells were typed as such.
        sources: The number of each pick's annotator. ``join`` comes before this is set.
        values: The number of votes that each pick stands for, or its score.
    """

    rows: Ints
    codes: Ints
    spellings: list[str]
    integers: bool = False
    sources: Ints | None = None
    values: NDArray[np.float64] | None = None

    @classmethod
    def join(cls, parts: Sequence["Picks"]) -> "Picks":
        parts = [part for part in parts if part.spellings] or parts
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *(len(part.spellings) for part in parts)])
        return cls(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.codes + int(offset) for part, offset in zip(parts, offsets, strict=False)]),
            [spelling for part in parts for spelling in part.spellings],
            all(part.integers or not len(part.rows) for part in parts),
        )

    def keep(self, flags: NDArray[Any]) -> "Picks":
        sources, values = (None if part is None else part[flags] for part in (self.sources, self.values))
        return self._replace(rows=self.rows[flags], codes=self.codes[flags], sources=sources, values=values)

    def by_row(self) -> "Picks":
        in_order = (self.rows[1:] >= self.rows[:-1]).all()
        return self if in_order else self.keep(np.argsort(self.rows, kind="stable"))

    def without(self, unwanted: Any) -> "Picks":
        """Drop the picks whose spelling, in lower case and trimmed, is among ``unwanted``."""
        wanted = np.array([spelling_key(spelling) not in unwanted for spelling in self.spellings], bool)
        if wanted.all():
            return self
        kept = self.keep(wanted[self.codes])
        spellings = [spelling for spelling, flag in zip(self.spellings, wanted, strict=True) if flag]
        return kept._replace(codes=(np.cumsum(wanted) - 1)[kept.codes], spellings=spellings)

    def first_row(self, code: int) -> int:
        return int(self.rows[self.codes == code].min())

    def places(self) -> Ints:
        """Count the picks of each row from 0. They must be in the order of the rows."""
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)

    def regroup(self, groups: list[list[str]]) -> "Picks":
        """Replace each spelling by its group of names, which may be empty."""
        codes, names = pd.factorize(np.array([name for group in groups for name in group], object))
        return self.expand(Picks(np.repeat(np.arange(len(groups)), list(map(len, groups))), codes, names.tolist()))

    def expand(self, inner: "Picks") -> "Picks":
        """Replace each spelling by the picks of the row of ``inner`` that has its number."""
        order = np.argsort(inner.rows, kind="stable")
        starts = np.searchsorted(inner.rows[order], np.arange(len(self.spellings) + 1))
        lists = pa.LargeListArray.from_arrays(starts, inner.codes[order].astype(np.int32)).take(self.codes)
        kept = self.keep(pc.list_parent_indices(lists).to_numpy())
        return kept._replace(codes=lists.flatten().to_numpy(), spellings=inner.spellings, integers=inner.integers)


class Listed(NamedTuple):
    """What a table's rows say about their labels.

    Attributes:
        kind: What the picks are, if they are more than sets.
        in_order: Whether the spellings are the classes, in their order.
        annotators: The names that ``picks.sources`` point to.
        may_abstain: Whether a row without any pick is usual, as it is among rules.
    """

    picks: Picks
    kind: Kind | None = None
    in_order: bool = False
    annotators: Sequence[Hashable] | None = None
    may_abstain: bool = False


def spell(value: Any) -> str:
    """The text of one value. A whole number has no decimals, however it was typed."""
    if is_blank(value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    whole = isinstance(value, (float, np.floating)) and float(value).is_integer()
    return str(int(value) if whole else value).encode(errors="replace").decode()


def encode(values: Any, rows: Ints) -> Picks:
    if pa.types.is_null(values.type):
        return Picks(rows[:0], rows[:0], [])
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    encoded = in_one_piece(values.dictionary_encode(null_encoding="encode"))
    numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    spellings = [
        "-1" if name == "\u22121" else name for name in map(spell, encoded.dictionary.to_pylist())
    ]  # as typeset
    return Picks(rows, encoded.indices.to_numpy(), spellings, numeric)


def split_on(cells: Any, numbers: Ints, separator: str) -> Picks:
    lists = pc.split_pattern(cells, separator)
    return encode(lists.flatten(), numbers[pc.list_parent_indices(lists).to_numpy()])
