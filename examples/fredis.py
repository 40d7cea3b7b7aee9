"""FREDIS (Qiao et al., ICML 2023): train on three views, and rewrite the candidate sets in rounds."""

import augment
import harness
import models
import papers

from pllkit import FredisLoss, FredisUpdater


def make_updater(args, candidates):
    names = "refine_threshold", "remove_threshold", "max_additions", "removal_ratio", "seed"
    settings = {name: getattr(args, name) for name in names}
    if args.paper:  # the authors remove no more labels than the additions need
        spare = max(candidates.sizes.sum() - len(candidates), 1)
        settings["removal_share"] = min(1, args.removal_ratio * args.max_additions / spare)
    return FredisUpdater(candidates, **settings)


def main(argv=None):
    flags = harness.parser(__doc__, lr=0.05)
    flags.add_argument("--warmup", type=int, help="epochs before the first round; by default three quarters of the run")
    flags.add_argument("--every", type=int, default=1, help="epochs between rounds")
    flags.add_argument(
        "--retrain", action="store_true", help="as in the paper: a fresh model for --every epochs a round"
    )
    flags.add_argument("--complement-weight", type=float, default=1.0, help="of the loss on non-candidates")
    flags.add_argument("--consistency-weight", type=float, default=1.0, help="of the views' agreement")
    flags.add_argument("--temperature", type=float, default=1.0, help="of the softmax")
    flags.add_argument("--refine-threshold", type=float, default=0.01, help="largest gap at which a label is added")
    flags.add_argument("--remove-threshold", type=float, default=0.5, help="smallest gap at which one is removed")
    flags.add_argument("--max-additions", type=int, help="a cap on the labels added in a round")
    flags.add_argument("--removal-ratio", type=float, default=1.5, help="removals that each addition needs")
    args = papers.parse(flags, argv, papers.fredis)
    if args.retrain and args.epochs % args.every:
        flags.error("with --retrain, --epochs must be a multiple of --every")
    if args.paper and (args.retrain or args.warmup is not None or args.epochs % 2):
        flags.error("--paper warms up for half of an even number of --epochs, and takes no --warmup or --retrain")
    cycle = args.epochs // 2 if args.paper else args.every if args.retrain else None  # of the learning rate
    warmup = cycle or (args.epochs * 3 // 4 if args.warmup is None else args.warmup)
    run = harness.Run(args)
    data = run.data

    model = run.place(run.network())
    optimizer = run.optimizer(model)
    settings = {name: getattr(args, name) for name in ("consistency_weight", "complement_weight", "temperature")}
    loss_fn = FredisLoss(len(data.x), data.num_classes, **settings).to(run.device)
    fresh_confidence = loss_fn.state_dict()
    updater = make_updater(args, data.candidates)
    as_flagged = papers.FredisStage(args.lr, args.weight_decay, **settings)

    for epoch in run.epochs(model=model, optimizer=optimizer, loss_fn=loss_fn, updater=updater):
        stage = papers.FREDIS_WARMUP if args.paper and epoch < warmup else as_flagged
        optimizer.param_groups[0]["weight_decay"], loss_fn.temperature = stage.weight_decay, stage.temperature
        loss_fn.consistency_weight, loss_fn.complement_weight = stage.consistency_weight, stage.complement_weight
        if args.retrain and epoch > 0 and epoch % args.every == 0:
            models.reset(model)
            run.share(model)
            optimizer.state.clear()
            loss_fn.load_state_dict(fresh_confidence)
        for index in run.batches(epoch, optimizer, cycle=cycle, peak=stage.lr):
            mask = updater.candidates[index].to(run.device)
            view_logits = model(augment.three_views(data.x[index], data)).unflatten(0, (3, -1))
            loss_fn(view_logits, mask, index).backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(view_logits, mask, index)
            updater.observe((view_logits[0] / stage.temperature).softmax(-1), index)
        if epoch + 1 >= warmup and (epoch + 1 - warmup) % args.every == 0:
            run.print(updater.step())

    run.print(run.describe(updater.candidates))
    return run.finish(model)


if __name__ == "__main__":
    main()
