"""VALEN (Xu et al., NeurIPS 2021): an encoder infers each example's label distribution, and teaches the classifier."""

import harness


def main(argv=None):
    args = harness.parser(__doc__, noise="instance-dependent", lr=0.05).parse_args(argv)
    return harness.Run(args).train("valen", warmup=min(10, args.epochs // 2) / args.epochs)


if __name__ == "__main__":
    main()
