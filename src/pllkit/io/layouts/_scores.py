"""A model's scores: one column a class, or beside its labels."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from pllkit.io._headers import HEAD_ROWS, SCORE_WORD, bare, spelling_key
from pllkit.io._numbers import Floats
from pllkit.io._request import ContentError, Request
from pllkit.io._table import Table
from pllkit.io.layouts._cells import split_cells
from pllkit.io.layouts._features import select_features
from pllkit.io.layouts._picks import Listed, Picks

_PREFIX = re.compile(rf"(?i)(p|{SCORE_WORD.pattern})[\W_]+")
_LABEL_WORD = re.compile("label|class|candidate|choice|answer|guess|top|pred(iction|icted)?")
_ROUNDING = 0.03  # of a row's sum
_MOST_GRADES = 10  # a scale that people use has no more steps; percentages go higher


def find_probabilities(table: Table, numeric: Sequence[int], request: Request) -> list[int]:
    """The columns of fractions, if they add up to 1 in each row."""
    head = _first_values(table, numeric, request)
    fractions = np.flatnonzero(((head >= 0) & (head <= 1)).all(0) & (head % 1 > 0).any(0))
    add_up = len(fractions) > 1 and np.allclose(head[:, fractions].sum(1), 1, atol=_ROUNDING)
    return [numeric[place] for place in fractions.tolist() if add_up]


def _first_values(table: Table, positions: Sequence[int], request: Request) -> Floats:
    """All zeros, unless the columns hold numbers."""
    with suppress(ContentError):
        if (values := select_features(table.head(), table.names_of(positions), request).values) is not None:
            return np.nan_to_num(values)
    return np.zeros((1, len(positions)))


def read_per_class(table: Table, positions: list[int], request: Request) -> Listed | None:
    """``None`` if the columns do not hold scores. Under the names of given classes, any fractions are scores."""
    columns = table.names_of(positions)
    names = [_PREFIX.sub("", name, 1) for name in columns] if all(map(_PREFIX.match, columns)) else columns
    head = _first_values(table, positions, request)
    if request.classes:
        are_scores = set(map(spelling_key, names)) <= set(map(spelling_key, request.classes))
    else:
        are_scores = head.sum(1).max() < 1 + _ROUNDING or len(np.unique(head)) > HEAD_ROWS / 2
    if not (are_scores and (head % 1).any()):
        return None
    values = np.asarray(select_features(table, columns, request).values)
    rows, places = np.nonzero(~np.isnan(values) if np.nanmin(values) < 0 else values > 0)
    request.notes.append("The columns were read as scores, one for each class.")
    return Listed(Picks(rows, places, names, values=values[rows, places]), "scores", in_order=True)


def with_scores(
    table: Table, listed: Listed, positions: list[int], free: list[int], request: Request
) -> tuple[Listed, list[int]]:
    """Give the labels the scores that stand beside them, as ``score_2`` does beside ``label_2``, and those columns."""

    def rest(position: int) -> str:
        return _LABEL_WORD.sub("", bare(SCORE_WORD.sub("", table.names[position]))).removesuffix("s")

    scored = {rest(position): position for position in free if SCORE_WORD.search(table.names[position])}
    if len(positions) == 1:
        partners = [scored[start] for start in sorted(scored) if rest(positions[0]).startswith(start)][-1:]
    else:
        partners = [scored[rest(position)] for position in positions if rest(position) in scored]
    if len(partners) < len(positions):
        return listed, []
    given = [split_cells(table.column(position), table.place, Request(separator=";")).by_row() for position in partners]
    picks, scores = listed.picks.by_row(), Picks.join(given)
    spelt = pd.Series(scores.spellings, dtype=str).str.replace(",", ".").str.strip(" %")
    places = given[0].places() if len(given) == 1 else np.repeat(range(len(given)), [len(one.rows) for one in given])
    wanted = picks.places() if picks.sources is None else picks.sources
    values = pd.Series(pd.to_numeric(spelt, errors="coerce").to_numpy()[scores.codes], [scores.rows, places])
    values = values.reindex([picks.rows, wanted]) / (100 if values.max() > _MOST_GRADES else 1)
    if not (values.min() >= 0 and values.max() <= 1 and set(wanted.tolist()) <= set(places.tolist())):
        return listed, []
    request.notes.append(f"The labels' scores were read from {table.named(partners)}; pass ignore= if they are not.")
    picks = picks._replace(sources=None, values=values.fillna(values.mean()).clip(lower=1e-6).to_numpy())
    return Listed(picks, "scores", may_abstain=listed.may_abstain), partners
