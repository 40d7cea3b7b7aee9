"""Loads a data set, standardises it, and gives its training rows candidate sets."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import image_files
import models
import numpy as np
import torch

import pllkit
from pllkit import CandidateSet, corruption

NAMES = "digits", *image_files.SOURCES, "photos"
NOISES = "unreliable", "instance-dependent", "class-dependent", "skewed"
NEXT_CLASS_CHANCES = 0.9, 0.8, 0.7, 0.6, 0.1
CLEAN_STEPS = 100  # the fewest with which the model behind instance-dependent sets fits a small data set


@dataclass
class Data:
    x: torch.Tensor
    labels: torch.Tensor | None  # the truth about the training rows: for corrupting and reporting, never for training
    test_x: torch.Tensor
    test_labels: torch.Tensor
    num_classes: int
    candidates: CandidateSet | None = None
    mirror: bool = False  # whether a mirrored image shows the same class
    shift: int = 1  # pixels
    cutout: int = 8
    policy: Callable | None = None  # a last step of the strong view
    scale: tuple = (0, 1)  # the mean and the spread that were taken out


def split(count, share):
    """The same random rows to keep and to hold out, whatever the seed of the run."""
    order = np.random.default_rng(0).permutation(count)
    return order[round(count * share) :], order[: round(count * share)]


def standardised(x, labels, test_x, test_labels, num_classes, *, per_column, **rest):
    """Scale by the training rows' statistics, per column or channel, or over all. Missing values become the mean."""
    x, test_x = np.array(x, np.float32), np.array(test_x, np.float32)
    axes = (0, *range(2, x.ndim)) if per_column else None
    sample = np.ma.masked_invalid(x[:: max(1, len(x) // 5000)])
    mean, spread = sample.mean(axes, keepdims=True).filled(0), sample.std(axes, keepdims=True).filled(0)
    spread = np.where(spread > 0, spread, 1)
    x, test_x = (torch.from_numpy((part - mean) / spread).float().nan_to_num_() for part in (x, test_x))
    labels, test_labels = (None if part is None else torch.tensor(part).long() for part in (labels, test_labels))
    return Data(x, labels, test_x, test_labels, num_classes, scale=(mean, spread), **rest)


def digits():
    from sklearn.datasets import load_digits

    x, labels = load_digits(return_X_y=True)
    train, test = split(len(x), 0.2)
    return standardised(x[train], labels[train], x[test], labels[test], 10, per_column=False)


def images(name, folder, tune):
    """The last tenth of the official training images is held out, as in the FREDIS paper."""
    x, labels = image_files.read(name, folder, "train")
    kept = len(x) * 9 // 10
    test = (x[kept:], labels[kept:]) if tune else image_files.read(name, folder, "test")
    views = {"shift": 4, "cutout": 16} if name.startswith("cifar") else {}
    num_classes = 100 if name == "cifar100" else 10
    mirror = name != "kuzushiji-mnist"
    return standardised(x[:kept], labels[:kept], *test, num_classes, per_column=True, mirror=mirror, **views)


def photos(folder, tune, size):
    """The training rows keep their own candidates, if labels.csv gives any. A row without has just its truth."""
    if folder is None:
        raise SystemExit(f"--data photos needs --folder. {image_files.PHOTOS}.")
    (x, rows), (test_x, test_rows) = image_files.read_photos(folder, ("train", "validation" if tune else "test"), size)
    listed = [[name.strip() for name in (row.get("candidates") or row["truth"]).split("|")] for row in rows]
    truths = {row["truth"] for row in rows + test_rows if row.get("truth")}
    classes = sorted(truths.union(*listed))

    def true_ids(part):
        if not all(row.get("truth") for row in part):
            return None
        return [classes.index(row["truth"]) for row in part]

    side = min(x.shape[2:])
    views = {"mirror": True, "shift": side // 8, "cutout": side // 2}
    data = standardised(x, true_ids(rows), test_x, true_ids(test_rows), len(classes), per_column=True, **views)
    if any(row.get("candidates") for row in rows):
        data.candidates = CandidateSet.from_lists(listed, classes=classes)
    return data


def table(path):
    """A file with its own candidate sets, split 80/20 unless it has a test part."""
    try:
        file = pllkit.io.read(path)
    except ValueError as error:
        raise SystemExit(error) from error
    scored = file.truth if file.test_truth is None else file.test_truth
    if file.features is None or scored is None or (scored < 0).any():
        raise SystemExit(f"{path} needs features, and true labels to score against. Try `pllkit resolve` instead.")
    if file.test_truth is not None:
        parts, candidates = (file.features, file.truth, file.test_features, file.test_truth), file.candidates
    else:
        train, test = split(len(file.features), 0.2)
        parts = file.features[train], file.truth[train], file.features[test], file.truth[test]
        candidates = file.candidates.take(train)
    return standardised(*parts, candidates.num_classes, per_column=True, candidates=candidates)


def confusable_sets(data, rate, mean_size, seed, network="mlp"):
    """Instance-dependent sets, from a network trained on the clean labels.

    The network is trained until it fits them, with smoothed labels. An underfit one would give look-alike classes
    the same sets every time, and no method could tell those apart.
    """
    torch.manual_seed(seed)
    model = models.build(network, data)
    optimizer, steps = torch.optim.AdamW(model.parameters(), weight_decay=0.05), max(CLEAN_STEPS, len(data.x) // 16)
    for step, index in enumerate(torch.randint(len(data.x), (steps, 256))):
        optimizer.param_groups[0]["lr"] = 3e-3 * (1 - step / steps)
        torch.nn.functional.cross_entropy(model(data.x[index]), data.labels[index], label_smoothing=0.1).backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        logits = torch.cat([model.eval()(part) for part in data.x.split(1024)]).double()

    def draw(temperature):
        return corruption.instance_dependent(
            data.labels, (logits / temperature).softmax(-1), rate=rate, seed=np.random.default_rng(seed)
        )

    low, high = 0.1, 10.0
    for _ in range(14 if mean_size else 0):  # a softer model gives larger sets
        middle = (low * high) ** 0.5
        low, high = (middle, high) if draw(middle).sizes.mean() < mean_size else (low, middle)
    return draw((low * high) ** 0.5)


def class_dependent_sets(labels, num_classes, seed):
    """The classes after the true one join, each less often than the one before."""
    same = np.eye(num_classes)
    chances = sum(chance * np.roll(same, step, axis=1) for step, chance in enumerate(NEXT_CLASS_CHANCES, 1))
    return corruption.class_dependent(labels, chances, seed=np.random.default_rng(seed))


def skewed_sets(labels, num_classes, seed):
    """The next class replaces the true one in 35% of the rows. Two classes then join most sets, and the others few."""
    rng = np.random.default_rng(seed)
    given = (labels.numpy() + (rng.random(len(labels)) < 0.35)) % num_classes
    chances = np.full((num_classes, num_classes), 0.1)
    chances[:, [0, num_classes // 2]] = 0.7
    return corruption.class_dependent(given, chances, seed=rng)


def draw_sets(data, args):
    if args.noise == "instance-dependent":
        return confusable_sets(data, args.rate, args.mean_size, args.seed, args.clean_model)
    if args.noise == "class-dependent":
        return class_dependent_sets(data.labels, data.num_classes, args.seed)
    if args.noise == "skewed":
        return skewed_sets(data.labels, data.num_classes, args.seed)
    rates = {"missing_rate": args.missing_rate, "flip_rate": args.flip_rate}
    return corruption.unreliable(data.labels, data.num_classes, **rates, seed=np.random.default_rng(args.seed))


def clean(name, folder, tune, size=None):
    if name == "digits":
        return digits()
    if name == "photos":
        return photos(folder, tune, size)
    return images(name, folder, tune)


def read(args):
    """The rows to train on and to score. Only a table or a folder of photos can come with sets of its own."""
    if args.data not in NAMES:
        if not Path(args.data).is_file():
            raise SystemExit(f"--data is {', '.join(NAMES)} or a file; there is no {args.data}.")
        return table(args.data)
    data = clean(args.data, args.folder, args.tune, args.size)
    if data.candidates is not None:
        return data
    rows = slice(args.limit)
    if args.imbalance:
        seed = np.random.default_rng(args.seed)
        rows = corruption.long_tailed(
            data.labels, data.num_classes, ratio=args.imbalance, largest=args.limit, seed=seed
        )
    data.x = data.x[rows]
    data.labels = data.labels[rows]
    return data


def load(args):
    data = read(args)
    if data.candidates is None:
        data.candidates = draw_sets(data, args)
    return data
