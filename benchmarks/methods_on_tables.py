"""Compares every method on real candidate sets, with a small random search, and prints the table as Markdown.

DATA holds real/{lost,msrcv2,birdsong}.mat. True labels are used for scoring and nothing else. Times are process CPU
time, on one thread.
"""

import argparse
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits
from timing import print_header, print_row

from pllkit import io, methods
from pllkit.evaluation import Search, compare

SETS = {"lost": "Lost", "msrcv2": "MSRCv2", "birdsong": "BirdSong"}
BASELINE = "ce"  # plain cross-entropy, with equal weight on each candidate
# Runs this short need higher rates than PLENCH's. The range was chosen by PRODEN's covering rate, with seed 100.
SHORT_SEARCH = {"settings": 2, "steps": 600, "learning_rate": (10**-2.5, 10**-1.5), "batch_size": (64, 128)}


def main(argv=None):
    everything = [BASELINE, *(name for name in methods.names() if name != BASELINE)]
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA", help="the folder of data sets")
    flags.add_argument("--methods", nargs="+", choices=["auto", *everything], default=everything, metavar="NAME")
    flags.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    flags.add_argument("--splits", type=int, default=3)
    flags.add_argument("--full", action="store_true", help="the default search: 20 settings in PLENCH's ranges")
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--n-jobs", type=int, help="runs to make at once")
    flags.add_argument("--store", type=Path, help="keep finished runs in this file, and resume from it")
    args = flags.parse_args(argv)

    data_sets = {SETS[name]: io.read(args.data / "real" / f"{name}.mat") for name in args.sets}
    search = Search() if args.full else Search(**SHORT_SEARCH)
    options = {"splits": args.splits, "seed": args.seed, "n_jobs": args.n_jobs, "store": args.store}
    torch.set_num_threads(1)
    with threadpool_limits(1):
        runs = compare(data_sets, methods=args.methods, search=search, progress=True, **options).runs

    print_header("method", *data_sets, "mean", "CPU s a split")
    for name, own in runs.groupby("method", sort=False):
        by_set = (100 * part for _, part in own.groupby("data", sort=False)["accuracy"])
        cells = [f"{part.mean():.1f} ± {part.std():.1f}" for part in by_set]
        print_row(f"`{name}`", *cells, f"{100 * own['accuracy'].mean():.1f}", f"{own['cpu_seconds'].mean():.0f}")
    print(f"\n{runs['cpu_seconds'].sum() / 60:.0f} minutes of processor time")


if __name__ == "__main__":
    main()
