"""The field's protocol: the search, fixed test sets, several data sets, a user's own method, and many processes."""

from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import torch

from pllkit import Annotations, CandidateSet, PartialLabelClassifier, functional, methods
from pllkit.estimator._options import Options
from pllkit.evaluation import Search, compare
from pllkit.evaluation._search import draw
from pllkit.evaluation._store import Store
from tests.evaluation.test_compare import FEATURES, FITS, LABELS, MASK, Rule

QUICK = {"epochs": 3, "splits": 1, "truth": LABELS}


@pytest.fixture(autouse=True)
def _forget_fits():
    FITS.clear()


class Mine(methods.Method):
    def loss(self, batch, progress):
        return functional.cc_loss(self.network(batch.view("weak")), batch.mask).mean()


def scores(result):
    return result.runs.drop(columns="cpu_seconds")


def test_the_default_search_draws_from_plenchs_ranges():
    drawn = [draw(Search(), Options("cc"), 1000, 0, number) for number in range(400)]
    for name, low, high in [("learning_rate", -4.5, -2.5), ("weight_decay", -6, -3)]:
        exponents = np.log10([getattr(options, name) for options in drawn])
        assert low <= exponents.min() < exponents.max() <= high
        assert scipy.stats.kstest(exponents, "uniform", (low, high - low)).pvalue > 0.01
    assert {(options.batch_size, options.epochs) for options in drawn} == {(32, 313), (64, 625), (128, 1250)}
    assert [options.model for options in drawn[:4]] == ["linear", "mlp", "linear", "mlp"]
    assert draw(Search(), Options("cc", learning_rate=0.5, weight_decay=0), 1000, 0, 0).weight_decay == 0


def test_a_search_tries_20_settings_on_3_splits_and_keeps_the_best_on_validation(tmp_path):
    result = compare(FEATURES, MASK, ["cc"], truth=LABELS, search=True, epochs=1, store=tmp_path / "runs.json")
    trials = pd.DataFrame(map(vars, Store(tmp_path / "runs.json").records.values()))
    assert trials.groupby("split")["chosen"].nunique().tolist() == [20, 20, 20]
    best = trials.loc[trials.groupby("split")["validation"].idxmax()]
    assert result.runs[["chosen", "accuracy"]].values.tolist() == best[["chosen", "accuracy"]].values.tolist()
    assert result.runs["cpu_seconds"].sum() == pytest.approx(trials["cpu_seconds"].sum())


def test_a_search_picks_without_true_labels_and_trains_on_neither_test_nor_validation_rows():
    seen = set()

    def views(inputs, strength):
        seen.update(inputs.flatten(1)[:, 0].tolist())
        return inputs

    def network(num_classes):
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(2, num_classes))

    options = {"search": 3, "network": network, "views": views, "epochs": 3, "splits": 1}
    first, second = (compare(FEATURES[:, None], MASK, ["cc"], truth=t, **options).runs for t in (LABELS, LABELS[::-1]))
    columns = ["chosen", "covering_rate", "validation"]
    pd.testing.assert_frame_equal(first[columns], second[columns])
    assert len(seen) == 60 - 12 - 5


def test_a_longer_search_adds_only_its_own_settings(tmp_path):
    run = partial(compare, FEATURES, MASK, ["cc"], store=tmp_path / "runs.json", **QUICK)
    run(search=2)
    before = Store(tmp_path / "runs.json").records
    run(search=3)
    after = Store(tmp_path / "runs.json").records
    assert (len(before), len(after)) == (2, 3)
    assert before.items() <= after.items()


def test_a_setting_that_diverges_is_passed_over():
    class Fragile(Mine):
        def loss(self, batch, progress):
            return super().loss(batch, progress) * (torch.nan if len(batch.index) < 20 else 1)

    result = compare(FEATURES, MASK, [Fragile], search=Search(6, batch_size=(8, 64)), **QUICK)
    assert result.runs["chosen"][0].endswith("batches of 64")
    with pytest.raises(ValueError, match="Fragile diverged with every setting"):
        compare(FEATURES, MASK, [Fragile], search=Search(2, batch_size=[8]), **QUICK)


@pytest.mark.parametrize("search", [False, 2])
def test_a_class_of_ones_own_is_trained_like_a_named_method(search, device):
    runs = compare(FEATURES, MASK, ["cc", Mine], search=search, device=device, **QUICK).runs
    assert runs["method"].tolist() == ["cc", "Mine"]
    assert runs["calibration_error"][0] == pytest.approx(runs["calibration_error"][1], abs=1e-4)


def test_a_fixed_test_set_scores_models_that_train_on_every_row():
    test = {"test_features": FEATURES[:4], "test_truth": [0, 1, 2, 1]}
    result = compare(FEATURES, MASK, {"right": Rule(), "ones": Rule(1)}, splits=2, **test)
    assert result.runs["accuracy"].tolist() == [0.75, 0.5, 0.75, 0.5]
    assert [sorted(fit[0]) for fit in FITS] == [list(range(60))] * 4
    assert FITS[0][1] != FITS[2][1]
    assert (result.metric, result.test_size) == ("accuracy", 0)


