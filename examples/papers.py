"""What --paper sets: the settings that the authors of FREDIS and DIRK published with their code."""

from typing import NamedTuple

import image_files


class FredisStage(NamedTuple):
    lr: float
    weight_decay: float
    temperature: float
    consistency_weight: float
    complement_weight: float


class FredisRounds(NamedTuple):
    every: int
    max_additions: int
    removal_ratio: float


# The authors ship warmed-up weights, and not the settings behind them. These are their script's defaults.
FREDIS_WARMUP = FredisStage(0.05, 1e-3, 1, 1, 1)
_CIFAR10_USUAL = FredisStage(0.01, 1e-5, 3, 10, 0.1), FredisRounds(10, 100, 1.5)
# By data set, and then by (missing rate, flip rate). Other rates take the first column of their data set.
FREDIS = {
    "fashion-mnist": {
        (0.3, 0.3): (FredisStage(0.001, 1e-3, 4, 10, 0.001), FredisRounds(10, 1000, 5)),
        (0.1, 0.5): (FredisStage(0.01, 1e-3, 4, 10, 0.1), FredisRounds(50, 100, 1.5)),
        (0.5, 0.1): (FredisStage(0.01, 1e-4, 8, 1, 0.001), FredisRounds(50, 1000, 3)),
        (0.3, 0.5): (FredisStage(0.01, 1e-3, 9, 10, 0.01), FredisRounds(20, 100, 3)),
        (0.5, 0.3): (FredisStage(0.001, 1e-5, 10, 10, 0.01), FredisRounds(50, 1000, 5)),
    },
    "cifar10": {
        (0.3, 0.3): _CIFAR10_USUAL,
        (0.1, 0.5): (FredisStage(0.01, 1e-3, 8, 10, 0.001), FredisRounds(10, 1000, 1.5)),
        (0.5, 0.1): (FredisStage(0.01, 1e-5, 2, 10, 0.001), FredisRounds(20, 1000, 5)),
        (0.3, 0.5): _CIFAR10_USUAL,
        (0.5, 0.3): _CIFAR10_USUAL,
    },
    "kuzushiji-mnist": {(0.3, 0.3): (FredisStage(0.001, 1e-3, 1, 10, 0.001), FredisRounds(10, 1000, 3))},
    "cifar100": {(0.3, 0.05): (FredisStage(0.01, 1e-5, 0.8, 1, 0.1), FredisRounds(10, 500, 1.5))},
}
DIRK = {
    "fashion-mnist": {"model": "resnet18", "mean_size": 7.4},  # our clean model is not theirs, so match the size
    "kuzushiji-mnist": {"model": "resnet18", "rate": 0.9},
    "cifar10": {"model": "resnet34"},
    "cifar100": {"model": "resnet34", "rate": 0.1},
}


def fredis(args):
    if args.data not in FREDIS:
        raise SystemExit(f"--paper knows FREDIS's settings for {', '.join(FREDIS)}; it has none for {args.data}.")
    columns = FREDIS[args.data]
    stage, rounds = columns.get((args.missing_rate, args.flip_rate), next(iter(columns.values())))
    shared = {"epochs": 500, "batch_size": 256, "schedule": "steps", "strong_views": True, "refine_threshold": 1e-6}
    model = "resnet32" if args.data.startswith("cifar") else "lenet"
    rounds = rounds._replace(removal_ratio=int(rounds.removal_ratio))  # the authors' script rounds 1.5 down to 1
    return {"model": model, **shared, **stage._asdict(), **rounds._asdict()}


def dirk(args):
    """The authors' code has no settings for feature tables. Those get the same optimiser, and a linear model."""
    if args.data == "photos":
        raise SystemExit("--paper has no settings for photos.")
    shared = {"epochs": 500, "batch_size": 64, "lr": 0.01, "weight_decay": 1e-3, "schedule": "cosine", "momentum": 0.99}
    return shared | (
        DIRK[args.data] | {"strong_views": True} if args.data in image_files.SOURCES else {"model": "linear"}
    )


def parse(flags, argv, settings):
    """Add --paper, which changes the defaults to ``settings(args)``. A flag that is given still wins."""
    flags.add_argument("--paper", action="store_true", help="the paper's network, optimiser, schedule and views")
    args = flags.parse_args(argv)
    if args.paper:
        flags.set_defaults(**settings(args))
    return flags.parse_args(argv)
