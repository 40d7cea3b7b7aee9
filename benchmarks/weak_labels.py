"""Prints, as Markdown, how well the default model and its alternatives settle labels from models, rules and crowds.

DATA holds the folders suite/, more/, weak/ and crowd/. The texts of the other cases need pllkit[encoders]. crowd-kit
and snorkel are not dependencies of pllkit, and the column of one that is absent stays empty.
"""

import argparse
import importlib.util
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from timing import print_header, print_row
from weak_sets import regression, relabelled, suite_cases, unseen_cases

from pllkit.evaluation import resolve

ANSWERS = 30
WITH_ANSWERS = f"{ANSWERS} answers"
FOLDERS = "suite", "more"


def dawid_skene(case, seed):
    from crowdkit.aggregation import DawidSkene

    rows, workers = np.nonzero(case.labels >= 0)
    votes = pd.DataFrame({"task": rows, "worker": workers, "label": case.labels[rows, workers]})
    return DawidSkene().fit_predict(votes).reindex(range(len(case.truth)), fill_value=-1).to_numpy(int)


def snorkel(case, seed):
    from snorkel.labeling.model import LabelModel

    model, votes = LabelModel(case.num_classes, verbose=False), case.labels.astype(int)
    model.fit(votes, seed=seed, progress_bar=False)
    return model.predict(votes, tie_break_policy="random")


# Each with its module, and the name to install it by.
PEERS = {"Dawid-Skene": (dawid_skene, "crowdkit", "crowd-kit"), "Snorkel": (snorkel, "snorkel", "snorkel")}
PEERS_FEWEST_VOTERS = 3  # Snorkel refuses fewer


def pllkit_scores(case, seed, shares=False):
    """In percent. The change is from the plain labels, on the rows that have one."""
    known, plain = case.truth >= 0, case.plain(seed)
    told = {"class_shares": np.bincount(case.truth[known], minlength=case.num_classes) + 1} if shares else {}
    probs = resolve(case.features, case.annotations(), seed=seed, source=case.source, **told).label_probs
    right, claimed = probs.argmax(1) == case.truth, probs[known].max(1).mean()
    scores = {
        "pllkit": right[known].mean(),
        "change": (1.0 * right - (plain == case.truth))[known & (plain >= 0)].mean(),
        "its mean probability": claimed,
        "gap": abs(claimed - right[known].mean()),
    }
    if case.rare is not None:
        scores["recall"] = right[case.truth == case.rare].mean()
    return 100 * pd.Series(scores)


def reviewed_scores(case, seed):
    """The true labels play the person, and only the other rows are scored. Where one is unknown, they cannot tell."""
    given = case.features, case.annotations()
    marks = resolve(*given, seed=seed, source=case.source, review=ANSWERS).review
    checked = np.where(marks != "", case.truth, -1)
    probs = resolve(*given, seed=seed, source=case.source, checked=checked, drawn=marks == "random").label_probs
    scored = (case.truth >= 0) & (marks == "")
    plain = case.plain(seed)
    right = probs.argmax(1) == case.truth
    change = (1.0 * right - (plain == case.truth))[scored & (plain >= 0)].mean()
    return 100 * pd.Series({WITH_ANSWERS: right[scored].mean(), "change with answers": change})


def alternatives(case, seed):
    """In percent. A row that an alternative leaves without a label gets one by lot."""
    found = {"first guess or majority": (plain := case.plain(seed))}
    if case.features is not None:
        found["logistic regression on it"] = regression(scaled(case.features), plain).predict(scaled(case.features))
    for name, (peer, module, _) in PEERS.items():
        if case.kind == "votes" and case.labels.shape[1] >= PEERS_FEWEST_VOTERS and importlib.util.find_spec(module):
            found[name] = peer(case, seed)
    lot = np.random.default_rng(seed).integers(case.num_classes, size=len(plain))
    right = {name: np.where(labels < 0, lot, labels) == case.truth for name, labels in found.items()}
    scores = {name: rows[case.truth >= 0].mean() for name, rows in right.items()}
    if case.rare is not None:
        scores["plain recall"] = (plain == case.truth)[case.truth == case.rare].mean()
    return 100 * pd.Series(scores)


