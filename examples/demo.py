"""Corrupts the digits so that some true labels are missing, and trains on them with and without the updater."""

import augment
import harness
import models
import torch

from pllkit import FredisLoss, FredisUpdater


def train(run, rewrite):
    data = run.data
    torch.manual_seed(run.args.seed)
    model = models.build(run.args.model, data).to(run.device)
    optimizer = run.optimizer(model)
    loss_fn = FredisLoss(len(data.x), data.num_classes).to(run.device)
    updater = FredisUpdater(data.candidates, seed=run.args.seed)

    for epoch in run.epochs():
        for index in run.batches(epoch, optimizer):
            mask = updater.candidates[index].to(run.device)
            view_logits = model(augment.three_views(data.x[index], data)).unflatten(0, (3, -1))
            loss_fn(view_logits, mask, index).backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(view_logits, mask, index)
            updater.observe(view_logits[0].softmax(-1), index)
        if rewrite and epoch >= run.args.epochs // 2:
            updater.step()

    run.print(f"\n{'With' if rewrite else 'Without'} the updater:\n{run.describe(updater.candidates)}")
    return run.finish(model)


def main(argv=None):
    flags = harness.parser(__doc__, lr=0.05)
    args = flags.parse_args(argv)
    if args.resume:
        flags.error("the demo trains twice and keeps no checkpoint; use fredis.py with --resume")
    run = harness.Run(args)
    return train(run, rewrite=False), train(run, rewrite=True)


if __name__ == "__main__":
    main()
