"""pllkit's recipe: the noise-aware loss finds the missing rate itself, and an updater cleans the sets beside it."""

import augment
import harness
import models
import torch

from pllkit import FredisUpdater, NoiseAwareLoss, estimate_noise


def main(argv=None):
    flags = harness.parser(__doc__, lr=4e-3, weight_decay=0.2)
    flags.add_argument("--save-sets", metavar="FILE", help="keep the cleaned sets, for CandidateSet.load")
    args = flags.parse_args(argv)
    run = harness.Run(args)
    data = run.data

    model = run.place(models.build(args.model, data))
    optimizer = torch.optim.AdamW(model.parameters(), args.lr, weight_decay=args.weight_decay)
    loss_fn = NoiseAwareLoss().to(run.device)
    updater = FredisUpdater(data.candidates, seed=args.seed)

    for epoch in run.epochs(model=model, optimizer=optimizer, loss_fn=loss_fn, updater=updater):
        for index in run.batches(epoch, optimizer):
            mask = data.candidates[index].to(run.device)  # the sets as first given: the rate describes those
            logits = model(augment.weak(data.x[index], data))
            loss_fn(logits, mask).backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(logits, mask)
            updater.observe(loss_fn.posterior(logits, mask), index)
        if epoch >= args.epochs // 2:
            run.print(f"{updater.step()}; missing rate {loss_fn.missing_rate:.3f}")

    run.print(run.describe(updater.candidates))
    run.print(estimate_noise(run.predict(model, data.x).softmax(-1), data.candidates))
    if args.save_sets and run.rank == 0:
        updater.candidates.save(args.save_sets)
    return run.finish(model)


if __name__ == "__main__":
    main()
