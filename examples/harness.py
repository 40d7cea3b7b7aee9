"""What the training scripts share: flags, devices, batches, checkpoints, scores, and a loop for any method."""

import argparse
import importlib
import math
import os
import time

import augment
import data as data_sets
import models
import numpy as np
import torch
import torch.distributed as dist
from checkpoints import Checkpoint
from tqdm import tqdm

from pllkit import methods, metrics

SCHEDULES = {  # the share of the peak learning rate, by the share of the run that is done
    "linear": lambda done: min(done / 0.05, (1 - done) / 0.95),
    "cosine": lambda done: 0.001 + 0.999 * (1 + math.cos(math.pi * done)) / 2,
    "steps": lambda done: 0.1 ** ((done >= 0.4) + (done >= 0.6)),
}


def parser(description, **defaults):
    flags = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = flags.add_argument
    add("--data", default="digits", help=f"{', '.join(data_sets.NAMES)}, or a table file")
    add("--folder", help="where the image files are")
    add("--size", type=int, help="photos: crop each to a square, and scale it to this many pixels a side")
    add("--limit", type=int, help="train on this many images or digits only")
    add("--imbalance", type=float, help="a long tail: the first class keeps --limit rows, this many times the last")
    add("--tune", action="store_true", help="score on the held-out images, and never read the test set")
    add("--noise", choices=data_sets.NOISES, default="unreliable", help="how sets are made")
    add("--missing-rate", type=float, default=0.3, help="unreliable: share of sets without the true label")
    add("--flip-rate", type=float, default=0.3, help="unreliable: chance of each wrong label")
    add("--rate", type=float, default=1.0, help="instance-dependent: scale of each wrong label's chance")
    add("--mean-size", type=float, help="instance-dependent: soften the clean model until sets are this large")
    add("--clean-model", choices=models.BODIES, default="mlp", help="instance-dependent: the network behind the sets")
    add(
        "--model",
        choices=models.BODIES,
        help="by default mlp for tables, lenet for grey and resnet32 for colour images",
    )
    add("--bfloat16", action="store_true", help="run the network in bfloat16: quicker on a GPU, and on some processors")
    add("--epochs", type=int, default=40, help="passes over the training rows")
    add("--batch-size", type=int, default=256, help="over all processes")
    add("--lr", type=float, default=0.1, help="peak learning rate")
    add("--schedule", choices=SCHEDULES, default="linear", help="of the rate; all but linear are the papers'")
    add("--strong-views", action="store_true", help="the papers' stronger views of images; needs kornia")
    add("--weight-decay", type=float, default=5e-4, help="of the optimiser")
    add("--seed", type=int, default=0, help="of the candidate sets and of training")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="a torch device")
    add("--resume", metavar="FILE", help="save here after each epoch, and go on from here if the file exists")
    flags.set_defaults(**defaults)
    return flags


