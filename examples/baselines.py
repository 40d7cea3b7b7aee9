"""One loop for the baselines that need one plain network. Changing the method changes the line that builds the loss."""

from functools import partial

import augment
import harness
import models
import torch

import pllkit
from pllkit.functional import candidate_posterior

METHODS = {
    "proden": pllkit.ProdenLoss,
    "rc": pllkit.RcLoss,
    "cc": lambda *sizes: pllkit.CcLoss(),
    "lws": partial(pllkit.LwsLoss, link="cross_entropy"),
    "lws_sigmoid": pllkit.LwsLoss,
    "cavl": pllkit.CavlLoss,
    "plcr": pllkit.PlcrLoss,
    "noise_aware": lambda *sizes: pllkit.NoiseAwareLoss(),
    "exp": lambda *sizes: pllkit.ExpLoss(),
    "log": lambda *sizes: pllkit.LogLoss(),
    **{base: lambda *sizes, base=base: pllkit.AverageLoss(base=base) for base in ("mae", "mse", "gce", "ce")},
    "alim": partial(pllkit.AlimLoss, momentum=0.5, hard=False),
    "pop": pllkit.ProdenLoss,
    "irnet": pllkit.ProdenLoss,
}
UPDATERS = {
    "pop": lambda sets: pllkit.PopUpdater(sets, remove_threshold=0.01, window=2, warmup_epochs=2),
    "irnet": pllkit.IrnetUpdater,
}
FRESH_LOGITS = ("rc", "lws", "lws_sigmoid", "cavl")  # these update from a second forward pass, after the optimiser step


def main(argv=None):
    flags = harness.parser(__doc__)
    flags.add_argument("--method", choices=METHODS, default="proden", help="the loss")
    args = flags.parse_args(argv)
    run = harness.Run(args)
    data = run.data

    model = run.place(models.build(args.model, data))
    optimizer = run.optimizer(model)
    loss_fn = METHODS[args.method](len(data.x), data.num_classes).to(run.device)
    updater = UPDATERS[args.method](data.candidates) if args.method in UPDATERS else None

    for epoch in run.epochs(model=model, optimizer=optimizer, loss_fn=loss_fn, updater=updater):
        candidates, late = updater.candidates if updater else data.candidates, epoch >= args.epochs // 2
        for index in run.batches(epoch, optimizer):
            mask = candidates[index].to(run.device)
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
                if args.method == "pop":
                    updater.observe(candidate_posterior(logits, mask), index)
                elif args.method == "irnet" and late:
                    updater.observe(torch.stack([logits, model(augment.weak(data.x[index], data))]).softmax(-1), index)
        if args.method == "pop" or (args.method == "irnet" and late):
            updater.step()
        elif args.method == "alim" and late:  # ALIM needs the missing rate; estimate it rather than be told
            loss_fn.adapt(pllkit.estimate_noise(run.predict(model, data.x).softmax(-1), candidates).missing_rate)

    return run.finish(model)


if __name__ == "__main__":
    main()
