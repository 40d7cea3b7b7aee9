"""pllkit's recipe for images from scratch: one view, and a loss that needs nothing but the length of the run."""

import augment
import harness
import torch
from muon import Muon

from pllkit import NoiseAwareEnsembleLoss, estimate_noise


def add_flags(flags):
    add = flags.add_argument
    add("--dropout", type=float, default=0.5, help="before the last layer")
    add("--cutout", type=int, default=14, help="side of the blanked square, in pixels")
    add("--mirror", action="store_true", help="for photos whose subjects may face either way")
    add("--both-ways", action="store_true", help="score the mean of each image and its mirror image")
    add("--grow", action="store_true", help="zoom and recolour in place of cutout, and start small")
    add("--jitter", type=float, nargs=3, default=[augment.JITTER] * 3, help="strength of --grow at its three sizes")
    flags.set_defaults(epochs=72, lr=2e-3, weight_decay=0.1)


class Recipe(harness.Run):
    """The recipe's network, views and optimisers. They know nothing of the labels, so they serve any method."""

    def __init__(self, args):
        if args.grow and args.strong_views:
            raise SystemExit("--grow has views of its own, and takes no --strong-views.")
        if args.both_ways and not args.mirror:
            raise SystemExit("--both-ways needs --mirror, or the network has never seen a mirror image.")
        super().__init__(args)
        if not args.strong_views:
            self.data.mirror = args.mirror
            self.data.cutout = args.cutout

    def network(self):
        network = super().network(self.args.dropout)
        takes_any_size = any(isinstance(layer, torch.nn.AdaptiveAvgPool2d) for layer in network.modules())
        if self.args.grow and not takes_any_size:
            raise SystemExit("--grow needs a network that takes images of any size, such as --model whitened.")
        return network

    def view(self, x, strength=None):
        """There is one kind of view, whatever strength a method asks for."""
        if self.args.grow:
            return augment.growing(x, self.data, self.progress, self.args.jitter)
        return augment.mostly_strong(x, self.data)

    def optimizers(self, model):
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        kernels = [weight for weight in trained if weight.ndim == 4]
        rest = [weight for weight in trained if weight.ndim < 4]
        return {
            "muon": Muon(kernels, self.args.lr, bfloat16=self.args.bfloat16),
            "adam": torch.optim.AdamW(rest, self.args.lr, weight_decay=self.args.weight_decay, fused=True),
        }

    def finish(self, model):
        return super().finish(model, self.args.both_ways)


def main(argv=None):
    flags = harness.parser(__doc__)
    add_flags(flags)
    args = flags.parse_args(argv)
    run = Recipe(args)
    data = run.data

    model = run.place(run.network())
    optimizers = run.optimizers(model)
    loss_fn = NoiseAwareEnsembleLoss(*data.candidates.shape, epochs=args.epochs).to(run.device)

    for epoch in run.epochs(model=model, loss_fn=loss_fn, **optimizers):
        for index in run.batches(epoch, *optimizers.values()):
            mask = data.candidates[index].to(run.device)
            logits = model(run.view(data.x[index]))
            loss_fn(logits, mask, index).backward()
            for optimizer in optimizers.values():
                optimizer.step()
            model.zero_grad()
            loss_fn.update(logits, mask, index)

    run.print(estimate_noise(run.predict(model, data.x).softmax(-1), data.candidates))
    if data.labels is not None:
        rows = torch.arange(len(data.x))
        labels = loss_fn.confidence(data.candidates[rows].to(run.device), rows).argmax(1).cpu()
        run.print(f"training labels recovered {(labels == data.labels).double().mean():.2%}")
    return run.finish(model)


if __name__ == "__main__":
    main()
