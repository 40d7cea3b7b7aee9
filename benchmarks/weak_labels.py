"""Prints, as Markdown, how well the default model and its alternatives settle labels from models, rules and crowds.

DATA holds the folders weak/ and crowd/. The texts need pllkit[encoders]. crowd-kit, cleanlab and snorkel are not
dependencies of pllkit, and the column of one that is absent stays empty.
"""

import argparse
import importlib.util
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from threadpoolctl import threadpool_limits
from timing import print_header, print_row
from weak_sets import design_cases, percent, regression, unseen_cases

from pllkit import PartialLabelClassifier

NOT_APPLICABLE = "n/a"


def first_or_majority(case, seed):
    """The first candidate, or the class with the most votes. Chance breaks a tie."""
    if not case.has_votes:
        return case.labels[:, 0]
    counts = case.counts()
    return (counts + np.random.default_rng(seed).random(counts.shape)).argmax(1)


def dawid_skene(case, seed):
    from crowdkit.aggregation import DawidSkene

    rows, workers = np.nonzero(case.labels >= 0)
    votes = pd.DataFrame({"task": rows, "worker": workers, "label": case.labels[rows, workers]})
    return DawidSkene().fit_predict(votes).sort_index().to_numpy(int)


def crowdlab(case, seed):
    """As its tutorial has it: with held-out probabilities from a classifier of the majority vote."""
    from cleanlab.multiannotator import get_label_quality_multiannotator

    model, folds = LogisticRegression(max_iter=1000), KFold(5, shuffle=True, random_state=seed)
    probs = cross_val_predict(model, case.features, first_or_majority(case, seed), cv=folds, method="predict_proba")
    votes = pd.DataFrame(case.labels).where(case.labels >= 0).dropna(axis=1, how="all")
    found = get_label_quality_multiannotator(
        votes, probs, return_detailed_quality=False, return_annotator_stats=False, verbose=False
    )
    return found["label_quality"]["consensus_label"].to_numpy(int)


def snorkel(case, seed):
    from snorkel.labeling.model import LabelModel

    model, votes = LabelModel(case.num_classes, verbose=False), case.labels.astype(int)
    model.fit(votes, seed=seed, progress_bar=False)
    return model.predict(votes, tie_break_policy="random")


# Each with its module, and the name to install it by.
PEERS = {
    "Dawid-Skene": (dawid_skene, "crowdkit", "crowd-kit"),
    "CROWDLAB": (crowdlab, "cleanlab", "cleanlab"),
    "Snorkel": (snorkel, "snorkel", "snorkel"),
}


def applies(peer, case):
    if peer is dawid_skene:  # it ignores abstentions, so a rule that only ever names one class tells it nothing
        return case.kind == "votes"
    return case.kind in ("votes", "rules") and not (peer is crowdlab and case.features is None)


def run_peer(peer, case, seed, relabel=False):
    """Return the labels of the rows given and of the fresh ones.

    A logistic regression on the peer's labels fills in where there is no vote, or everywhere with ``relabel``.
    """
    voted = (case.labels >= 0).any(1)
    labels = np.full(len(voted), -1)
    labels[voted] = peer(case.take(voted), seed)
    if case.features is None:
        return labels, None
    model = regression(case.features, labels)
    fresh = None if case.fresh_features is None else model.predict(case.fresh_features)
    return np.where(relabel | (labels < 0), model.predict(case.features), labels), fresh


def alternatives(case, seeds):
    """Yield each column's runs, or the text that stands in their place."""
    seeds = seeds if case.has_votes else seeds[:1]  # without votes, nothing is left to chance
    yield [(run_peer(first_or_majority, case, seed)[0], None) for seed in seeds]
    if case.features is None:
        yield NOT_APPLICABLE
    else:
        yield [run_peer(first_or_majority, case, seed, relabel=True) for seed in seeds]
    for peer, module, _ in PEERS.values():
        if not applies(peer, case):
            yield NOT_APPLICABLE
        elif importlib.util.find_spec(module) is None:
            yield ""
        else:
            yield [run_peer(peer, case, seed) for seed in seeds]


def cell(runs, case, rows=slice(None)):
    """The mean accuracy on the rows given, and after a slash on the fresh ones."""
    if isinstance(runs, str):
        return runs
    given, fresh = zip(*runs, strict=True)
    text = f"{100 * (np.array(given) == case.truth)[:, rows].mean():.1f}"
    return text if fresh[0] is None else f"{text} / {100 * (np.array(fresh) == case.fresh_truth).mean():.1f}"


def print_case(case, seeds):
    models = [PartialLabelClassifier(random_state=seed).fit(case.features, case.annotations()) for seed in seeds]
    right = np.array([model.label_probs_.argmax(1) == case.truth for model in models])
    accuracy = percent(right.mean(1))
    if case.fresh_features is not None:
        accuracy += " / " + percent([np.mean(m.predict(case.fresh_features) == case.fresh_truth) for m in models])
    probability = np.mean([model.label_probs_.max(1) for model in models])
    warnings = sum(bool(model.warnings_) for model in models)
    warned = {0: "no", len(seeds): "yes"}.get(warnings, f"{warnings} of {len(seeds)}")
    columns = list(alternatives(case, seeds))
    print_row(case.name, accuracy, f"{100 * probability:.1f}", warned, *(cell(runs, case) for runs in columns))
    if case.rare is not None:
        rare = case.truth == case.rare
        recalls = (cell(runs, case, rare) for runs in columns)
        print_row("its rare class's recall", percent(right[:, rare].mean(1)), "", "", *recalls)


def print_table(cases, seeds):
    plain = "first candidate or majority", "logistic regression on it"
    print_header("set", "pllkit", "its mean probability", "warned", *plain, *PEERS)
    for case in cases:
        print_case(case, seeds)


def main(argv=None):
    tables = {"design": design_cases, "unseen": unseen_cases}
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA", help="the folder of data sets")
    flags.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    flags.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    args = flags.parse_args(argv)
    if not (args.data / "weak").is_dir():
        flags.error(f"{args.data} has no folder weak/.")
    for name, (_, module, package) in PEERS.items():
        if importlib.util.find_spec(module) is None:
            print(f"The column {name} stays empty. To fill it, run: pip install {package}", file=sys.stderr)

    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in args.tables:
            print_table(tables[name](args.data), args.seeds)
            print()
    print(f"{time.process_time():.0f} seconds of processor time")


if __name__ == "__main__":
    main()
