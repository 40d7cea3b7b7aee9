"""Prints, as Markdown, how often the 95% intervals of the classes' shares hold them, and how wide they are.

DATA holds suite/, whose true labels play the person. The width is relative to Wilson's interval on the checked rows
alone. "Many draws" fits each set once, without answers. "Refitted" is one draw, from which the fit learns.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from weak_labels import print_frame
from weak_sets import suite_cases

from pllkit import metrics
from pllkit.evaluation import resolve


def scores(low, high, shares, answers, unchecked):
    alone = [metrics.accuracy_interval(answers == label, unchecked=unchecked) for label in range(len(shares))]
    widths = np.sum(high - low), sum(interval.high - interval.low for interval in alone)
    return {"covers": np.mean((low <= shares) & (shares <= high)), "width": widths[0] / widths[1]}


def many_draws(case, count, draws, rng):
    known = case.truth >= 0
    probs, truth = resolve(case.features, case.annotations(), source=case.source).label_probs[known], case.truth[known]
    for _ in range(draws):
        rows, others = np.split(rng.permutation(len(truth)), [count])
        _, low, high = metrics.class_share_intervals(probs[others], probs[rows], truth[rows])
        shares = np.bincount(truth[others], minlength=case.num_classes) / len(others)
        yield scores(low, high, shares, truth[rows], len(others))


def refitted(case, count, rng):
    """Only for a set whose true labels are all known, since the interval is about all rows."""
    drawn = rng.permutation(len(case.truth)) < count
    answers = {"checked": np.where(drawn, case.truth, -1), "drawn": drawn}
    figures = resolve(case.features, case.annotations(), source=case.source, **answers).class_figures
    places = pd.Index(figures["class"]).get_indexer
    of_others = (figures[["low", "high"]].to_numpy().T * len(drawn) - figures["checked"].to_numpy()) / (~drawn).sum()
    shares = np.array([(case.truth[~drawn] == label).mean() for label in figures["class"]])
    return scores(*(of_others + np.array([[-1e-9], [1e-9]])), shares, places(case.truth[drawn]), int((~drawn).sum()))


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA", help="the folder of data sets")
    flags.add_argument("--answers", type=int, default=100)
    flags.add_argument("--draws", type=int, default=200)
    args = flags.parse_args(argv)
    torch.set_num_threads(1)
    rows, rng = {}, np.random.default_rng(0)
    with threadpool_limits(1):
        for case in suite_cases(args.data):
            if "," not in case.name and (case.truth >= 0).sum() >= 2 * args.answers:
                row = pd.DataFrame(many_draws(case, args.answers, args.draws, rng)).mean().add_prefix("many draws: ")
                again = refitted(case, args.answers, rng) if (case.truth >= 0).all() else {}
                rows[case.family, case.name] = 100 * pd.concat(
                    [row, pd.Series(again, dtype=float).add_prefix("refitted: ")]
                )
    table = pd.DataFrame(rows).T
    families = table.groupby(level=0)
    print_frame(families.mean().assign(**{"least cover of a set": families["many draws: covers"].min()}), "labels from")


if __name__ == "__main__":
    main()
