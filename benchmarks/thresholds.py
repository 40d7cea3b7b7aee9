"""Draws the FREDIS example's test accuracy on the digits against the updater's two starting thresholds."""

import argparse
import statistics

from methods import accuracy

from pllkit.evaluation import plot_thresholds

REFINE, REMOVE = (0.001, 0.01, 0.1), (0.2, 0.5, 0.8)
BUDGET = "--data digits --epochs 40 --warmup 20"


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("picture", help="the file to write")
    flags.add_argument("--seeds", nargs="+", default=["0"], help="each cell has their mean")
    args = flags.parse_args(argv)

    def cell(refine, remove):
        settings = f"{BUDGET} --refine-threshold {refine} --remove-threshold {remove} --seed".split()
        return statistics.mean(accuracy("fredis", *settings, seed) for seed in args.seeds) / 100

    table = [[cell(refine, remove) for remove in REMOVE] for refine in REFINE]
    plot_thresholds(REFINE, REMOVE, table).savefig(args.picture, dpi=90)


if __name__ == "__main__":
    main()
