"""Trains every method through its example, on one budget, under unreliable and instance-dependent sets.

Flags that this script does not know go to the examples. Prints a Markdown table of accuracy.
"""

import argparse
import contextlib
import copy
import importlib
import io
import statistics
import sys
from pathlib import Path

from timing import print_header, print_row

from pllkit import methods

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import data

BUDGET = "--data fashion-mnist --model mlp --limit 12000 --epochs 16 --batch-size 256"
SETTINGS = {
    "unreliable (.3, .3)": "--noise unreliable --missing-rate 0.3 --flip-rate 0.3",
    "instance-dependent": "--noise instance-dependent --mean-size 7.4",
}
METHODS = {
    **{name: f"baselines --method {name}" for name in methods.names()},
    "noise_aware_ensemble": "recipe",
    "fredis": "fredis",
    "dirk": "dirk",
    "dirk_ref": "dirk --ref-weight 0.1 --queue-size 1024",
    "pico": "baselines --method pico --set contrast_weight=0.1 queue_size=1024",
    "able": "baselines --method able --set contrast_weight=0.1",
    "idgp": "baselines --method idgp --lr 0.02 --set warmup=0.5 ramp=6.25",
    "valen": "baselines --method valen --lr 0.05 --set warmup=0.5",
}


def remembering(load):
    """Load and corrupt the data once for each setting and seed."""
    loaded = {}

    def load_once(args):
        key = args.noise, args.seed
        loaded[key] = loaded.get(key) or load(args)
        return copy.copy(loaded[key])

    return load_once


def accuracy(command, *flags):
    script, *own = command.split()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return 100 * importlib.import_module(script).main([*BUDGET.split(), *own, *flags])


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    flags.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    flags.add_argument("--seeds", nargs="+", default=["0"], help="the table has their mean")
    args, rest = flags.parse_known_args(argv)
    data.load = remembering(data.load)
    print_header("method", *SETTINGS)
    for name in args.methods:
        runs = (
            [accuracy(METHODS[name], *noise.split(), "--seed", seed, *rest) for seed in args.seeds]
            for noise in SETTINGS.values()
        )
        print_row(f"`{name}`", *(f"{statistics.mean(scores):.1f}" for scores in runs))


if __name__ == "__main__":
    main()
