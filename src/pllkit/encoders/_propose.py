"""Ranked candidates for texts that have no labels, from the names of the classes alone."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._checks import check_count, row_blocks
from pllkit.candidates import Annotations
from pllkit.encoders._common import as_list, as_texts, numbered, progress_bar
from pllkit.encoders._encoder import TFIDF, TextEncoder


def propose(
    texts: Iterable[str | None],
    classes: Iterable[str],
    *,
    top: int | None = None,
    encoder: TextEncoder | str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Annotations:
    """Rank the classes for each text by the cosine between its vector and that of their names.

    A blank text gets no candidate, and nor does one that has a positive cosine with no class. ``"tfidf"`` knows no
    meanings: it proposes only classes whose names share a word, or a piece of one, with the text.

    Args:
        texts: One text a row.
        classes: Two or more names that say what they mean. ``_`` and ``-`` are read as spaces.
        top: The most candidates a row. By default 3, or 2 with up to four classes. It must leave a class out, unless
            there are only two.
        encoder: A :class:`TextEncoder`, or the name of one.
        progress: Show a bar with the time left.

    Example:
        >>> texts = ["I cannot log in", "", "a refund for the double billing, please"]
        >>> proposed = propose(texts, ["billing", "log_in", "refund"], encoder="tfidf")
        >>> proposed
        Annotations(3 rows, 3 classes, 3 ranked labels)
        >>> proposed.take([0, 2]).candidates.to_lists()
        [['log_in'], ['billing', 'refund']]
    """
    names = as_list("classes", classes)
    return Annotations.from_ranked(rank_names(texts, names, top, encoder, progress), classes=names)


def rank_names(texts: Any, names: list[str], top: int | None, encoder: Any, progress: bool) -> list[list[str]]:
    """Return each text's candidates, best first."""
    phrases, top = as_phrases(names), check_top(top, len(names))
    encoder = encoder if isinstance(encoder, TextEncoder) else TextEncoder(encoder)
    texts = as_texts("texts", texts, numbered)
    compare = _shared_terms if encoder.name == TFIDF else _cosines
    ranked: list[list[str]] = []
    for scores in compare(texts, phrases, encoder, progress):
        for row, order in zip(scores, np.argsort(-scores, axis=1, kind="stable")[:, :top], strict=True):
            matches = texts[len(ranked)] and row.max() > 0
            ranked.append([names[label] for label in order if row[label] != 0] if matches else [])
    return ranked


def as_phrases(names: list[str]) -> list[str]:
    """Return the words of each name, which must tell it from the others."""
    seen: dict[str, str] = {}
    phrases = []
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"classes must be names that say what they mean, got {name!r:.60}.")
        phrase = " ".join(re.sub("[_-]", " ", name).split())
        if not phrase:
            raise ValueError(f"classes has the name {name!r}, which has no words.")
        if phrase.casefold() in seen:
            raise ValueError(f"classes has {seen[phrase.casefold()]!r} and {name!r}, which read the same.")
        seen[phrase.casefold()] = name
        phrases.append(phrase)
    if len(names) < 2:
        raise ValueError(f"classes must have two or more names, got {names}.")
    return phrases


def check_top(top: int | None, num_classes: int) -> int:
    if top is None:
        return 2 if num_classes <= 4 else 3
    if check_count("top", top) > (most := max(2, num_classes - 1)):
        raise ValueError(f"top must be at most {most} with {num_classes} classes, got {top}.")
    return top


def _cosines(texts: list[str], phrases: list[str], encoder: TextEncoder, progress: bool) -> Iterator[NDArray[Any]]:
    vectors, targets = encoder.encode(texts, progress=progress), encoder.encode(phrases)
    return (vectors[rows] @ targets.T for rows in row_blocks(len(texts), len(phrases)))


def _shared_terms(texts: list[str], phrases: list[str], _: TextEncoder, progress: bool) -> Iterator[NDArray[Any]]:
    """Compare before the SVD, which would blur the few terms of a name and make everything match a little."""
    from pllkit.encoders._tfidf import Terms, sample

    terms = Terms.learn(sample(texts), keep=phrases)
    targets = terms.weigh(phrases)
    with progress_bar("Matching", len(texts), "text", progress) as bar:
        for rows in row_blocks(len(texts), max(len(phrases), 256)):
            yield (terms.weigh(texts[rows]) @ targets.T).toarray()
            bar.update(rows.stop - rows.start)
