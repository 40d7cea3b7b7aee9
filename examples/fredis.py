"""FREDIS (Qiao et al., ICML 2023): train on three views, and rewrite the candidate sets in rounds."""

import augment
import harness
import models

from pllkit import FredisLoss, FredisUpdater


def main(argv=None):
    flags = harness.parser(__doc__, lr=0.05)
    flags.add_argument("--warmup", type=int, help="epochs before the first round; by default three quarters of the run")
    flags.add_argument("--every", type=int, default=1, help="epochs between rounds")
    flags.add_argument(
        "--retrain", action="store_true", help="as in the paper: a fresh model for --every epochs a round"
    )
    flags.add_argument("--complement-weight", type=float, default=1.0, help="of the loss on non-candidates")
    flags.add_argument("--temperature", type=float, default=1.0, help="of the softmax")
    flags.add_argument("--refine-threshold", type=float, default=0.01, help="largest gap at which a label is added")
    flags.add_argument("--remove-threshold", type=float, default=0.5, help="smallest gap at which one is removed")
    args = flags.parse_args(argv)
    if args.retrain and args.epochs % args.every:
        flags.error("with --retrain, --epochs must be a multiple of --every")
    warmup = args.every if args.retrain else args.epochs * 3 // 4 if args.warmup is None else args.warmup
    run = harness.Run(args)
    data = run.data

    model = run.place(run.network())
    optimizer = run.optimizer(model)
    loss_fn = FredisLoss(
        len(data.x), data.num_classes, complement_weight=args.complement_weight, temperature=args.temperature
    ).to(run.device)
    fresh_confidence = loss_fn.state_dict()
    updater = FredisUpdater(
        data.candidates, refine_threshold=args.refine_threshold, remove_threshold=args.remove_threshold, seed=args.seed
    )

    for epoch in run.epochs(model=model, optimizer=optimizer, loss_fn=loss_fn, updater=updater):
        if args.retrain and epoch > 0 and epoch % args.every == 0:
            models.reset(model)
            run.share(model)
            optimizer.state.clear()
            loss_fn.load_state_dict(fresh_confidence)
        for index in run.batches(epoch, optimizer, cycle=args.every if args.retrain else None):
            mask = updater.candidates[index].to(run.device)
            view_logits = model(augment.three_views(data.x[index], data)).unflatten(0, (3, -1))
            loss_fn(view_logits, mask, index).backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(view_logits, mask, index)
            updater.observe((view_logits[0] / args.temperature).softmax(-1), index)
        if epoch + 1 >= warmup and (epoch + 1 - warmup) % args.every == 0:
            run.print(updater.step())

    run.print(run.describe(updater.candidates))
    return run.finish(model)


if __name__ == "__main__":
    main()
