"""VALEN (Xu et al., NeurIPS 2021): an encoder infers each example's label distribution, and teaches the classifier."""

import augment
import harness
import models
import torch
from torch import nn

from pllkit import ValenLoss
from pllkit.functional import valen_sample_loss


class Graph(nn.Module):
    """Each example's nearest neighbours, itself included, as lists."""

    def __init__(self, num_examples, size=4):
        super().__init__()
        self.register_buffer("neighbours", torch.zeros(num_examples, size, dtype=torch.int64))

    def link(self, features):
        nearest = [
            torch.cdist(part, features).topk(self.neighbours.shape[1], largest=False) for part in features.split(1024)
        ]
        self.neighbours.copy_(torch.cat([part.indices for part in nearest]))

    def forward(self, index):
        """The batch's part of the row-normalised graph, ``[B, B]``."""
        return (self.neighbours[index][:, :, None] == index).float().mean(1)


def main(argv=None):
    args = harness.parser(__doc__, noise="instance-dependent", lr=0.05).parse_args(argv)
    run = harness.Run(args)
    data = run.data

    network = models.build(args.model, data)
    model, encoder = run.place(network), run.place(models.build(args.model, data))
    decoder = run.place(nn.Sequential(nn.Linear(data.num_classes, 256), nn.ReLU(), nn.Linear(256, data.x[0].numel())))
    optimizer = run.optimizer(nn.ModuleList([model, encoder, decoder]))
    loss_fn, graph = ValenLoss(len(data.x), data.num_classes).to(run.device), Graph(len(data.x))
    warmup = min(10, args.epochs // 2)

    for epoch in run.epochs(
        model=model, encoder=encoder, decoder=decoder, optimizer=optimizer, loss=loss_fn, graph=graph
    ):
        if epoch == warmup:
            graph.link(run.predict(network.body, data.x))
        for index in run.batches(epoch, optimizer):
            x, mask = augment.weak(data.x[index], data), data.candidates[index].to(run.device)
            logits, encoded, sample = model(x), encoder(x), None
            loss = loss_fn(logits, mask, index, encoded, warmup=epoch < warmup)
            if epoch >= warmup:
                sample = loss_fn.sample(encoded, mask)
                loss = loss + valen_sample_loss(sample, mask, graph(index)).mean()
                loss = loss + 0.01 * nn.functional.mse_loss(decoder(sample), x.flatten(1))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(logits, mask, index, sample)

    return run.finish(model)


if __name__ == "__main__":
    main()
