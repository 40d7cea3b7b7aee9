"""Corrupts the digits so that some true labels are missing, and trains on them with and without the updater."""

import harness
import torch


def train(run, rewrite):
    """FREDIS, with a round after each epoch or with none."""
    torch.manual_seed(run.args.seed)
    method = run.build("fredis", start=0 if rewrite else None, complement_weight=0.1, seed=run.args.seed)
    run.fit(method, optimizer=run.optimizer(method))
    run.print(f"\n{'With' if rewrite else 'Without'} the updater:\n{run.describe(method.candidates)}")
    return run.finish(method.network)


def main(argv=None):
    flags = harness.parser(__doc__, lr=0.05)
    args = flags.parse_args(argv)
    if args.resume:
        flags.error("the demo trains twice and keeps no checkpoint; use fredis.py with --resume")
    run = harness.Run(args)
    return train(run, rewrite=False), train(run, rewrite=True)


if __name__ == "__main__":
    main()
