"""pllkit's recipe: one augmented view, and a loss that finds the missing rate itself and remembers earlier epochs.

An updater cleans the sets beside it. Training does not read those, so they cost no accuracy.
"""

import augment
import harness
import models
import torch

from pllkit import FredisUpdater, NoiseAwareEnsembleLoss, estimate_noise


def main(argv=None):
    flags = harness.parser(__doc__, lr=3e-3, weight_decay=0.1)
    flags.add_argument("--ensemble-weight", type=float, default=0.5, help="0 for the plain noise-aware loss")
    flags.add_argument("--dropout", type=float, default=0.5, help="before the last layer")
    flags.add_argument("--cutout", type=int, default=12, help="side of the blanked square, in pixels")
    flags.add_argument("--mirror", action="store_true", help="for photos whose subjects may face either way")
    flags.add_argument("--save-sets", metavar="FILE", help="keep the cleaned sets, for CandidateSet.load")
    args = flags.parse_args(argv)
    run = harness.Run(args)
    data = run.data
    data.mirror, data.cutout = args.mirror, args.cutout

    model = run.place(models.build(args.model, data, args.dropout))
    optimizer = torch.optim.AdamW(model.parameters(), args.lr, weight_decay=args.weight_decay, fused=True)
    loss_fn = NoiseAwareEnsembleLoss(len(data.x), data.num_classes).to(run.device)
    updater = FredisUpdater(data.candidates, seed=args.seed)

    for epoch in run.epochs(model=model, optimizer=optimizer, loss_fn=loss_fn, updater=updater):
        loss_fn.ensemble_weight = args.ensemble_weight if epoch >= args.epochs / 5 else 0.0
        cleaning = epoch >= args.epochs - 20 and epoch >= args.epochs // 2
        for index in run.batches(epoch, optimizer):
            mask = data.candidates[index].to(run.device)  # the sets as first given: the rate describes those
            logits = model(augment.mostly_strong(data.x[index], data))
            loss_fn(logits, mask, index).backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(logits, mask, index)
            if cleaning:
                updater.observe(loss_fn.confidence(mask, index), index)
        if cleaning:
            run.print(f"{updater.step()}; missing rate {loss_fn.missing_rate:.3f}")

    run.print(run.describe(updater.candidates))
    run.print(estimate_noise(run.predict(model, data.x).softmax(-1), data.candidates))
    if args.save_sets and run.rank == 0:
        updater.candidates.save(args.save_sets)
    return run.finish(model)


if __name__ == "__main__":
    main()
