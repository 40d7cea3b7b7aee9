"""IDGP (Qiao, Xu and Geng, ICLR 2023): a second network learns which labels become candidates."""

import harness


def main(argv=None):
    args = harness.parser(__doc__, noise="instance-dependent", lr=0.02).parse_args(argv)
    return harness.Run(args).train("idgp", warmup=min(10, args.epochs // 2) / args.epochs, ramp=100 / args.epochs)


if __name__ == "__main__":
    main()
