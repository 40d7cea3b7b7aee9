"""Whether a set of candidate labels can be learnt from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from pllkit._backend import to_numpy
from pllkit._checks import first_few, row_blocks
from pllkit._storage import atomic_write
from pllkit.candidates import Annotations, CandidateSet
from pllkit.evaluation._findings import Findings
from pllkit.evaluation._methods_text import methods_text
from pllkit.evaluation._resolve import Resolution, resolve
from pllkit.evaluation._unevenness import unevenness_warnings

Counts = NDArray[np.int64]
_NEARLY_ALWAYS = 0.9
_RARE_ROWS, _RARE_SHARE = 10, 0.05
_GROUPS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Audit:
    """The result of :func:`audit`. Printing it gives a summary with the warnings.

    Example:
        >>> result = audit(CandidateSet.from_lists([["cat", "lynx"]] * 30 + [["dog"]] * 30 + [["owl"]]))
        >>> result.inseparable, result.rare
        ((('cat', 'lynx'),), ('owl',))
    """

    classes: tuple[Any, ...]
    """The names of the classes."""
    size_counts: Counts = field(repr=False)
    """Entry ``s`` is the number of rows with ``s`` candidates."""
    class_counts: Counts = field(repr=False)
    """The number of rows in which each class is a candidate, ``[K]``, without the unlabelled rows."""
    rare: tuple[Any, ...]
    """The classes whose count is below 10, or below 5% of the median count."""
    inseparable: tuple[tuple[Any, ...], ...]
    """Groups of classes, linked by pairs in which each has the other beside it in at least 90% of its rows."""
    true_missing_rate: float | None
    """Among the rows with a known true label, the share whose candidates lack it."""
    missing_prob: NDArray[np.float64] | None = field(repr=False)
    """With features, the probability that each row's true label is not among its candidates, ``[N]``."""
    warnings: tuple[str, ...] = field(repr=False)
    """What stands in the way of learning, one sentence each."""
    _together: Any = field(repr=False)
    _candidates: CandidateSet = field(repr=False)
    _findings: Findings | None = field(default=None, repr=False)
    _graded: bool = field(default=False, repr=False)  # whether votes or ranks tell apart classes that share their rows

    @property
    def missing_rate(self) -> float | None:
        """The estimated share of rows whose true label is not among the candidates, where the data can show it."""
        return float(np.mean(np.asarray(self.missing_prob))) if self.missing_rate_supported else None

    @property
    def missing_rate_supported(self) -> bool:
        """Whether there is an estimate of the missing rate that the data can support."""
        return self._findings is not None and self._findings.resolution.missing_rate_supported

    @property
    def methods(self) -> str | None:
        """After a fit, a paragraph for a paper's methods section, and then a line for each work that it cites."""
        if self._findings is None:
            return None
        return methods_text(self._findings.resolution, self._findings.annotations)

    def to_dict(self) -> dict[str, Any]:
        """Return the findings in types that :func:`json.dumps` takes."""
        fit = None if self._findings is None else self._findings.resolution
        return {
            "rows": len(self._candidates),
            "classes": list(self.classes),
            "mean_set_size": float(self._candidates.sizes.mean()),
            "set_sizes": {str(size): int(self.size_counts[size]) for size in np.flatnonzero(self.size_counts)},
            "class_counts": self.class_counts.tolist(),
            "rare": list(self.rare),
            "inseparable": list(map(list, self.inseparable)),
            "missing_rate": self.missing_rate,
            "true_missing_rate": self.true_missing_rate,
            "warnings": list(self.warnings),
            "missing_rate_supported": self.missing_rate_supported,
            "estimated_accuracy": fit and fit.estimated_accuracy,
            "accuracy_interval": fit and fit.accuracy_interval,
            **({} if fit is None else fit._figures()),
        }

    def _summary(self) -> dict[str, str]:
        sizes, num_rows = np.flatnonzero(self.size_counts), len(self._candidates)
        spread = ", ".join(f"{size} ({self.size_counts[size] / num_rows:.1%})" for size in sizes[:8])
        names = ", ".join(map(repr, self.classes[:12]))
        summary = {
            "rows": f"{num_rows:,}",
            "classes": f"{len(self.classes):,}: {names}{', ...' if len(self.classes) > 12 else ''}",
            "candidates a row": f"{self._candidates.sizes.mean():.2f} on average, from {sizes[0]} to {sizes[-1]}",
            "set sizes": spread + (", ..." if len(sizes) > 8 else ""),
        }
        if self._findings is not None:
            summary |= self._findings.summary()
        if self.true_missing_rate is not None:
            summary["missing by the truth"] = f"{self.true_missing_rate:.1%} of the rows with a known true label"
        return summary

    def __str__(self) -> str:
        lines = [f"{name:<22}{value}" for name, value in self._summary().items()]
        return "\n".join(lines + [f"warning: {warning}" for warning in self.warnings])

    def save(self, path: str | os.PathLike[str], *, title: str = "Candidate labels") -> None:
        """Write one HTML page with the plots, whole or not at all. It loads nothing and runs no script."""
        from pllkit.evaluation._report import render  # which needs matplotlib

        page = render(
            title, self._summary(), self.warnings, self._candidates, self._together, self._findings, self._graded
        )
        with atomic_write(path) as file:
            file.write(page.encode(errors="replace"))


