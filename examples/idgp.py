"""IDGP (Qiao, Xu and Geng, ICLR 2023): a second network learns which labels become candidates."""

import harness


def main(argv=None):
    return harness.Run(harness.parser(__doc__, noise="instance-dependent", lr=0.02).parse_args(argv)).train("idgp")


if __name__ == "__main__":
    main()
