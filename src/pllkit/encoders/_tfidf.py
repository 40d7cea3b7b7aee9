"""Vectors that need no download: weighted counts of words and of their pieces, reduced by a truncated SVD."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from pllkit._checks import row_blocks
from pllkit._extras import needs_extra
from pllkit._storage import Arrays
from pllkit.encoders._common import Vectors, progress_bar, unit_rows

with needs_extra("The tfidf encoder"):
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

_WIDTH = 256
_TERMS = 15_000  # of each of the two kinds, which keeps a saved projection under 16 MB
_SAMPLE = 20_000  # texts to learn from; more would change the commonest terms little
_CHARACTERS = 5_000  # read of each text
_SAMPLE_CHARACTERS = 4_000_000  # bounds the memory that learning takes
_HAN = "\u3400-\u9fff"  # written without spaces, so each character counts as a word
_KINDS: dict[str, dict[str, Any]] = {
    "words": {"token_pattern": rf"[{_HAN}]|[^\W_{_HAN}]+", "ngram_range": (1, 2)},
    "pieces": {"analyzer": "char_wb", "ngram_range": (3, 4)},
}


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:_CHARACTERS]).casefold()


def _counter(kind: str, **settings: Any) -> Any:
    return CountVectorizer(preprocessor=_plain, dtype=np.float32, **_KINDS[kind], **settings)


def sample(texts: Sequence[str]) -> list[str]:
    """The distinct texts, or a fixed random part of them that does not depend on their order."""
    distinct = sorted(set(texts) - {""})
    drawn = [distinct[row] for row in np.random.default_rng(0).permutation(len(distinct))[:_SAMPLE]]
    ends = np.cumsum([min(len(text), _CHARACTERS) for text in drawn])
    return drawn[: np.searchsorted(ends, _SAMPLE_CHARACTERS)]


class Terms:
    """The vocabulary of each kind, and each term's inverse document frequency."""

    def __init__(self, vocabulary: dict[str, list[str]], rarity: NDArray[np.float32]) -> None:
        self.vocabulary, self.rarity = vocabulary, rarity
        self._counters = [_counter(kind, vocabulary=vocabulary[kind]) for kind in _KINDS if vocabulary[kind]]

    @classmethod
    def learn(cls, texts: Sequence[str], keep: Sequence[str] = ()) -> Self:
        """Take the commonest terms of ``texts``, and all those of ``keep``."""
        vocabulary: dict[str, list[str]] = {kind: [] for kind in _KINDS}
        rarity = [np.zeros(0)]
        for kind in _KINDS:
            counter = _counter(kind)
            if not any(map(counter.build_analyzer(), [*keep, *texts])):
                continue
            counts = counter.fit_transform([*keep, *texts])
            frequency = np.bincount(counts.indices)
            chosen = np.union1d(np.argsort(-frequency, kind="stable")[:_TERMS], counts[: len(keep)].indices)
            vocabulary[kind] = counter.get_feature_names_out()[chosen].tolist()
            rarity.append(1 + np.log((1 + counts.shape[0]) / (1 + frequency[chosen])))
        return cls(vocabulary, np.concatenate(rarity).astype(np.float32))

    def weigh(self, texts: Sequence[str]) -> Any:
        """Sparse ``[N, terms]``, in which the words and the pieces of a text each have length 1."""
        parts, start = [scipy.sparse.csr_matrix((len(texts), 0), dtype=np.float32)], 0
        for counter in self._counters:
            counts = counter.transform(texts)
            counts.data = (1 + np.log(counts.data)) * self.rarity[start + counts.indices]
            parts.append(normalize(counts))
            start += counts.shape[1]
        return scipy.sparse.hstack(parts, format="csr")


class Tfidf:
    """The terms, and the directions ``[terms, D]`` in which texts vary most."""

    def __init__(self, terms: Terms, projection: NDArray[np.float16]) -> None:
        self.terms, self.projection = terms, projection

    @classmethod
    def learn(cls, texts: Sequence[str]) -> Self:
        texts = sample(texts)
        terms = Terms.learn(texts)
        if not terms.rarity.size:
            return cls(terms, np.zeros((0, 1), np.float16))
        weights = terms.weigh(texts)
        _, strengths, directions = randomized_svd(weights, min(_WIDTH, *weights.shape), n_iter=2, random_state=0)
        directions = directions[strengths > 1e-4 * strengths[0]]  # the rest is rounding error
        directions[0] *= np.sign(directions[0].sum())  # the typical text, which stands in for one with no known term
        return cls(terms, np.ascontiguousarray(directions.T, np.float16))

    def encode(self, texts: Sequence[str], progress: bool) -> Vectors:
        projection = self.projection.astype(np.float32)
        vectors = np.empty((len(texts), projection.shape[1]), np.float32)
        with progress_bar("Embedding", len(texts), "text", progress) as bar:
            for rows in row_blocks(len(texts), _WIDTH):
                vectors[rows] = unit_rows(self.terms.weigh(texts[rows]) @ projection)
                bar.update(rows.stop - rows.start)
        return vectors

    def state(self) -> tuple[dict[str, list[str]], Arrays]:
        return self.terms.vocabulary, {"rarity": self.terms.rarity, "projection": self.projection}

    @classmethod
    def from_state(cls, vocabulary: Any, arrays: Mapping[str, Any]) -> Self:
        if not isinstance(vocabulary, dict) or set(vocabulary) != set(_KINDS):
            raise ValueError("the saved encoder is damaged: it has no vocabulary.")
        for terms in vocabulary.values():
            if not (isinstance(terms, list) and all(isinstance(term, str) for term in terms)):
                raise ValueError("the saved encoder is damaged: its vocabulary is not a list of terms.")
            if len(set(terms)) < len(terms):
                raise ValueError("the saved encoder is damaged: its vocabulary repeats a term.")
        size = sum(map(len, vocabulary.values()))
        for name, ndim, dtype in (("rarity", 1, np.float32), ("projection", 2, np.float16)):
            array = np.asarray(arrays.get(name))
            fits = array.dtype == dtype and array.ndim == ndim and len(array) == size and all(array.shape[1:])
            if not (fits and np.isfinite(array).all()):
                raise ValueError(f"the saved encoder is damaged: its {name} does not fit its {size} terms.")
        return cls(Terms(vocabulary, np.asarray(arrays["rarity"])), np.asarray(arrays["projection"]))
