"""The data and the plain alternatives that the benchmarks of weak labels and of the review share."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pllkit import Annotations
from pllkit.encoders import TextEncoder

TEXT_SETS = {"ag_news": "AG News", "banking77": "Banking77"}
OTHER_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"


@dataclass(frozen=True)
class Case:
    """One data set. Classes are numbers from 0, and true labels are for scoring alone.

    Attributes:
        labels: Class ids with one column a rank or an annotator, and -1 for no vote.
        kind: What pllkit is told of the columns: ``"ranks"``, ``"votes"`` or ``"rules"``; or nothing, with ``"sets"``
            for candidates and ``"counts"`` for votes.
        rare: A class whose recall is worth a row of its own.
    """

    name: str
    kind: str
    labels: np.ndarray
    truth: np.ndarray
    features: np.ndarray | None = None
    fresh_features: np.ndarray | None = None
    fresh_truth: np.ndarray | None = None
    rare: int | None = None

    @property
    def num_classes(self):
        return int(max(self.labels.max(), self.truth.max())) + 1

    @property
    def has_votes(self):
        return self.kind in ("votes", "rules", "counts")

    def take(self, rows):
        features = None if self.features is None else self.features[rows]
        return replace(self, labels=self.labels[rows], truth=self.truth[rows], features=features)

    def counts(self):
        return (self.labels[:, :, None] == np.arange(self.num_classes)).sum(1)

    def annotations(self):
        classes = range(self.num_classes)
        if self.kind in ("votes", "rules"):
            return Annotations.from_matrix(self.labels, classes=classes)
        if self.kind == "counts":
            return Annotations.from_counts(self.counts())
        ranked = Annotations.from_ranked(self.labels.tolist(), classes=classes)
        return ranked if self.kind == "ranks" else ranked.candidates


def regression(features, labels, weights=None):
    """scikit-learn's default logistic regression, on the rows whose label is not -1."""
    known = labels >= 0
    return LogisticRegression(max_iter=1000).fit(
        features[known], labels[known], None if weights is None else weights[known]
    )


def percent(shares):
    """The mean in percent, with the range if the values differ as printed."""
    mean, low, high = (f"{100 * summary(shares):.1f}" for summary in (np.mean, np.min, np.max))
    return mean if low == high else f"{mean} ({low} to {high})"


def embed(texts, encoder=None):
    return TextEncoder(encoder).encode(list(texts), progress=True)


def read_texts(data, name):
    """Return the training table, the test table, and the names of the classes. ``truth`` holds class ids."""
    tables = [pd.read_csv(data / "weak" / f"{name}.{part}.csv") for part in ("train", "test")]
    names = sorted(set(tables[0].truth))
    return *(table.assign(truth=table.truth.map(names.index)) for table in tables), names


def model_labelled(data, name):
    train, test, names = read_texts(data, name)
    ranks = np.array([[names.index(label) for label in cell.split(";")] for cell in train.candidates])
    fresh = embed(test.text), test.truth.to_numpy()
    return Case(TEXT_SETS[name], "ranks", ranks, train.truth.to_numpy(), embed(train.text), *fresh)


def trec(data):
    def read(part):
        rows = json.loads((data / "weak" / f"trec.{part}.json").read_text(encoding="utf-8")).values()
        votes, truth = (np.array([row[key] for row in rows]) for key in ("weak_labels", "label"))
        return votes, truth, embed(row["data"]["text"] for row in rows)

    _, fresh_truth, fresh_features = read("test")
    return Case("TREC, 68 rules", "rules", *read("train"), fresh_features, fresh_truth)


def crowd_without_features(data, name):
    votes = pd.read_csv(data / "weak" / f"{name}.votes.csv").pivot(index="question", columns="worker", values="answer")
    truth = pd.read_csv(data / "weak" / f"{name}.truth.csv", index_col="question").truth[votes.index]
    return Case(name.title(), "votes", votes.fillna(-1).to_numpy(int), truth.to_numpy())


def crowd_with_features(data, name):
    with np.load(data / "crowd" / f"{name}.npz") as arrays:
        scaler = StandardScaler().fit(arrays["x"])
        fresh = (scaler.transform(arrays["x_test"]), arrays["y_test"]) if "x_test" in arrays else ()
        return Case(name.title(), "votes", arrays["votes"], arrays["y"], scaler.transform(arrays["x"]), *fresh)


