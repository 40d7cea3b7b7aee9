"""Running an example, and small image files for it."""

import gzip
import importlib
import pickle

import numpy as np
import scipy.io


def run(command):
    script, *flags = command.split()
    return importlib.import_module(script).main([*flags, "--device", "cpu"])


def write_idx(folder, compress):
    images = np.random.default_rng(0).integers(256, size=(20, 28, 28), dtype=np.uint8)
    for part in ("train", "t10k"):
        for kind, array in (("images", images), ("labels", np.arange(20, dtype=np.uint8) % 10)):
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            name = f"{part}-{kind}-idx{array.ndim}-ubyte"
            (folder / (name + ".gz" * compress)).write_bytes(gzip.compress(content) if compress else content)
    return images[:, None]


def write_cifar(folder, name, layout):
    pixels, labels = np.random.default_rng(0).integers(256, size=(10, 3072), dtype=np.uint8), np.arange(10)
    fine = name == "cifar100"
    folder.mkdir(exist_ok=True)
    for stem in ["train", "test"] if fine else [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        key = "fine_labels" if fine else "labels"
        if layout == "binary":
            records = np.column_stack([*[labels // 5] * fine, labels, pixels]).astype(np.uint8)
            (folder / f"{stem}.bin").write_bytes(records.tobytes())
        elif layout == "matlab":
            scipy.io.savemat(folder / f"{stem}.mat", {"data": pixels, key: labels[:, None]})
        else:
            (folder / stem).write_bytes(pickle.dumps({b"data": pixels, key.encode(): labels.tolist()}, 2))
    return pixels.reshape(10, 3, 32, 32)


def files(folder, name):
    write_cifar(folder, name, "binary") if name.startswith("cifar") else write_idx(folder, compress=False)
    return f"--data {name} --folder {folder} --limit 4"


def load(flags):
    return importlib.import_module("data").load(importlib.import_module("harness").parser("").parse_args(flags.split()))
