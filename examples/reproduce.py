"""Lists the commands behind the tables of FREDIS and DIRK-REF, and runs them where there is a GPU.

Each run keeps a checkpoint in --out, so the script can be stopped and started again. Flags that it does not know go
to every command.
"""

import argparse
import importlib
import re
import shlex
from pathlib import Path

import papers
import torch

# Test accuracy in percent, from Qiao et al. (ICML 2023) and from Wu, Wang and Zhang (AAAI 2024).
FREDIS_COLUMNS = (0.1, 0.5), (0.3, 0.3), (0.5, 0.1), (0.3, 0.5), (0.5, 0.3)
FREDIS = {"fashion-mnist": (91.76, 90.56, 89.21, 87.45, 85.84), "cifar10": (87.42, 81.02, 75.80, 65.15, 51.29)}
DIRK_AND_REF = {
    "fashion-mnist": (91.48, 92.10),
    "kuzushiji-mnist": (96.80, 98.31),
    "cifar10": (90.87, 94.25),
    "cifar100": (None, None),
    "lost.mat": (79.24, 79.24),
    "msrcv2.mat": (48.59, 49.91),
    "birdsong.mat": (74.52, 74.55),
}


def commands(folder):
    """Yield a name, the command and the published accuracy, if we have it."""

    def command(script, data, *flags):
        source = ["--data", data] if data in papers.DIRK else ["--data", str(Path(folder or "", data))]
        where = ["--folder", folder] if folder and data in papers.DIRK else []
        return re.sub(r"[^\w.]+", "-", " ".join([script, data, *flags])), [script, "--paper", *source, *where, *flags]

    for data, columns in papers.FREDIS.items():
        published = dict(zip(FREDIS_COLUMNS, FREDIS.get(data, ()), strict=False))
        for missing, flip in columns:
            rates = "--missing-rate", str(missing), "--flip-rate", str(flip)
            yield *command("fredis", data, *rates), published.get((missing, flip))
    for data, figures in DIRK_AND_REF.items():
        for weight, figure in zip("01", figures, strict=True):
            yield *command("dirk", data, "--ref-weight", weight), figure


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    flags.add_argument("--folder", help="where the image files and the .mat tables are")
    flags.add_argument("--out", default="runs", help="a folder for the checkpoints")
    flags.add_argument("--only", default="", help="keep the runs whose checkpoint's name holds this")
    flags.add_argument("--run", action=argparse.BooleanOptionalAction, default=torch.cuda.is_available())
    args, rest = flags.parse_known_args(argv)
    results, failures = [], []
    for name, (script, *options), published in commands(args.folder):
        if args.only not in name:
            continue
        options += [*rest, "--resume", str(Path(args.out, "-".join([name, *rest]).replace("/", "-") + ".pt"))]
        note = f"  # published: {published:.2f}" if published else ""
        print(f"python examples/{script}.py {shlex.join(options)}{note}", flush=True)
        if args.run:
            try:
                results.append(f"{name}: {100 * importlib.import_module(script).main(options):.2f}{note}")
            except SystemExit as error:  # most often its data is absent, which should not stop the others
                failures.append(f"{name} did not run: {error}")
    print(*results if args.run else ["# Nothing was run. That takes a GPU, or --run."], sep="\n")
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
