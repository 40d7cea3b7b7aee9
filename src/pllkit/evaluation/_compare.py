"""Runs several methods on the same splits and seeds."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import joblib
import pandas as pd
import torch
from tqdm.auto import tqdm

from pllkit._checks import check_choice, check_count, check_number
from pllkit.evaluation._comparison import Comparison
from pllkit.evaluation._plan import Planned, Protocol, is_trained_here, read_methods
from pllkit.evaluation._search import Search
from pllkit.evaluation._splits import ARGUMENTS, DataSet, arguments_of, read_data_set
from pllkit.evaluation._store import Record, Store
from pllkit.evaluation._trials import Draw

SELECTIONS = ("covering_rate", "approximated_accuracy", "oracle")
_SPLITS, _SPLITS_WITH_SEARCH = 10, 3


def compare(
    features: Any,
    candidates: Any = None,
    methods: Iterable[str | type] | Mapping[str, Any] = ("auto", "proden", "cc"),
    *,
    truth: Any = None,
    test_features: Any = None,
    test_truth: Any = None,
    test_candidates: Any = None,
    splits: int | None = None,
    test_size: float = 0.2,
    selection: str = "covering_rate",
    search: bool | int | Search = False,
    epochs: int | None = None,
    network: Callable[[int], torch.nn.Module] | None = None,
    views: Callable[[torch.Tensor, Any], torch.Tensor] | None = None,
    learning_rate: float | None = None,
    weight_decay: float | None = None,
    batch_size: int | None = None,
    device: str | torch.device | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Comparison:
    """Train each method on the same splits with the same seeds, and score it on rows that it has not seen.

    Args:
        features: An array, DataFrame or sparse matrix, ``[N, D]``; with ``network``, also an array of images. Or a
            whole data set: the result of :func:`pllkit.io.read`. Or a dict from names to several data sets, each such
            a result or a dict of the arguments from ``features`` to ``test_candidates``.
        candidates: A :class:`~pllkit.CandidateSet`, or another form that the estimator takes.
        methods: Values for ``method=`` of :class:`~pllkit.estimator.PartialLabelClassifier`: names, or classes.
            Or a dict from your own names to such a value, an estimator, or a list of estimators to select from. An
            estimator is fitted on a ``CandidateSet`` with its own settings, but for ``random_state``. If its ``fit``
            takes ``annotations``, it gets those too. The others are tested against the first.
        truth: The true class of each row, by name or id, with -1 where unknown. The table then shows accuracy in place
            of the covering rate. No method sees them.
        test_features: A fixed test set. Every split then trains on all of ``features``, with another seed.
        test_truth: Its true classes.
        test_candidates: Its candidates, if it is to be scored by covering rate.
        splits: The number of splits: by default 10, or 3 with a search. More splits extend the earlier ones.
        test_size: The share of the rows that a split tests on, without a fixed test set.
        selection: How a method's setting is chosen, on held-out training rows: by ``"covering_rate"``, by
            ``"approximated_accuracy"``, or by their true labels with ``"oracle"``.
        search: ``True`` for PLENCH's random search of 20 settings, a number for that many, or a :class:`Search`.
            It leaves ``"auto"`` and estimators as they are.
        epochs: One budget for the methods given by name or class.
        network, views, learning_rate, weight_decay, batch_size, device: The estimator's arguments, for those methods
            but ``"auto"``. A search leaves alone what is given here.
        seed: Of the splits, the search and the models.
        n_jobs: How many runs joblib makes at once; -1 for one on each core. Under
            ``joblib.parallel_config(backend="dask")`` they go to the cluster.
        store: A JSON file that keeps each finished run. A later call with the same data and settings reuses them, and
            several processes may share it.
        progress: Show a progress bar on standard error.

    Example:
        >>> from sklearn.datasets import make_blobs
        >>> from pllkit.corruption import flip
        >>> x, y = make_blobs(200, centers=3, cluster_std=0.3, random_state=1)
        >>> result = compare(x, flip(y, 3, flip_rate=0.3, seed=0), ["proden", "cc"], truth=y, splits=2, epochs=20)
        >>> result.to_frame()[["method", "mean"]]
           method  mean
        0  proden   1.0
        1      cc   1.0
    """
    check_choice("selection", selection, SELECTIONS)
    if not isinstance(search, Search | bool):
        search = Search(check_count("search", search))
    ranges = Search() if search is True else search or None
    splits = (_SPLITS_WITH_SEARCH if search else _SPLITS) if splits is None else check_count("splits", splits)
    seed, test_size = check_count("seed", seed, 0), check_number("test_size", test_size, 0, 1, "()")
    if n_jobs is not None and check_count("n_jobs", n_jobs, -joblib.cpu_count()) == 0:
        raise ValueError("n_jobs must not be 0; pass a number of runs, or -1 for one on each core.")
    training = {
        "epochs": None if epochs is None else check_count("epochs", epochs),
        "network": network,
        "views": views,
        "learning_rate": learning_rate,
        "weight_decay": weight_decay,
        "batch_size": batch_size,
        "device": device,
    }
    protocol, methods = Protocol(training, ranges, selection, splits), read_methods(methods)

    arguments = features, candidates, truth, test_features, test_candidates, test_truth
    data_sets = {}
    for name, given in _each_data_set(dict(zip(ARGUMENTS, arguments, strict=True))).items():
        try:
            data = read_data_set(given, test_size, splits, seed, images=_take_images(methods, network))
            if selection == "oracle" and not data.rows.has_truth:
                raise ValueError("selection='oracle' chooses by true labels; pass truth=, or use 'covering_rate'.")
        except ValueError as error:
            if not name:
                raise
            raise ValueError(f"{name}: {error}") from error
        data_sets[name] = data
    metric = _metric(data_sets)

    plan = [planned for name, data in data_sets.items() for planned in protocol.plan(name, data, methods)]
    runs = _best_runs(plan, _carry_out(plan, data_sets, Store(store), n_jobs, progress))
    shares = {name: data.cut / len(data.rows) for name, data in data_sets.items()}
    return Comparison(runs, metric, selection, shares.get("", shares))


def _each_data_set(arguments: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The arguments of each data set by its name. A lone one has the name ``""``."""
    first = arguments["features"]
    several = isinstance(first, Mapping)
    if not several and not (hasattr(first, "candidates") and not hasattr(first, "shape")):
        return {"": arguments}
    if extra := [name for name, value in arguments.items() if name != "features" and value is not None]:
        raise ValueError(
            f"a data set brings its own {' and '.join(extra)}; leave that out, and pass the methods as methods=."
        )
    if several and not (first and all(name and isinstance(name, str) for name in first)):
        raise ValueError(f"there must be one or more data sets, each with a name in text, got {list(first)}.")
    return {name: arguments_of(data) for name, data in (first if several else {"": first}).items()}


