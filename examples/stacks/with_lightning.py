"""A LightningModule with an updater, whose state goes into the checkpoints.

It trains with a stateful loss on the sets that FREDIS rewrites or, with --method label_updater, on soft labels.
"""

import argparse

import lightning
import numpy as np
import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, DistributedSampler

from pllkit import FredisUpdater, IndexedDataset, LabelUpdater, ProdenLoss, corruption, metrics


class Classifier(lightning.LightningModule):
    def __init__(self, x, held_x, held_candidates, warmup, updater):
        super().__init__()
        self.x, self.held_x, self.held_candidates, self.warmup = x, held_x, held_candidates, warmup
        self.model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10))
        self.updater = updater

    def training_step(self, batch):
        index, x = batch
        logits = self.model(x)
        self.updater.observe(logits.softmax(-1), index)
        return self.loss(logits, index)

    def loss(self, logits, index):
        return torch.nn.functional.cross_entropy(logits, self.updater.targets[index])

    def on_train_epoch_end(self):
        if self.current_epoch >= self.warmup:
            self.print(self.updater.step())

    def validation_step(self, batch):
        index, x = batch
        rate = metrics.covering_rate(self.model(x), self.held_candidates[index])
        self.log("covering_rate", rate, prog_bar=True, batch_size=len(x), sync_dist=True)

    def get_extra_state(self):
        return self.updater.state_dict()

    def set_extra_state(self, state):
        self.updater.load_state_dict(state)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-2)

    def on_load_checkpoint(self, checkpoint):
        if "updater" in checkpoint:  # where pllkit 0.3 stored it
            checkpoint["state_dict"]["_extra_state"] = checkpoint["updater"]

    def train_dataloader(self):
        # This sampler shuffles by epoch number, in one process too, so a resumed run sees the same batches.
        rows = IndexedDataset(self.x)
        sampler = DistributedSampler(rows, self.trainer.world_size, self.global_rank)
        return DataLoader(rows, 128 // self.trainer.world_size, sampler=sampler)

    def val_dataloader(self):
        return DataLoader(IndexedDataset(self.held_x), 128)


class WithProden(Classifier):
    def __init__(self, *args):
        super().__init__(*args)
        self.loss_fn = ProdenLoss(*self.updater.candidates.shape)  # a submodule: Lightning moves and saves it

    def loss(self, logits, index):
        mask = self.updater.candidates[index]
        loss = self.loss_fn(logits, mask, index)
        self.loss_fn.update(logits, mask, index)
        return loss


METHODS = {"fredis": (WithProden, FredisUpdater), "label_updater": (Classifier, LabelUpdater)}


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--method", choices=METHODS, default="fredis")
    flags.add_argument("--epochs", type=int, default=20)
    flags.add_argument("--warmup", type=int, default=0, help="epochs before the updater's first round")
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--device", default="auto", help="Lightning's accelerator")
    flags.add_argument("--devices", type=int, default=1)
    flags.add_argument("--resume", metavar="FOLDER", help="save here after each epoch, and go on from the last")
    args = flags.parse_args(argv)
    torch.manual_seed(args.seed)

    x, labels = load_digits(return_X_y=True)
    x = torch.tensor(x / 16).float()
    sets = corruption.unreliable(labels, 10, missing_rate=0.1, flip_rate=0.2, seed=np.random.default_rng(args.seed))
    kind, updater = METHODS[args.method]
    module = kind(x[:1437], x[1437:], sets.take(slice(1437, None)), args.warmup, updater(sets.take(slice(1437))))
    saver = lightning.pytorch.callbacks.ModelCheckpoint(args.resume, save_last=True, save_on_train_epoch_end=True)
    trainer = lightning.Trainer(
        accelerator=args.device,
        devices=args.devices,
        max_epochs=args.epochs,
        logger=False,
        callbacks=[saver] if args.resume else [],
        enable_checkpointing=bool(args.resume),
    )
    trainer.fit(module, ckpt_path="last" if args.resume else None)
    if trainer.is_global_zero and args.method == "fredis":
        print(metrics.ambiguity(module.updater.candidates, labels[:1437]))
    return trainer, module


if __name__ == "__main__":
    main()
