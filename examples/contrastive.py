"""PiCO (Wang et al., ICLR 2022) and ABLE (Xia et al., IJCAI 2022): a classifier with a contrastive projection head."""

import harness


def main(argv=None):
    flags = harness.parser(__doc__)
    flags.add_argument("--method", choices=["pico", "able"], default="pico", help="the loss")
    flags.add_argument("--contrast-weight", type=float, default=0.5, help="of the contrastive term")
    flags.add_argument("--queue-size", type=int, default=8192, help="PiCO: earlier keys in the pool")
    flags.add_argument(
        "--momentum", type=float, default=0.95, help="PiCO: of the confidence; less locks in early picks"
    )
    args = flags.parse_args(argv)
    settings = {"queue_size": args.queue_size, "momentum": args.momentum} if args.method == "pico" else {}
    return harness.Run(args).train(args.method, contrast_weight=args.contrast_weight, **settings)


if __name__ == "__main__":
    main()