def audit(
    candidates: Any,
    *,
    features: Any = None,
    truth: Any = None,
    seed: int = 0,
    progress: bool = False,
    resolution: Resolution | None = None,
    texts: Sequence[str] | None = None,
    images: Sequence[str | os.PathLike[str]] | None = None,
    ids: Sequence[Any] | None = None,
) -> Audit:
    """Describe candidate sets, and find classes that are too rare, too common, or that no method can tell apart.

    Sets that list every class say nothing about any, so the counts for classes leave them out, unless all do.

    Args:
        candidates: :class:`~pllkit.Annotations`, a :class:`~pllkit.CandidateSet`, or a mask ``[N, K]``.
        features: ``[N, D]``. With them, or with annotations of votes, :func:`resolve` estimates the share of
            missing true labels.
        truth: True class ids ``[N]``, with -1 where unknown, or class names.
        seed: Of the estimate.
        progress: Show a progress bar on standard error.
        resolution: What :func:`resolve` gave for these rows. Nothing is then fitted again.
        texts: The text of each row, for the page of :meth:`Audit.save`.
        images: The path of each row's image, likewise.
        ids: Your name for each row, likewise. By default the annotations' ``items``, or else numbers from 1.

    Example:
        >>> print(audit(CandidateSet.from_lists([["cat", "lynx"]] * 30 + [["dog"]] * 30)))
        rows                  60
        classes               3: 'cat', 'dog', 'lynx'
        candidates a row      1.50 on average, from 1 to 2
        set sizes             1 (50.0%), 2 (50.0%)
        warning: ['cat', 'lynx'] always appear together, so no method can tell them apart. ...
    """
    described = describe(candidates, truth, resolution, texts, images, ids)
    if resolution is not None or not can_resolve(candidates, features is not None):
        return described
    labels = candidates if isinstance(candidates, Annotations) else described._candidates
    return describe(labels, truth, resolve(features, labels, seed=seed, progress=progress), texts, images, ids)


def can_resolve(candidates: Any, has_features: bool) -> bool:
    """Whether there are classes to tell apart, and features or votes to do it with."""
    if isinstance(candidates, Annotations):
        entries = candidates._entries
        has_source = has_features or candidates.kind == "votes"
        return has_source and len(np.unique(entries.labels)) > 1 and len(np.unique(entries.rows)) > 1
    sets = CandidateSet(candidates)
    return has_features and len(np.unique(sets._rows.ids)) > 1 and int((sets.sizes < sets.num_classes).sum()) > 1


def describe(candidates: Any, truth: Any, resolution: Resolution | None, texts: Any, images: Any, ids: Any) -> Audit:
    """The audit, without any fitting."""
    annotations = candidates if isinstance(candidates, Annotations) else None
    sets = CandidateSet(candidates) if annotations is None else annotations.candidates
    if not len(sets):
        raise ValueError("candidates has no rows.")
    if ids is None and annotations is not None:
        ids = annotations.items
    by_row = {"texts": texts, "images": images, "ids": ids, "resolution": resolution and resolution.missing_prob}
    for name, given in by_row.items():
        if given is not None and len(given) != len(sets):
            raise ValueError(f"{name} has {len(given)} rows, and candidates has {len(sets)}.")
    true_missing_rate = None if truth is None else _true_missing_rate(sets, truth)
    is_telling = sets.sizes < max(sets.num_classes, 2)
    if annotations is not None:  # votes, ranks and scores say something even where they name every class
        is_telling[annotations._entries.rows] = True
    telling = sets.take(is_telling)
    together = _count_together(telling if len(telling) else sets)
    counts = together.diagonal()
    groups, shadowed = _find_companions(together)
    rare = np.flatnonzero(counts < max(_RARE_ROWS, _RARE_SHARE * np.median(counts)))

    def names(ids: Any) -> tuple[Any, ...]:
        return tuple(sets.classes[class_id] for class_id in ids)

    graded = annotations is not None and (annotations.kind != "votes" or annotations.counts().max() > 1)
    warnings = [] if graded else _companion_warnings(together, groups, shadowed, sets.classes)
    if len(rare):
        rarest = rare[np.argsort(counts[rare], kind="stable")][:10]
        listed = ", ".join(f"{sets.classes[k]!r} is in {counts[k]}" for k in rarest)
        more = f", and {len(rare) - 10} more" if len(rare) > 10 else ""
        warnings.append(f"Some classes are candidates in few rows: {listed}{more}. Check the spelling, or add rows.")
    partial = sets.take(sets.sizes < max(sets.num_classes, 2))
    if len(partial):
        listed_counts = np.bincount(partial._rows.ids, minlength=sets.num_classes)
        warnings += unevenness_warnings(listed_counts, len(partial), sets.classes)
    labelled = len(telling)
    if labelled < len(sets):
        what = "list every class" if annotations is None else "have no annotation"
        warnings.append(f"{len(sets) - labelled:,} of {len(sets):,} rows {what}, and so are unlabelled.")
    if sets.num_classes == 1:
        warnings.append("There is only one class, so there is nothing to learn.")

    return Audit(
        sets.classes,
        np.bincount(sets.sizes),
        counts,
        names(rare),
        tuple(map(names, groups)),
        true_missing_rate,
        None if resolution is None else resolution.missing_prob,
        (*warnings, *(() if resolution is None else resolution.warnings)),
        together,
        sets,
        None
        if resolution is None
        else Findings(resolution, sets, annotations, texts, images, ids if ids is None else list(ids)),
        bool(graded),
    )


