"""Trains any method of pllkit.methods, with its defaults."""

import harness

from pllkit import methods


def main(argv=None):
    flags = harness.parser(__doc__)
    flags.add_argument("--method", choices=[*methods.names(), "lws_sigmoid"], default="proden", help="what to train")
    args = flags.parse_args(argv)
    name, settings = ("lws", {"link": "sigmoid"}) if args.method == "lws_sigmoid" else (args.method, {})
    return harness.Run(args).train(name, **settings)


if __name__ == "__main__":
    main()
