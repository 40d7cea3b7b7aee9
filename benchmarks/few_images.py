"""Trains FREDIS with and without its rounds, for many epochs on few images.

Flags that this script does not know go to the examples. Prints a Markdown table of accuracy.
"""

import argparse
import statistics

from methods import accuracy
from timing import print_header, print_row

ROUNDS = "--model mlp --limit 2000 --epochs 60 --noise unreliable --missing-rate 0.3 --flip-rate 0.3"
RUNS = {
    "cross-entropy on the sets": f"baselines --method ce {ROUNDS}",
    "FREDIS without rounds": f"fredis --complement-weight 0.1 --warmup 999 {ROUNDS}",
    "FREDIS": f"fredis --complement-weight 0.1 --warmup 30 {ROUNDS}",
}


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    flags.add_argument("--seeds", nargs="+", default=["0", "1", "2"])
    args, rest = flags.parse_known_args(argv)
    print_header("", "mean", "by seed")
    for name, command in RUNS.items():
        scores = [accuracy(command, "--seed", seed, *rest) for seed in args.seeds]
        print_row(name, f"{statistics.mean(scores):.1f}", ", ".join(f"{score:.1f}" for score in scores))


if __name__ == "__main__":
    main()