def scaled(features):
    """Embeddings stay as they are, and other columns get unit variance."""
    is_embedding = np.allclose(np.linalg.norm(features, axis=1), 1, atol=0.02)
    return features if is_embedding else (features - features.mean(0)) / (features.std(0) + 1e-9)


def measure(cases, seeds, shares=False):
    """One row a case, with the mean over the seeds."""
    rows = {}
    for case in cases:
        runs = [pd.concat([alternatives(case, seed), pllkit_scores(case, seed, shares)]) for seed in seeds]
        rows[case.family, case.name] = pd.DataFrame(runs).mean()
    return pd.DataFrame(rows).T.sort_index(level=0, sort_remaining=False)


def print_frame(table, *index):
    print_header(*index, *table.columns)
    for names, row in table.iterrows():
        print_row(*np.atleast_1d(names), *("" if np.isnan(value) else f"{value:.1f}" for value in row))
    print()


def print_suite(data, seeds):
    cases = [case for case in suite_cases(data, FOLDERS) if "," not in case.name]
    reviewed = {
        (case.family, case.name): pd.DataFrame([reviewed_scores(case, seed) for seed in seeds]).mean() for case in cases
    }
    table = measure(cases, seeds).join(pd.DataFrame(reviewed).T)
    rules = measure((case for case in cases if case.source == "rules"), seeds, shares=True)
    columns = ["first guess or majority", *(name for name in PEERS if name in table), "pllkit", WITH_ANSWERS]
    families = pd.concat([table, rules.rename({"rules": "rules, told the shares"})]).groupby(level=0)
    worst = families[["change", "change with answers"]].min().add_prefix("worst ")
    means = families[[*columns, "gap"]].mean().join(worst)
    print_frame(means.rename(lambda name: f"{name} ({families.size()[name]})"), "labels from (sets)")
    print_frame(table[[*columns, "change", "change with answers", "its mean probability"]], "labels from", "set")


def print_others(data, seeds):
    table = measure(unseen_cases(data), seeds)
    columns = ["first guess or majority", "logistic regression on it", *(name for name in PEERS if name in table)]
    print_frame(table[[*columns, "pllkit", "its mean probability", "plain recall", "recall"]].droplevel(0), "set")


def print_relabelled(data, seeds):
    """One label a row, on each corpus that has features."""
    with_features = (case for case in suite_cases(data, FOLDERS) if case.features is not None)
    corpora = {(case.features.shape, case.num_classes): case for case in with_features}.values()
    rows = {}
    for name, wrong_share in {"true labels": 0, "30% wrong at random": 0.3}.items():
        runs = [pllkit_scores(relabelled(case, wrong_share, seed), seed) for case in corpora for seed in seeds]
        table = pd.DataFrame(runs)
        rows[f"{name} ({len(corpora)})"] = {
            "given": (table["pllkit"] - table["change"]).mean(),
            "pllkit": table["pllkit"].mean(),
            "worst change": table["change"].min(),
        }
    print_frame(pd.DataFrame(rows).T, "labels (corpora)")


def main(argv=None):
    tables = {"suite": print_suite, "others": print_others, "relabelled": print_relabelled}
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA", help="the folder of data sets")
    flags.add_argument("--seeds", nargs="+", type=int, default=[0])
    flags.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    args = flags.parse_args(argv)
    if not (args.data / "suite").is_dir():
        flags.error(f"{args.data} has no folder suite/.")
    for name, (_, module, package) in PEERS.items():
        if importlib.util.find_spec(module) is None:
            print(f"The column {name} stays empty. To fill it, run: pip install {package}", file=sys.stderr)

    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in args.tables:
            tables[name](args.data, args.seeds)


if __name__ == "__main__":
    main()
