"""Prints, as Markdown, what the default model scores on a corpus that had no say in its constants.

Each constant below is tried at a lower and a higher value. For each corpus, every constant takes the value with the
best mean accuracy on the other corpora, of those that make none of them more than two points worse. DATA holds suite/.
"""

import argparse
import pkgutil
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from weak_labels import pllkit_scores, print_frame
from weak_sets import suite_cases

MODELS, VOTES = ("one model", "several models"), ("people", "several models")
# The constants of pllkit.labels that true labels guided: the families that each bears on, and its other values.
CHOICES = {
    "_clusters._AGREEMENT": (MODELS, (0.3, 0.45), (0.6, 0.75)),
    "_clusters._BLUR": (MODELS, (0.35, 0.15), (0.7, 0.3)),
    "_clusters._FEW_ROWS": (MODELS, 0, 20),
    "_clusters._ANCHOR": (MODELS, 0.12, 0.5),
    "_clusters._WEIGHTS": (MODELS, {"centres": 1.0, "neighbours": 1.5}, {"centres": 1.4, "neighbours": 1.0}),
    "_counts.Crowd.kept": (VOTES, 0.12, 0.4),
    "_counts._INDEPENDENT": (VOTES, 1.0, 4.0),
    "_people.People.pull": (VOTES, 1.0, 4.0),
    "_people._VARIED": (VOTES, 0.15, 0.6),
    "_rules._PRECISION": (("rules",), 0.75, 0.92),
    "_rules._RECALL": (("rules",), 0.6, 0.95),
}
SAME_ITEMS = {"trec2010": "relevance"}  # other sets that share their items also share the start of their name


def corpus_of(case):
    name = case.name.split(",")[0]
    return SAME_ITEMS.get(name, name).split("_")[0]


def measure(cases, values, seed):
    with ExitStack() as stack:
        for name, value in values.items():
            owner, attribute = f"pllkit.labels.{name}".rsplit(".", 1)
            stack.enter_context(mock.patch.object(pkgutil.resolve_name(owner), attribute, value))
        return pd.DataFrame({(case.family, corpus_of(case), case.name): pllkit_scores(case, seed) for case in cases}).T


def choose(trials, corpus):
    """``trials`` has pairs of a value and its scores, with the shipped value first, so that it wins a tie."""

    def merit(trial):
        others = trial[1][trial[1].index.get_level_values(1) != corpus]
        return others["change"].min() >= -2, others["pllkit"].mean()

    return max(trials, key=merit)[0]


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA", help="the folder of data sets")
    flags.add_argument("--seed", type=int, default=0)
    args = flags.parse_args(argv)
    cases = list(suite_cases(args.data))
    torch.set_num_threads(1)
    with threadpool_limits(1):
        shipped, trials, parts = measure(cases, {}, args.seed), {}, []
        for name, (families, *values) in CHOICES.items():
            some = [case for case in cases if case.family in families]
            trials[name] = [(None, shipped.loc[list(families)])]
            trials[name] += [(value, measure(some, {name: value}, args.seed)) for value in values]
        for corpus in sorted(set(map(corpus_of, cases))):
            chosen = {name: value for name in CHOICES if (value := choose(trials[name], corpus)) is not None}
            parts.append(measure([case for case in cases if corpus_of(case) == corpus], chosen, args.seed))
    columns = {}
    for name, table in {"as shipped": shipped, "left out": pd.concat(parts)}.items():
        columns[name] = table["pllkit"].groupby(level=0).mean()
        columns[f"worst change, {name}"] = table["change"].groupby(level=0).min()
    print_frame(pd.DataFrame(columns), "labels from")


if __name__ == "__main__":
    main()