def _companion_warnings(
    together: Any, groups: list[NDArray[np.intp]], shadowed: list[tuple[int, int]], classes: tuple[Any, ...]
) -> list[str]:
    warnings = []
    for group in groups[:_GROUPS_SHOWN]:
        always = together[group][:, group].min() == together.diagonal()[group].max()
        warnings.append(
            f"{first_few([classes[k] for k in group], 8)} {'always' if always else 'nearly always'} appear together, so"
            f" no method can tell them apart{'' if always else ' reliably'}. Merge them, or label some rows with only"
            " one of them."
        )
    if len(groups) > _GROUPS_SHOWN:
        warnings.append(f"{len(groups) - _GROUPS_SHOWN} more groups of classes nearly always appear together.")
    if shadowed:
        pairs = "; ".join(f"{classes[k]!r} always comes with {classes[other]!r}" for k, other in shadowed[:5])
        more = f", and {len(shadowed) - 5} more" if len(shadowed) > 5 else ""
        warnings.append(f"Some classes never appear without another, and may be taken for it: {pairs}{more}.")
    return warnings


def _true_missing_rate(sets: CandidateSet, truth: Any) -> float | None:
    labels = to_numpy(truth)
    if labels.shape != (len(sets),):
        raise ValueError(f"truth has shape {list(labels.shape)}, expected one label for each of the {len(sets)} rows.")
    known = labels != -1 if labels.dtype.kind in "iuf" else np.ones(len(sets), bool)
    return float(1 - sets.take(known).contains(labels[known]).mean()) if known.any() else None


def _count_together(sets: CandidateSet) -> Any:
    """Return the sparse ``[K, K]`` counts of rows that list both classes."""
    starts, ids, width = sets._rows
    if width <= 4096 and 30 * len(ids) > len(sets) * width:  # large sets: dense products are quicker
        total = np.zeros((width, width), np.int64)
        for block in row_blocks(len(sets), width, 1 << 22):
            part = sets[block].astype(np.float32)
            total += (part.T @ part).astype(np.int64)
        return scipy.sparse.csr_array(total)
    mask = scipy.sparse.csr_array((np.ones(len(ids), np.int64), ids, starts), shape=sets.shape)
    return scipy.sparse.csr_array(mask.T @ mask)


def _find_companions(together: Any) -> tuple[list[NDArray[np.intp]], list[tuple[int, int]]]:
    """Return the groups that go together, commonest first, and the other pairs whose first is never seen alone."""
    counts, pairs = together.diagonal(), together.tocoo()
    first, second, both = pairs.row, pairs.col, pairs.data
    linked = (first != second) & (both > 1) & (both >= _NEARLY_ALWAYS * np.maximum(counts[first], counts[second]))
    graph = scipy.sparse.csr_array((both[linked], (first[linked], second[linked])), shape=together.shape)
    _, group_of = connected_components(graph, directed=False)
    groups = [np.flatnonzero(group_of == group) for group in np.flatnonzero(np.bincount(group_of) > 1)]
    covered = (group_of[first] != group_of[second]) & (both == counts[first]) & (both >= _RARE_ROWS)
    shadowed = dict(zip(first[covered].tolist(), second[covered].tolist(), strict=True))
    return sorted(groups, key=lambda group: -counts[group].max()), list(shadowed.items())
