"""A user's loop, in which the updaters are tested by what they gain."""

import numpy as np
import torch

import pllkit
from tests.sources import gaussian_classes


def rows(seed=0, **shape):
    features, _, truth = gaussian_classes(seed, **{"rows": 1200, "classes": 5, "width": 16, "spread": 0.9} | shape)
    return torch.tensor(features).float(), truth


def train(x, updater, epochs=12, *, show_hidden=False, chances=None, **loss_settings):
    """Train an MLP, and step from the first epoch. ``chances`` are a sampler's, for each row."""
    torch.manual_seed(0)
    num_classes = updater.candidates.num_classes
    body = torch.nn.Sequential(torch.nn.Linear(x.shape[1], 128), torch.nn.ReLU())
    network = torch.nn.Sequential(body, torch.nn.Linear(128, num_classes))
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    proden = pllkit.ProdenLoss(len(x), num_classes)
    for _ in range(epochs):
        order = torch.randperm(len(x)) if chances is None else torch.multinomial(chances, len(x), True)
        for index in order.split(100):
            hidden = body(x[index])
            logits = network[1](hidden)
            if isinstance(updater, pllkit.LabelUpdater):
                loss = updater.cross_entropy(logits, index, **loss_settings)
            else:
                loss = proden(logits, updater.candidates[index], index)
                proden.update(logits, updater.candidates[index], index)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            updater.observe(logits.softmax(-1), index, **({"features": hidden} if show_hidden else {}))
        updater.step()
    return network.requires_grad_(False)


def right(updater, truth):
    return (updater.label_probs.argmax(1) == truth).mean()


def lacking(sets, truth):
    """The share of the sets that lack their true label."""
    return 1 - sets.to_numpy()[np.arange(len(truth)), truth].mean()