def test_a_fixed_test_set_without_truth_goes_by_the_names_of_its_candidates():
    test = {"test_features": FEATURES[:2], "test_candidates": [["b"], ["c"]]}
    result = compare(FEATURES, CandidateSet(MASK, ["a", "b", "c"]), {"ones": Rule(1)}, splits=1, **test)
    assert (result.metric, result.runs["covering_rate"][0]) == ("covering_rate", 0.5)


def test_several_data_sets_make_one_table():
    whole = {"features": FEATURES, "candidates": MASK, "truth": LABELS}
    fixed = whole | {"test_features": FEATURES[:4], "test_truth": LABELS[:4]}
    contenders = {"right": Rule(), "ones": Rule(1)}
    result = compare({"=whole": whole, "a|b": fixed}, methods=contenders, splits=2)
    alone = compare(FEATURES, MASK, contenders, truth=LABELS, splits=2).to_frame()
    pd.testing.assert_frame_equal(result.to_frame()[:2], alone.assign(data="=whole"))
    lines = [[cell.strip() for cell in line.split(" | ")] for line in str(result).splitlines()]
    assert lines[0][1:] == ["=whole, accuracy (%)", r"a\|b, accuracy (%) |"]
    assert lines[3][2].startswith("25.00 ± 0.00")
    assert result.to_latex().startswith(r"\begin{tabular}{lrr}")
    assert ",'=whole," in result.to_csv()


def test_the_default_model_gets_annotations_whole_and_other_estimators_their_sets(monkeypatch):
    votes, given, fit = Annotations.from_matrix(np.c_[LABELS, np.zeros(60, int)]), [], PartialLabelClassifier.fit
    monkeypatch.setattr(PartialLabelClassifier, "fit", lambda self, x, y: given.append(y) or fit(self, x, y))
    result = compare(FEATURES, votes, {"right": Rule(), "auto": "auto"}, **QUICK)
    rows = np.array(FITS[0][0], int)
    assert FITS[0][2] == CandidateSet(MASK[rows])
    assert given == [votes.take(rows)]
    assert result.runs["method"].tolist() == ["right", "auto"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"search": 0}, ValueError, "search must be at least 1"),
        ({"search": "random"}, TypeError, "search must be an integer"),
        ({"n_jobs": 0}, ValueError, "n_jobs must not be 0"),
        ({"methods": {"fine": Rule(), "class": Rule}}, TypeError, "estimators with predict_proba"),
        ({"methods": {"fine": Rule(), "cc": "cc"}, "batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ({"methods": ["cc"], "features": FEATURES[:, None]}, ValueError, "pass a network="),
        ({"test_features": FEATURES}, ValueError, "pass test_truth or test_candidates"),
        ({"test_features": FEATURES[:, :1], "test_truth": LABELS}, ValueError, r"rows of shape \[1\]"),
        ({"test_truth": LABELS}, ValueError, "test_features, which is None"),
        ({"features": {"a": {"features": FEATURES}}}, ValueError, "brings its own candidates"),
        ({"features": {"a": {"features": FEATURES}}, "candidates": None}, ValueError, "a: candidates is None"),
        ({"features": {"a": {"x": FEATURES}}, "candidates": None}, ValueError, r"has the keys \['x'\]"),
        ({"features": {"a": FEATURES}, "candidates": None}, TypeError, "result of pllkit.io.read"),
    ],
)
def test_a_mistake_is_named_before_anything_is_trained(options, error, message):
    with pytest.raises(error, match=message):
        compare(**{"features": FEATURES, "candidates": MASK, "methods": {"right": Rule()}} | options)
    assert not FITS


@pytest.mark.parametrize("ranges", [{"learning_rate": (-4.5, -2.5)}, {"weight_decay": 0.1}, {"batch_size": 32}])
def test_a_bad_range_is_named(ranges):
    with pytest.raises(ValueError, match=f"{next(iter(ranges))} must"):
        Search(**ranges)


def search_two_methods(**options):
    wide = np.tile(FEATURES, 4)  # joblib sends anything under a kilobyte with every run
    return compare(wide, MASK, ["cc", "proden"], search=3, **QUICK | options)


def test_threads_give_the_results_of_one_job():
    with joblib.parallel_config(backend="threading"):
        threaded = search_two_methods(n_jobs=3)
    pd.testing.assert_frame_equal(scores(threaded), scores(search_two_methods()))


def test_a_dask_cluster_makes_the_runs_and_gives_the_results_of_one_job(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    scattered, scatter = [], distributed.Client.scatter

    def note_and_scatter(client, value, **options):
        scattered.append(type(value).__name__)
        return scatter(client, value, **options)

    monkeypatch.setattr(distributed.Client, "scatter", note_and_scatter)
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    workers = {"n_workers": 1, "threads_per_worker": 2, "local_directory": tmp_path}
    with distributed.LocalCluster(**loopback, **workers) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            spread = search_two_methods(n_jobs=-1, store=tmp_path / "runs.json")
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(counts.values()) >= 6
    assert scattered == ["DataSet"]
    assert len(Store(tmp_path / "runs.json").records) == 6
    pd.testing.assert_frame_equal(scores(spread), scores(search_two_methods()))