class Run:
    """One training run: in a single process, or in each process under ``torchrun``."""

    def __init__(self, args, data=None):
        self.args = args
        self.device = torch.device(args.device)
        self.started = time.process_time()
        self.progress = 0.0  # the share of the epochs that are done
        self.rank = int(os.environ.get("RANK", 0))
        self.world = int(os.environ.get("WORLD_SIZE", 1))
        torch.set_flush_denormal(True)  # tiny gradients would slow a CPU several times over
        if self.world > 1:
            if self.device.type == "cuda":
                self.device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
                torch.cuda.set_device(self.device)
            # torch imports this with the first optimiser, and its default arguments then keep the group alive. The
            # group's threads would outlive destroy_process_group, and now and then abort the process as it exits.
            importlib.import_module("torch.distributed.nn")
            dist.init_process_group("nccl" if self.device.type == "cuda" else "gloo")
        self.data = data or data_sets.load(args)
        self.data.x = self.data.x.to(self.device)
        if args.strong_views:
            if self.data.x.ndim == 2:
                raise SystemExit(f"--strong-views needs images, and {args.data} is a feature table.")
            importlib.import_module("paper_views").use_for_classifier(self.data)
        self.print(self.describe(self.data.candidates))
        torch.manual_seed(args.seed)

    def print(self, text):
        if self.rank == 0:
            tqdm.write(str(text))

    def describe(self, candidates):
        truth = self.data.labels
        return f"{candidates}" + ("" if truth is None else f": {metrics.ambiguity(candidates, truth)}")

    def network(self, dropout=0.0):
        return models.build(self.args.model, self.data, dropout, self.args.bfloat16)

    def place(self, model):
        model = model.to(self.device)
        return torch.nn.parallel.DistributedDataParallel(model, broadcast_buffers=False) if self.world > 1 else model

    def share(self, model):
        """Give every process rank 0's weights."""
        if self.world > 1:
            for tensor in model.state_dict().values():
                dist.broadcast(tensor, 0)

    def optimizer(self, model):
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        nesterov = self.args.schedule == "linear"  # the papers' schedules come with plain momentum
        return torch.optim.SGD(trained, self.args.lr, 0.9, weight_decay=self.args.weight_decay, nesterov=nesterov)

    def optimizers(self, model):
        return {"optimizer": self.optimizer(model)}

    def view(self, x, strength):
        return augment.view(x, strength, self.data)

    def train(self, name, **settings):
        """Train the method of that name, and return its accuracy."""
        method = self.build(name, **settings)
        self.fit(method, **self.optimizers(method))
        return self.finish(models.Mean(method.classifiers()))

    def build(self, name, **settings):
        """The method of that name, on a new network."""
        args, data = self.args, self.data
        method = methods.get(name)(self.network(), data.candidates, **settings)
        method.prepare(methods.Run(data.x, self.view, args.epochs, args.batch_size, self.device))
        return method.to(self.device)

    def fit(self, method, **optimizers):
        """The loop that every method of pllkit.methods asks for."""
        for epoch in self.epochs(method=method, **optimizers):
            with torch.no_grad():
                method.before_epoch(self.progress)
            for index in self.batches(epoch, *optimizers.values()):
                batch = method.run.batch(index, method.candidates)
                method.loss(batch, self.progress).backward()
                self._average_gradients(method)
                for optimizer in optimizers.values():
                    optimizer.step()
                    optimizer.zero_grad()
                with torch.no_grad():
                    method.after_step(batch, self.progress)
            if self.world > 1:  # batch-norm statistics differ by process, and a method may now predict with them
                for buffer in method.buffers():
                    dist.broadcast(buffer, 0)
            with torch.no_grad():
                method.after_epoch((epoch + 1) / self.args.epochs)

    def _average_gradients(self, method):
        """DistributedDataParallel expects one network and one pass a step, which many methods do not keep to."""
        if self.world > 1:
            trained = [weight for weight in method.parameters() if weight.requires_grad]
            parts = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in trained]
            total = torch.cat([part.flatten() for part in parts])
            dist.all_reduce(total)
            for weight, part in zip(trained, total.split([part.numel() for part in parts]), strict=True):
                weight.grad = part.view(weight.shape) / self.world

    def epochs(self, **parts):
        """Count epochs under a progress bar. With ``--resume``, load ``parts`` first and save them after each."""
        parts = {name: part.module if hasattr(part, "no_sync") else part for name, part in parts.items()}
        checkpoint = Checkpoint(self.args, parts) if self.args.resume else None
        first = checkpoint.load() if checkpoint else 0
        if first:
            self.print(f"resumed after epoch {first}")
        total = self.args.epochs
        for epoch in tqdm(range(first, total), "epochs", total, initial=first, disable=self.rank > 0):
            torch.manual_seed(np.random.SeedSequence([self.args.seed, epoch, self.rank]).generate_state(1)[0])
            self.progress = epoch / total
            yield epoch
            if checkpoint and self.rank == 0:
                checkpoint.save(epoch + 1)

    def batches(self, epoch, *optimizers, cycle=None, peak=None):
        """Yield this process's share of each batch of row numbers, and set the learning rate for it.

        The schedule spans a ``cycle`` of epochs, by default the whole run. Its ``peak`` is by default ``--lr``, and a
        group of weights may ask for a ``share`` of it.
        """
        order = torch.from_numpy(np.random.default_rng([self.args.seed, epoch]).permutation(len(self.data.x)))
        count, cycle = math.ceil(len(order) / self.args.batch_size), cycle or self.args.epochs
        for step, batch in enumerate(order.tensor_split(count)):
            done = (epoch % cycle + (step + 0.5) / count) / cycle
            for group in (group for optimizer in optimizers for group in optimizer.param_groups):
                group["lr"] = (peak or self.args.lr) * group.get("share", 1) * SCHEDULES[self.args.schedule](done)
            yield batch.tensor_split(self.world)[self.rank]

    @torch.no_grad()
    def predict(self, model, x):
        self.share(model)  # its batch-norm statistics differ by process
        model = (model.module if hasattr(model, "no_sync") else model).eval()
        logits = torch.cat([model(batch.to(self.device)).cpu() for batch in x.split(256)])
        model.train()
        return logits

    def finish(self, model, both_ways=False):
        """Score the last epoch's model, and return its accuracy."""
        logits = self.predict(model, self.data.test_x)
        if both_ways:
            self.print(f"on one view: {(logits.argmax(-1) == self.data.test_labels).double().mean():.2%}")
            logits = (logits + self.predict(model, self.data.test_x.flip(-1))) / 2
        probs = logits.softmax(-1)
        accuracy = (probs.argmax(-1) == self.data.test_labels).double().mean().item()
        error = metrics.expected_calibration_error(probs, self.data.test_labels)
        self.print(
            f"{'held-out' if self.args.tune else 'test'} accuracy {accuracy:.2%}, calibration error {error:.3f},"
            f" {time.process_time() - self.started:.0f} s of processor time"
        )
        if self.world > 1:
            dist.destroy_process_group()
        return accuracy
