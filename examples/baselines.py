"""One loop for the classic baselines. Changing the method changes the line that builds the loss."""

import augment
import harness
import models
import torch

import pllkit

METHODS = {
    "proden": pllkit.ProdenLoss,
    "rc": pllkit.RcLoss,
    "cc": lambda num_examples, num_classes: pllkit.CcLoss(),
    "lws": pllkit.LwsLoss,
    "cavl": pllkit.CavlLoss,
    "plcr": pllkit.PlcrLoss,
}
FRESH_LOGITS = ("rc", "lws", "cavl")  # these update from a second forward pass, after the optimiser step


def main(argv=None):
    flags = harness.parser(__doc__)
    flags.add_argument("--method", choices=METHODS, default="proden", help="the loss")
    args = flags.parse_args(argv)
    run = harness.Run(args)
    data = run.data

    model = run.place(models.build(args.model, data))
    optimizer = run.optimizer(model)
    loss_fn = METHODS[args.method](len(data.x), data.num_classes).to(run.device)

    for epoch in run.epochs(model=model, optimizer=optimizer, loss_fn=loss_fn):
        for index in run.batches(epoch, optimizer):
            mask = data.candidates[index].to(run.device)
            if args.method == "plcr":
                loss_fn.consistency_weight = min(2 * epoch / args.epochs, 1)
                logits = model(augment.three_views(data.x[index], data)).unflatten(0, (3, -1))
            else:
                x = augment.weak(data.x[index], data)
                logits = model(x)
            loss_fn(logits, mask, index).backward()
            optimizer.step()
            optimizer.zero_grad()
            with torch.no_grad():
                loss_fn.update(model(x) if args.method in FRESH_LOGITS else logits, mask, index)

    return run.finish(model)


if __name__ == "__main__":
    main()
