"""IDGP (Qiao, Xu and Geng, ICLR 2023): a second network learns which labels become candidates."""

import augment
import harness
import models
import torch

from pllkit import IdgpLoss


def main(argv=None):
    args = harness.parser(__doc__, noise="instance-dependent", lr=0.02).parse_args(argv)
    run = harness.Run(args)
    data = run.data

    model, auxiliary = (run.place(models.build(args.model, data)) for _ in range(2))
    optimizer = run.optimizer(torch.nn.ModuleList([model, auxiliary]))
    loss_fn = IdgpLoss(len(data.x), data.num_classes).to(run.device)
    warmup = min(10, args.epochs // 2)

    for epoch in run.epochs(model=model, auxiliary=auxiliary, optimizer=optimizer, loss_fn=loss_fn):
        stage = {"warmup": epoch < warmup, "consistency_weight": max(0, min((epoch - warmup) / 100, 1))}
        for index in run.batches(epoch, optimizer):
            x, mask = data.x[index], data.candidates[index].to(run.device)
            views = torch.cat([x, augment.weak(x, data), augment.strong(x, data)])
            logits, chances = model(views).chunk(3), auxiliary(views).chunk(3)
            sum(loss_fn(logits[view], mask, index, chances[view], **stage) for view in range(3)).backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(logits[0], mask, index, chances[0])

    return run.finish(model)


if __name__ == "__main__":
    main()
