"""The training loop: any method, any network, any device."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pllkit._distributed import Synced
from pllkit.estimator._options import Optimiser
from pllkit.methods import Method, Run

_WARM_UP = 0.1  # the share of the steps over which the learning rate rises
_GENERATORS_IN_USE = threading.RLock()


class DivergedError(ValueError):
    """Training gave NaN or infinity."""


def _new_adam(optimiser: Optimiser, method: Method) -> torch.optim.Optimizer:
    trained = [weight for weight in method.parameters() if weight.requires_grad]
    groups = [
        {"params": [weight for weight in trained if weight.ndim > 1], "weight_decay": optimiser.weight_decay},
        {"params": [weight for weight in trained if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    kind = torch.optim.AdamW if optimiser.decoupled else torch.optim.Adam
    return kind(groups, fused=True)


def _learning_rate(peak: float, step: int, steps: int) -> float:
    """It rises linearly, and falls along a cosine."""
    rise = min(1, (step + 1) / (_WARM_UP * steps))
    fall = (1 + math.cos(math.pi * step / steps)) / 2
    return peak * rise * fall


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators, from which networks and views draw, and put them back afterwards.

    Threads share those generators, so they take turns.
    """
    others = [] if device.type == "cpu" else [device]
    with _GENERATORS_IN_USE, torch.random.fork_rng(others, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if others:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield


def train(method: Method, run: Run, optimiser: Optimiser) -> Iterator[int]:
    """Train the method, and yield the number of epochs done after each."""
    method.prepare(run)
    method.to(run.device, torch.float32).train()
    for part in (*method.modules(), method.updater):
        if isinstance(part, Synced):
            part.sync = False  # in a distributed job, each process fits a model of its own
    adam = _new_adam(optimiser, method)
    batches = math.ceil(len(run.inputs) / run.batch_size)
    for epoch in range(run.epochs):
        progress = epoch / run.epochs
        with torch.no_grad():
            method.before_epoch(progress)
        for step, index in enumerate(torch.randperm(len(run.inputs)).tensor_split(batches), epoch * batches):
            for group in adam.param_groups:
                group["lr"] = _learning_rate(optimiser.learning_rate, step, run.epochs * batches)
            batch = run.batch(index, method.candidates)
            loss = method.loss(batch, progress)
            loss.backward()  # type: ignore[no-untyped-call]
            adam.step()
            adam.zero_grad()
            with torch.no_grad():
                method.after_step(batch, progress)
        if not loss.isfinite():
            raise DivergedError(f"training diverged in epoch {epoch + 1}; lower learning_rate, or check method_params.")
        with torch.no_grad():
            method.after_epoch((epoch + 1) / run.epochs)
        yield epoch + 1
