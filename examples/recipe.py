"""pllkit's recipe: one augmented view, and a loss that finds the missing rate itself and remembers earlier epochs.

An updater cleans the sets beside it. Training does not read those, so they cost no accuracy.
"""

import importlib
from pathlib import Path

import augment
import harness
import numpy as np
import torch
from muon import Muon
from scipy.special import rel_entr

from pllkit import AdaptiveLoss, FredisUpdater, NoiseAwareEnsembleLoss, estimate_noise


def sharpened_temperature(missing_rate):
    """Lower than the loss's 0.8 where few true labels are missing. With more, sharp targets lock in wrong labels."""
    return min(max(0.4 + 2 * missing_rate, 0.6), 0.8)


def information(candidates, missing_rate):
    """What a set says about its true label, in nats: how much likelier that is to be listed than another."""
    listed = 1 - missing_rate
    flip_rate = np.clip((candidates.sizes.mean() - listed) / (candidates.num_classes - 1), 0, listed)
    return float(rel_entr([listed, missing_rate], [flip_rate, 1 - flip_rate]).sum())


def ensemble_weight(args, epoch, nats):
    """Sets that say little have a weak gradient, which a heavy ensemble drowns: the network keeps its first guesses."""
    if epoch < args.epochs / 5:
        return 0.0
    return min(args.ensemble_weight, nats) * epoch / args.epochs if args.ramp else args.ensemble_weight


def main(argv=None):
    flags = harness.parser(__doc__, epochs=72, lr=2e-3, weight_decay=0.1)
    flags.add_argument("--ensemble-weight", type=float, default=0.5, help="0 for the plain noise-aware loss")
    flags.add_argument("--ramp", action="store_true", help="raise that weight slowly, and less if the sets say little")
    flags.add_argument("--sharpen", action="store_true", help="surer targets where few true labels are missing")
    flags.add_argument("--adaptive", action="store_true", help="AdaptiveLoss instead, for sets that are not random")
    flags.add_argument("--dropout", type=float, default=0.5, help="before the last layer")
    flags.add_argument("--cutout", type=int, default=14, help="side of the blanked square, in pixels")
    flags.add_argument("--mirror", action="store_true", help="for photos whose subjects may face either way")
    flags.add_argument("--both-ways", action="store_true", help="score the mean of each image and its mirror image")
    flags.add_argument("--grow", action="store_true", help="zoom and recolour in place of cutout, and start small")
    flags.add_argument("--save-sets", metavar="FILE", help="keep the cleaned sets, for CandidateSet.load")
    flags.add_argument("--plot", metavar="FILE", help="draw the cleaning by round, and the test calibration")
    args = flags.parse_args(argv)
    if (args.sharpen or args.ramp) and args.adaptive:
        flags.error("--sharpen and --ramp steer the ensemble, and --adaptive has no ensemble")
    if args.grow and args.strong_views:
        flags.error("--grow has views of its own, and takes no --strong-views")
    if args.both_ways and not args.mirror:
        flags.error("--both-ways needs --mirror, or the network has never seen a mirror image")
    for path in filter(None, (args.save_sets, args.plot)):
        if not Path(path).parent.is_dir():  # say so now, not after the training
            raise SystemExit(f"Cannot write {path}: there is no folder {Path(path).parent}.")
    if args.plot:
        importlib.import_module("pllkit.evaluation")  # likewise, if the tools extra is missing
    run = harness.Run(args)
    data = run.data
    if not args.strong_views:
        data.mirror, data.cutout = args.mirror, args.cutout

    model = run.place(run.network(args.dropout))
    if args.grow and not any(isinstance(layer, torch.nn.AdaptiveAvgPool2d) for layer in model.modules()):
        flags.error("--grow needs a network that takes images of any size, such as --model whitened")
    muon = Muon([weight for weight in model.parameters() if weight.ndim == 4], args.lr)
    rest = [weight for weight in model.parameters() if weight.ndim < 4]
    adam = torch.optim.AdamW(rest, args.lr, weight_decay=args.weight_decay, fused=True)
    loss_fn = (AdaptiveLoss if args.adaptive else NoiseAwareEnsembleLoss)(*data.candidates.shape).to(run.device)
    updater = FredisUpdater(data.candidates, remove_threshold=0.5, seed=args.seed)  # the paper's rule
    rounds = [data.candidates]

    for epoch in run.epochs(model=model, muon=muon, adam=adam, loss_fn=loss_fn, updater=updater):
        if not args.adaptive:
            loss_fn.ensemble_weight = ensemble_weight(args, epoch, information(data.candidates, loss_fn.missing_rate))
        if args.sharpen:
            loss_fn.temperature = sharpened_temperature(loss_fn.missing_rate)
        cleaning = epoch >= max(args.epochs - 20, args.epochs // 2)
        for index in run.batches(epoch, muon, adam):
            mask = data.candidates[index].to(run.device)  # the sets as first given: the rate describes those
            x, done = data.x[index], epoch / args.epochs
            logits = model(augment.growing(x, data, done) if args.grow else augment.mostly_strong(x, data))
            loss_fn(logits, mask, index).backward()
            muon.step()
            adam.step()
            model.zero_grad()
            loss_fn.update(logits, mask, index)
            if cleaning:
                belief = loss_fn.posterior(logits, mask) if args.adaptive else loss_fn.confidence(mask, index)
                updater.observe(belief, index)
        if cleaning:
            run.print(f"{updater.step()}; missing rate {loss_fn.missing_rate:.3f}")
            rounds.append(updater.candidates)

    run.print(run.describe(updater.candidates))
    run.print(estimate_noise(run.predict(model, data.x).softmax(-1), data.candidates))
    if args.save_sets and run.rank == 0:
        updater.candidates.save(args.save_sets)
    if args.plot:
        run.plot(rounds, model, args.plot)
    return run.finish(model, args.both_ways)


if __name__ == "__main__":
    main()