def design_cases(data):
    """The sets whose true training labels guided the design of the default model."""
    for name in TEXT_SETS:
        case = model_labelled(data, name)
        yield replace(case, name=f"{case.name}, ranked")
        yield replace(case, name=f"{case.name}, unranked", kind="sets")
    yield trec(data)
    yield from (crowd_without_features(data, name) for name in ("dog", "duck"))
    yield from (crowd_with_features(data, name) for name in ("music", "leaves"))


def unseen_cases(data):
    """Cases that had no part in the design."""
    by_other_encoder = {}
    for name, examples in (("ag_news", 10), ("banking77", 3)):
        by_other_encoder[name], by_tfidf = relabelled_test_texts(data, name, examples)
        yield from (by_other_encoder[name], by_tfidf)
    yield uneven_classes()
    business = one_in_ten(by_other_encoder["ag_news"], read_texts(data, "ag_news")[2].index("business"))
    yield replace(business, name="9 to 1, from MiniLM-L12")
    yield replace(business, name="9 to 1, from a made-up crowd", kind="votes", labels=made_up_crowd(business.truth))
    with np.load(data / "crowd" / "cifar10n_votes.npz") as arrays:
        yield Case("CIFAR-10N", "counts", arrays["votes"], arrays["y"])


def relabelled_test_texts(data, name, examples):
    """Rank the classes by another encoder, and by a tf-idf classifier that saw a few ``examples`` of each class."""
    train, test, names = read_texts(data, name)
    top = len(train.candidates[0].split(";"))
    phrases = (label.replace("_", " ") for label in names)
    ranks = np.argsort(-embed(test.text, OTHER_ENCODER) @ embed(phrases, OTHER_ENCODER).T, axis=1)[:, :top]
    case = Case(f"{TEXT_SETS[name]}, from MiniLM-L12", "ranks", ranks, test.truth.to_numpy(), embed(test.text))
    few = train.groupby("truth").head(examples)
    labeller = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(few.text, few.truth)
    ranks = best_classes(labeller, test.text, top)
    return case, replace(case, name=f"{TEXT_SETS[name]}, from tf-idf", labels=ranks)


def best_classes(labeller, inputs, top):
    return labeller.classes_[np.argsort(-labeller.decision_function(inputs), axis=1)[:, :top]]


def uneven_classes(num_classes=150, rows=4000, examples=3):
    """Class sizes that fall as 1 / (k + 5), ranked by a linear model that saw a few other rows of each class."""
    weights = 1 / (np.arange(num_classes) + 5)
    features, truth = make_classification(
        rows + examples * num_classes,
        n_features=48,
        n_informative=24,
        n_classes=num_classes,
        n_clusters_per_class=1,
        weights=weights / weights.sum(),
        flip_y=0,
        class_sep=3.0,
        random_state=0,
    )
    few = pd.Series(truth).groupby(truth).cumcount().to_numpy() < examples
    ranks = best_classes(LinearDiscriminantAnalysis().fit(features[few], truth[few]), features[~few], 3)
    return Case(f"{num_classes} uneven classes", "ranks", ranks, truth[~few], features[~few])


def one_in_ten(case, rare):
    """Ask only whether a row has the class ``rare``, and drop rows of that class until one in ten does."""
    is_rare = case.truth == rare
    keep = ~is_rare | (is_rare.cumsum() <= (~is_rare).sum() // 9)
    guesses = case.labels[:, :1] == rare
    return replace(case, labels=guesses.astype(int), truth=is_rare.astype(int), rare=1).take(keep)


def made_up_crowd(truth, workers=15, votes=3):
    """Votes on two classes. Each worker has a skill for each class, and each row is hard or easy for all of them."""
    rng = np.random.default_rng(0)
    log_odds = rng.normal(1.5, 1.0, (2, workers))[truth] + rng.normal(size=(len(truth), 1))
    right = rng.logistic(size=log_odds.shape) < log_odds
    asked = rng.random(right.shape).argsort(1) < votes
    return np.where(asked, np.where(right, truth[:, None], 1 - truth[:, None]), -1)
