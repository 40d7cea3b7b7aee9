"""Fine-tunes MiniLM on a model's guesses, and trains the convnet on CIFAR-10N's votes. Prints a Markdown table.

DATA holds the folders weak/ and crowd/. Both are scored on their official test sets, after the last epoch.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from loop_tasks import Task
from loops import objective
from timing import print_header, print_row
from weak_sets import model_labelled, percent, read_texts

from pllkit import Annotations

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXT_EPOCHS, IMAGE_EPOCHS = 3, 30


def train(network, forward, task, contender, epochs, batch_size, lr):
    optimizer = torch.optim.AdamW(network.parameters(), lr, weight_decay=0.05, fused=True)
    steps = epochs * -(-len(task.truth) // batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, steps, pct_start=0.1, anneal_strategy="linear")
    loss = objective(contender, task)
    network.train()
    for _ in range(epochs):
        for index in torch.randperm(len(task.truth)).split(batch_size):
            loss(forward(index), index, None).backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        if loss.updater:
            loss.updater.step()
    network.eval()


def banking(args, contender, seed):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    case, (texts, test, names) = model_labelled(args.data, "banking77"), read_texts(args.data, "banking77")
    task = Task("", "", case.features, case.annotations(), case.plain(seed), case.truth, {"source": "model"})
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    network = AutoModelForSequenceClassification.from_pretrained(MINILM, num_labels=len(names))

    def logits(table, index):
        batch = tokenizer(list(table.text[index.numpy()]), padding=True, return_tensors="pt")
        with torch.autocast("cpu", torch.bfloat16, enabled=args.bfloat16):
            return network(**batch).logits.float()

    train(network, lambda index: logits(texts, index), task, contender, TEXT_EPOCHS, 32, 3e-4)
    with torch.no_grad():
        labels = torch.cat([logits(test, index).argmax(1) for index in torch.arange(len(test)).split(128)])
    return (labels.numpy() == test.truth).mean()


def cifar(args, contender, seed, count):
    """``count`` of each row's three votes, drawn by lot. The workers are not named."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
    import augment
    import models
    from data import images

    data, rng = images("cifar10", args.cifar, args.tune), np.random.default_rng(seed)
    with np.load(args.data / "crowd" / "cifar10n_votes.npz") as arrays:
        votes = rng.permuted(arrays["votes"][: len(data.x)], axis=1)[:, :count]
    counts = (votes[..., None] == np.arange(10)).sum(1)
    majority = (counts + rng.random(counts.shape)).argmax(1)
    task = Task("", "", None, Annotations.from_counts(counts), majority, data.labels, {"source": "people"})
    network = models.build("convnet", data, bfloat16=args.bfloat16)
    train(network, lambda index: network(augment.weak(data.x[index], data)), task, contender, IMAGE_EPOCHS, 256, 4e-3)
    with torch.no_grad():
        return (network(data.test_x).argmax(1) == data.test_labels).float().mean().item()


RUNS = {
    "banking": ("MiniLM on Banking77's ranked guesses", banking, "features"),
    "three": ("`convnet` on CIFAR-10N, three votes a row", lambda *given: cifar(*given, 3), "updater"),
    "one": ("`convnet` on CIFAR-10N, one vote a row", lambda *given: cifar(*given, 1), "updater"),
}


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA", help="the folder of data sets")
    flags.add_argument("--cifar", metavar="FOLDER", help="where CIFAR-10 is, as for the examples' --folder")
    flags.add_argument("--tune", action="store_true", help="score CIFAR-10 on its held-out tenth")
    flags.add_argument("--bfloat16", action="store_true", help="faster where the processor has it, else slower")
    flags.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    flags.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    args = flags.parse_args(argv)
    torch.set_num_threads(1)

    def scores(run, contender):
        for seed in args.seeds:
            torch.manual_seed(seed)
            yield run(args, contender, seed)

    print_header("", "cross-entropy", "`LabelUpdater`")
    for title, run, updater in map(RUNS.get, args.runs):
        print_row(title, *(percent(list(scores(run, contender))) for contender in ("CE", updater)))


if __name__ == "__main__":
    main()
