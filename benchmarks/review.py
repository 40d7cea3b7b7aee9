"""Prints, as Markdown, what a person's answers add, and whether the accuracy that they estimate can be trusted.

DATA holds the folder weak/. The texts need pllkit[encoders]. The true labels play the person.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits
from timing import print_header, print_row
from weak_sets import TEXT_SETS, Case, model_labelled, percent, regression

from pllkit.evaluation import resolve

ANSWERS = (0, 50, 100, 200, 400)
ONE_ROUND = 200
COVERAGE = 0.9
ANSWER_WEIGHT = 300  # the best for the regression of 1, 10, 30, 100, 300, 1000 and 3000, at 200 answers with seed 100
SIMULATED_ROWS, SIMULATED_ANSWERS = 300, 50


def review_rounds(case, totals, seed):
    """Resolve with no answers, then review until there are each of the later ``totals``. Yield each result."""
    checked, drawn = np.full(len(case.truth), -1), None
    for more in [*np.diff(totals).tolist(), 0]:
        result = resolve(case.features, case.annotations(), checked=checked, drawn=drawn, review=more, seed=seed)
        yield result
        if more:
            checked, drawn = np.where(result.review != "", case.truth, checked), result.review == "random"


def after_random_answers(case, count, seed):
    drawn = np.random.default_rng(seed).permutation(len(case.truth)) < count
    return resolve(case.features, case.annotations(), checked=np.where(drawn, case.truth, -1), drawn=drawn, seed=seed)


def labels_by_regression(case, checked):
    """Learn from the answers and the other rows' first candidates. An answer is never overruled."""
    known = checked >= 0
    model = regression(case.features, np.where(known, checked, case.labels[:, 0]), np.where(known, ANSWER_WEIGHT, 1))
    return np.where(known, checked, model.predict(case.features))


def curves(case, totals, seeds):
    """Return each way's accuracy on all rows and on the unchecked ones, ``[seeds, totals, 2]``."""
    ways = {"pllkit, its review": [], "pllkit, random answers": [], "logistic regression, the review's answers": []}
    for seed in seeds:
        for total, result in zip(totals, review_rounds(case, totals, seed), strict=True):
            random = after_random_answers(case, total, seed) if total else result
            found = (
                result.label_probs.argmax(1),
                random.label_probs.argmax(1),
                labels_by_regression(case, result.checked),
            )
            for scores, labels in zip(ways.values(), found, strict=True):
                wrong = (labels != case.truth).sum()  # none of these rows is checked
                scores.append([1 - wrong / len(labels), 1 - wrong / (len(labels) - total)])
    return {name: np.reshape(scores, (len(seeds), len(totals), 2)) for name, scores in ways.items()}


def draw(ways, totals, path):
    figure = Figure(figsize=(5.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for (name, scores), marker in zip(ways.items(), "os^", strict=True):
        accuracy = 100 * scores[:, :, 0]
        axes.plot(totals, accuracy.mean(0), marker=marker, label=name)
        axes.fill_between(totals, accuracy.min(0), accuracy.max(0), alpha=0.2)
    axes.set(xlabel="answers", ylabel="accuracy on all rows, in percent", xticks=totals)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=90)


def print_curves(args):
    ways = curves(model_labelled(args.data, "banking77"), ANSWERS, args.seeds)
    print_header("answers", *ways)
    for place, total in enumerate(ANSWERS):
        print_row(str(total), *(percent(scores[:, place, 0]) for scores in ways.values()))
    unchecked = (percent(scores[:, ANSWERS.index(ONE_ROUND), 1]) for scores in ways.values())
    print_row(f"{ONE_ROUND}, unchecked rows only", *unchecked)
    if args.picture:
        draw(ways, ANSWERS, args.picture)


def unchecked_accuracy(result, case):
    return (result.label_probs.argmax(1) == case.truth)[result.checked < 0].mean()


def print_trust(args):
    sets = "sets' coverage", "their mean size"
    print_header("set", "seed", "accuracy", "mean probability", "estimated accuracy", "its interval", *sets)
    for name in TEXT_SETS:
        case = model_labelled(args.data, name)
        for seed in args.seeds:
            _, result = review_rounds(case, (0, ONE_ROUND), seed)
            probability = result.label_probs[result.checked < 0].max(1).mean()
            shares = unchecked_accuracy(result, case), probability, result.estimated_accuracy
            interval = " to ".join(map(percent, result.accuracy_interval))
            mask = result.model.predict_set(case.fresh_features, coverage=COVERAGE).to_numpy()
            covered, size = mask[np.arange(len(mask)), case.fresh_truth].mean(), mask.sum(1).mean()
            print_row(case.name, str(seed), *map(percent, shares), interval, percent(covered), f"{size:.2f}")


def made_up_guesses(seed, num_classes=4, width=6):
    """Gaussian classes, with the best two by a labeller that has their centres wrong."""
    rng = np.random.default_rng(seed)
    centres, truth = rng.normal(size=(num_classes, width)), rng.integers(num_classes, size=SIMULATED_ROWS)
    features = centres[truth] + rng.normal(size=(SIMULATED_ROWS, width))
    distances = np.square(features[:, None] - centres - 0.7 * rng.normal(size=centres.shape)).sum(2)
    return Case("made up", "ranks", distances.argsort(1)[:, :2], truth, features)


def simulate(repeats):
    """Return each repeat's accuracy on the unchecked rows, its estimate, and the two ends of the interval."""
    records = []
    for seed in range(repeats):
        case = made_up_guesses([1, seed])
        result = after_random_answers(case, SIMULATED_ANSWERS, seed)
        records.append([unchecked_accuracy(result, case), result.estimated_accuracy, *result.accuracy_interval])
    return np.transpose(records)


def print_simulation(args):
    accuracy, estimate, low, high = simulate(args.repeats)
    covered = (low <= accuracy) & (accuracy <= high)
    print_header("repeats", "interval covers", "is too high", "its mean width", "mean accuracy", "mean estimate")
    shares = covered, accuracy < low, high - low, accuracy, estimate
    print_row(str(args.repeats), *(percent(share.mean()) for share in shares))


def main(argv=None):
    tables = {"curves": print_curves, "trust": print_trust, "simulation": print_simulation}
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA", help="the folder of data sets")
    flags.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    flags.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    flags.add_argument("--repeats", type=int, default=300, help="of the simulation")
    flags.add_argument("--picture", type=Path, help="draw the curves in this file")
    args = flags.parse_args(argv)
    if args.tables != ["simulation"] and not (args.data / "weak").is_dir():
        flags.error(f"{args.data} has no folder weak/.")

    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in args.tables:
            tables[name](args)
            print()
    print(f"{time.process_time():.0f} seconds of processor time")


if __name__ == "__main__":
    main()
