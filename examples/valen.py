"""VALEN (Xu et al., NeurIPS 2021): an encoder infers each example's label distribution, and teaches the classifier."""

import harness


def main(argv=None):
    return harness.Run(harness.parser(__doc__, noise="instance-dependent", lr=0.05).parse_args(argv)).train("valen")


if __name__ == "__main__":
    main()