def _take_images(methods: Mapping[str, Any], network: Any) -> bool:
    """Whether no method needs a table. An estimator of the user's judges that for itself."""
    named = [method for method in methods.values() if is_trained_here(method)]
    return not named or (network is not None and "auto" not in named)


def _metric(data_sets: Mapping[str, DataSet]) -> str:
    if all(data.scored_by_truth for data in data_sets.values()):
        return "accuracy"
    if lacking := [name for name, data in data_sets.items() if data.test is not None and data.test.candidates is None]:
        raise ValueError(
            f"one table needs one score, but some data sets have no true labels, and the test rows of {lacking} have"
            " no candidates. Compare them apart."
        )
    return "covering_rate"


def _carry_out(
    plan: Sequence[Planned], data_sets: Mapping[str, DataSet], store: Store, n_jobs: int | None, progress: bool
) -> list[Record]:
    """Return the record of each trial. This process stores each one as it arrives, so workers need no shared disk."""
    missing = {one.key: one for one in plan if one.key not in store.records}
    jobs = (joblib.delayed(_run)(one, data_sets[one.data_name]) for one in missing.values())
    parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    done = len(plan) - len(missing)
    with tqdm(total=len(plan), initial=done, desc="comparing", unit="run", leave=False, disable=not progress) as bar:
        for key, record in parallel(jobs) if missing else ():
            store.add(key, record)
            bar.update()
    return [store.records[one.key] for one in plan]


def _run(planned: Planned, data: DataSet) -> tuple[str, Record]:
    return planned.key, planned.trial.run(planned.label, data, planned.split)


def _best_runs(plan: Sequence[Planned], records: Sequence[Record]) -> pd.DataFrame:
    """One row for each data set, split and method: of a search, the setting that did best on the validation rows."""
    groups: dict[tuple[str, int, str, bool], list[Record]] = defaultdict(list)
    for one, record in zip(plan, records, strict=True):
        groups[one.data_name, one.split, one.label, isinstance(one.trial, Draw)].append(record)
    rows = []
    for (name, split, label, searched), group in groups.items():
        finished = [record for record in group if record.validation is not None or not searched]
        if not finished:
            raise ValueError(f"{label} diverged with every setting on split {split}; search lower learning rates.")
        best = max(finished, key=lambda record: record.validation or 0.0)
        rows.append(vars(replace(best, cpu_seconds=sum(one.cpu_seconds for one in group))) | {"data": name or None})
    return pd.DataFrame(rows).dropna(axis=1, how="all")
