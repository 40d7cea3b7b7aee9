"""Plain gradient descent, and the loop that a method asks for."""

import torch

N, K, EPOCHS = 24, 4, 8
LABELS = torch.arange(N) % K
X = 2 * torch.eye(K)[LABELS] + torch.randn(N, K, generator=torch.Generator().manual_seed(0)) / 2
BATCHES = torch.arange(N).split(12)


def descend(loss, *modules, rate):
    weights = [weight for module in modules for weight in module.parameters() if weight.requires_grad]
    for weight, gradient in zip(weights, torch.autograd.grad(loss, weights, materialize_grads=True), strict=True):
        weight.data -= rate * gradient


def train(method, epochs=range(EPOCHS), *, rate):
    for epoch in epochs:
        with torch.no_grad():
            method.before_epoch(epoch / EPOCHS)
        for index in BATCHES:
            batch = method.run.batch(index, method.candidates)
            descend(method.loss(batch, epoch / EPOCHS), method, rate=rate)
            with torch.no_grad():
                method.after_step(batch, epoch / EPOCHS)
        with torch.no_grad():
            method.after_epoch((epoch + 1) / EPOCHS)
    return method
