"""The data and the plain alternatives that the benchmarks of weak labels and of the review share."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from pllkit import Annotations
from pllkit.encoders import TextEncoder

TEXT_SETS = {"ag_news": "AG News", "banking77": "Banking77"}
ALSO_RANKED = "emotion_flan", "cebab_flan", "cebab_6llms", "banking_5llms", "stance_5llms"
ALSO_FIRST = "ag_news_minilm", "banking_minilm"
OTHER_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"


@dataclass(frozen=True)
class Case:
    """One data set. Classes are numbers from 0, and true labels are for scoring alone.

    Attributes:
        labels: Class ids with one column a rank or an annotator, and -1 for no vote.
        kind: What pllkit is told of the columns: ``"ranks"``, ``"scores"`` or ``"votes"``; or nothing, with ``"sets"``
            for candidates and ``"counts"`` for votes.
        truth: -1 where it is not known.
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
    source: str = "model"
    scores: np.ndarray | None = None
    width: int | None = None

    @property
    def num_classes(self):
        return self.width or int(max(self.labels.max(), self.truth.max())) + 1

    @property
    def has_votes(self):
        return self.kind in ("votes", "counts")

    @property
    def family(self):
        return self.source if self.source != "model" else "several models" if self.has_votes else "one model"

    def take(self, rows):
        features, scores = (None if table is None else table[rows] for table in (self.features, self.scores))
        return replace(self, labels=self.labels[rows], truth=self.truth[rows], features=features, scores=scores)

    def by_votes(self, seed):
        """The classes that have a vote, most votes first, and then -1. Chance breaks a tie."""
        counts = self.counts()
        order = np.argsort(-counts - np.random.default_rng(seed).random(counts.shape), 1)
        return np.where(np.take_along_axis(counts, order, 1) > 0, order, -1)

    def plain(self, seed):
        """The first guess or the majority vote, or -1."""
        return self.by_votes(seed)[:, 0] if self.has_votes else self.labels[:, 0].astype(int)

    def counts(self):
        return np.stack([(self.labels == label).sum(1) for label in range(self.num_classes)], 1)

    def annotations(self):
        classes = range(self.num_classes)
        if self.kind == "scores":
            return Annotations.from_scores(self.scores.astype(float))
        if self.kind == "votes":
            return Annotations.from_matrix(self.labels, classes=classes)
        if self.kind == "counts":
            return Annotations.from_counts(self.counts())
        ranked = Annotations.from_ranked([row[row >= 0].tolist() for row in self.labels], classes=classes)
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


def suite_cases(data, folders=("suite",)):
    """Every set in ``folders``. Some come a second time, as one ranked list or as their first guess alone."""
    for path in sorted(path for folder in folders for path in (data / folder).glob("*.npz")):
        arrays = dict(np.load(path))
        truth, source, width = arrays["truth"].astype(int), str(arrays["source"]), len(arrays["classes"])
        features = arrays["x"].astype(np.float32) if "x" in arrays else None
        case = Case(path.stem, "ranks", arrays.get("ranked"), truth, features, source=source, width=width)
        if "scores" in arrays:
            case = replace(case, kind="scores", labels=np.argsort(-arrays["scores"], 1), scores=arrays["scores"])
        elif "item" in arrays:
            votes = np.full((len(truth), arrays["annotator"].max() + 1), -1, np.int16)
            votes[arrays["item"], arrays["annotator"]] = arrays["label"]
            case = replace(case, kind="votes", labels=votes)
        yield case
        if path.stem in ALSO_RANKED:
            ranked = case.by_votes(0)[:, :5] if case.has_votes else case.labels[:, :3]
            yield replace(case, name=f"{path.stem}, ranked", kind="ranks", labels=ranked)
        if path.stem in ALSO_FIRST:
            yield replace(case, name=f"{path.stem}, first guess", labels=case.labels[:, :1])


def relabelled(case, wrong_share, seed, most_rows=1500):
    """Some of the case's rows with their true label alone, of which a share is replaced by another class at random."""
    rng = np.random.default_rng([seed, 4])
    case = case.take(rng.permutation(np.flatnonzero(case.truth >= 0))[:most_rows])
    others = (case.truth + rng.integers(1, case.num_classes, len(case.truth))) % case.num_classes
    labels = np.where(rng.random(len(others)) < wrong_share, others, case.truth)
    return replace(case, kind="sets", labels=labels[:, None], source="people")


def unseen_cases(data):
    """Cases that had no part in the design."""
    for name in TEXT_SETS:
        yield replace(model_labelled(data, name), name=f"{TEXT_SETS[name]}, unranked", kind="sets")
    by_other_encoder = {}
    for name, examples in (("ag_news", 10), ("banking77", 3)):
        by_other_encoder[name], by_tfidf = relabelled_test_texts(data, name, examples)
        yield from (by_other_encoder[name], by_tfidf)
    yield uneven_classes()
    business = one_in_ten(by_other_encoder["ag_news"], read_texts(data, "ag_news")[2].index("business"))
    yield replace(business, name="9 to 1, from MiniLM-L12")
    votes = made_up_crowd(business.truth)
    yield replace(business, name="9 to 1, from a made-up crowd", kind="votes", labels=votes, source="people")
    with np.load(data / "crowd" / "cifar10n_votes.npz") as arrays:
        yield Case("CIFAR-10N", "counts", arrays["votes"], arrays["y"], source="people")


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
