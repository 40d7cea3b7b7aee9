"""Fair comparison: shared splits, selection without truth, resuming, and the tables."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn.base import BaseEstimator

from pllkit import Annotations, CandidateSet, PartialLabelClassifier
from pllkit.evaluation import Comparison, compare
from tests.support import ROOT

STORE = ROOT / "tests" / "formats" / "store-v1.json"
ROWS = np.arange(60)
LABELS = ROWS % 3
FEATURES = np.c_[ROWS, LABELS].astype(float)
MASK = np.eye(3, dtype=bool)[LABELS] | [True, False, False]
FITS = []


class Rule(BaseEstimator):
    """Predicts the truth, which it reads from the features, or one constant class."""

    limit = None

    def __init__(self, constant=None, random_state=None):
        self.constant = constant
        self.random_state = random_state

    def fit(self, features, candidates):
        if len(FITS) == self.limit:
            raise KeyboardInterrupt
        FITS.append((features[:, 0].tolist(), self.random_state, candidates))
        return self

    def predict_proba(self, features):
        return np.eye(3)[features[:, 1].astype(int) if self.constant is None else [self.constant] * len(features)]


@pytest.fixture(autouse=True)
def _forget_fits():
    FITS.clear()


def run(methods=None, features=FEATURES, **options):
    methods = {"right": Rule(), "ones": Rule(1)} if methods is None else methods
    return compare(features, MASK, methods, **{"splits": 2} | options)


def test_methods_share_splits_and_seeds_and_are_scored_on_the_other_rows():
    result = run(truth=LABELS)
    assert FITS[0][:2] == FITS[1][:2]
    assert set(FITS[0][0]) != set(FITS[2][0])
    assert FITS[0][1] != FITS[2][1]
    train = np.array(FITS[0][0], int)
    assert len(set(train)) == 48
    assert FITS[0][2] == CandidateSet(MASK[train])
    assert result.runs["accuracy"].tolist()[:2] == [1, (np.delete(LABELS, train) == 1).mean()]


def test_without_truth_the_table_shows_the_covering_rate():
    result = run({"zeros": Rule(0)})
    assert (result.metric, result.to_frame()["mean"][0]) == ("covering_rate", 1)
    assert "accuracy" not in result.runs


@pytest.mark.parametrize(
    ("selection", "place"), [("covering_rate", "1"), ("approximated_accuracy", "1"), ("oracle", "2")]
)
def test_only_the_oracle_selects_by_true_labels(selection, place):
    result = run({"choice": [Rule(1), Rule(0), Rule()]}, truth=LABELS, selection=selection)  # class 0 always covers
    assert result.runs["chosen"].str[0].tolist() == [place, place]


def test_truth_may_be_names_or_partly_unknown():
    named = compare(
        FEATURES,
        CandidateSet(MASK, ["a", "b", "c"]),
        {"ones": Rule(1)},
        truth=np.array(["a", "b", "c"])[LABELS],
        splits=2,
    )
    assert named.runs["accuracy"].tolist() == run({"ones": Rule(1)}, truth=LABELS).runs["accuracy"].tolist()
    assert run({"ones": Rule(1)}, truth=np.where(LABELS == 1, 1, -1)).runs["accuracy"].tolist() == [1, 1]


def test_truth_is_in_the_codes_of_the_candidates():
    result = compare(FEATURES, [[10 * label] for label in LABELS], {"right": Rule()}, truth=10 * LABELS, splits=1)
    assert result.runs["accuracy"].tolist() == [1]


@pytest.mark.parametrize("names", [["z", "a", "m"], [2, 0, 1]])
def test_classes_in_any_order_are_scored_rightly(names):
    truth = np.arange(90) % 3
    features = np.eye(3)[truth] + np.random.default_rng(0).normal(0, 0.05, (90, 3))
    sets = CandidateSet(np.eye(3, dtype=bool)[truth], names)
    methods = {"default": PartialLabelClassifier()}
    runs = compare(features, sets, truth=np.take(names, truth), methods=methods, splits=1).runs
    assert runs["accuracy"].tolist() == runs["covering_rate"].tolist() == [1]


def test_a_named_method_never_sees_the_truth():
    first, second = (run(["cc"], truth=truth, splits=1, epochs=3).runs for truth in (LABELS, LABELS[::-1]))
    pd.testing.assert_frame_equal(first[["chosen", "covering_rate"]], second[["chosen", "covering_rate"]])
    assert first["recovered"][0] > second["recovered"][0]


def test_an_interrupted_comparison_goes_on_where_it_stopped(tmp_path, monkeypatch):
    store = tmp_path / "runs.json"
    with monkeypatch.context() as patch:
        patch.setattr(Rule, "limit", 3)
        with pytest.raises(KeyboardInterrupt):
            run(store=store)
    resumed = run(store=store)
    assert len(FITS) == 4
    assert str(resumed) == str(run())
    assert {path.name for path in tmp_path.iterdir()} - {"runs.json.lock"} == {"runs.json"}


@pytest.mark.parametrize(
    ("change", "new_fits"),
    [
        ({"splits": 3}, 2),
        ({"methods": {"right": Rule(), "ones": Rule(2)}}, 2),
        ({"features": FEATURES + np.eye(60, 2) * [0.5, 0]}, 4),
        ({"truth": LABELS}, 4),
        ({"seed": 1}, 4),
        ({"test_size": 0.5}, 4),
        ({"selection": "approximated_accuracy"}, 4),
    ],
)
def test_a_stored_run_is_reused_only_for_the_same_data_and_settings(tmp_path, change, new_fits):
    run(store=tmp_path / "runs.json")
    run(store=tmp_path / "runs.json", **change)
    assert len(FITS) == 4 + new_fits


def test_a_store_of_version_1_opens_and_keeps_its_runs(tmp_path):
    path = Path(shutil.copy(STORE, tmp_path))
    run(truth=LABELS, store=path)
    assert json.loads(STORE.read_text())["runs"].keys() < json.loads(path.read_text())["runs"].keys()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "damaged or is not a store"),
        (lambda text: "id,label\n1,cat\n", "damaged or is not a store"),
        (lambda text: '{"format": "notes"}', "holds a notes"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "from a later pllkit"),
        (lambda text: text.replace('"split": 0', '"split": "x"'), "split is 'x'"),
    ],
)
def test_a_file_that_is_no_sound_store_is_refused_and_left_alone(tmp_path, edit, message):
    store, text = tmp_path / "runs.json", edit(STORE.read_text())
    store.write_text(text)
    with pytest.raises(ValueError, match=message):
        run(store=store)
    assert store.read_text() == text


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"methods": {"fine": Rule(), "typo": "prodn"}}, ValueError, "got 'prodn'"),
        ({"methods": ["cc", "cc"]}, ValueError, "twice"),
        ({"methods": []}, ValueError, "one or more"),
        ({"methods": [Rule()]}, TypeError, "in a dict"),
        ({"methods": {"odd": 3}}, TypeError, "predict_proba"),
        ({"features": None}, ValueError, "needs features"),
        ({"selection": "oracle"}, ValueError, "pass truth="),
        ({"selection": "best"}, ValueError, "selection must be one of"),
        ({"truth": LABELS[:5]}, ValueError, "each of the 60 rows"),
        ({"truth": LABELS + 1}, ValueError, r"unknown classes \[3\]"),
        ({"truth": np.full(60, -1)}, ValueError, "known for 0 of 60"),
        ({"test_size": 0.001}, ValueError, "leaves 0 to test"),
        ({"store": "no/such/folder/runs.json"}, FileNotFoundError, "does not exist"),
    ],
)
def test_a_mistake_is_named_before_anything_is_trained(options, error, message):
    with pytest.raises(error, match=message):
        run(**options)
    assert not FITS


def table(**scores):
    rows = [(name, split, score) for name, values in scores.items() for split, score in enumerate(values)]
    return Comparison(pd.DataFrame(rows, columns=["method", "split", "accuracy"]), "accuracy", "covering_rate", 0.2)


def test_the_paired_test_is_students_widened_for_the_overlap_of_splits():
    base, other = [0.80, 0.84, 0.78, 0.81], [0.83, 0.85, 0.82, 0.83]
    frame = table(z=base, other=other, same=base).to_frame()
    widened = scipy.stats.ttest_rel(other, base).statistic / np.sqrt(1 + 4 * 0.2 / 0.8)
    assert frame["method"].tolist() == ["z", "other", "same"]
    assert frame.iloc[1, 1:].tolist() == pytest.approx(
        [0.8325, np.std(other, ddof=1), 0.025, 2 * scipy.stats.t.sf(widened, 3)]
    )
    assert frame["p_value"][2] == 1


def test_one_split_has_no_deviation_and_no_test():
    assert [cell.strip() for cell in str(table(a=[0.5], b=[0.75])).splitlines()[-1].split("|")[1:-1]] == [
        "b",
        "75.00",
        "+25.00",
        "",
    ]


def test_a_users_names_stay_text_in_every_format():
    result = table(**{"=SUM(A1)": [0.5], "a|b\n<i>_c_": [0.5], r"[50%] \input & dirk_ref": [0.5]})
    names = [row[0] for row in csv.reader(io.StringIO(result.to_csv()))]
    assert names == ["method", "'=SUM(A1)", "a|b\n<i>_c_", r"[50%] \input & dirk_ref"]
    assert r"| a\|b \<i\>\_c\_ " in result.to_markdown()
    assert r"| \[50%\] \\input \& dirk_ref " in result.to_markdown()
    assert r"{[}50\%{]} \textbackslash{}input \& dirk\_ref & 50.00" in result.to_latex()


def test_save_goes_by_the_suffix(tmp_path):
    result = table(a=[0.5, 0.6])
    for name, text in {"t.md": result.to_markdown(), "t.tex": result.to_latex(), "t.CSV": result.to_csv()}.items():
        result.save(tmp_path / name)
        assert (tmp_path / name).read_text(encoding="utf-8") == text
    with pytest.raises(ValueError, match=r"must end in one of \.md"):
        result.save(tmp_path / "t.doc")


def test_a_test_table_is_matched_by_the_names_of_its_columns():
    table = pd.DataFrame(FEATURES, columns=["row", "label"])
    result = run({"right": Rule()}, table, test_features=table[["label", "row"]], test_truth=LABELS)
    assert result.to_frame()["mean"].tolist() == [1]
    with pytest.raises(ValueError, match=r"lacks the columns \['label'\]"):
        run({"right": Rule()}, table, test_features=table.rename(columns={"label": "x"}), test_truth=LABELS)


def test_a_device_is_needed_only_where_a_run_is_made(monkeypatch):
    monkeypatch.setattr("pllkit.evaluation._trials._fit", lambda *given: Rule())  # as a worker with a GPU would
    assert run(["cc"], device="cuda:99", network=lambda classes: None, truth=LABELS).to_frame()["mean"].tolist() == [1]


def test_an_estimator_that_asks_for_the_annotations_gets_those_of_its_rows():
    seen = []

    class Asking(Rule):
        def fit(self, features, candidates, annotations):
            seen.append(annotations.counts().toarray().max(1) - features[:, 0])
            self.classes_ = np.arange(2)
            return self

        def predict_proba(self, features):
            return np.full((len(features), 2), 0.5)

    votes = Annotations.from_counts(np.eye(2, dtype=int)[ROWS % 2] * (ROWS[:, None] + 1))
    compare(ROWS[:, None], votes, {"asking": Asking()}, truth=ROWS % 2, splits=2)
    assert set(np.concatenate(seen)) == {1}
