"""Reads MNIST-style IDX files, CIFAR's published layouts, and photos. Each reader returns uint8 images and labels."""

import csv
import gzip
import io
import math
import pickle
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import scipy.io
from PIL import Image, ImageOps

SOURCES = {
    "fashion-mnist": "Run `apt-get install dataset-fashion-mnist`, or download the four IDX files from"
    " https://github.com/zalandoresearch/fashion-mnist",
    "kuzushiji-mnist": "Download the four IDX files from https://github.com/rois-codh/kmnist",
    "cifar10": "Download any version of CIFAR-10 from https://www.cs.toronto.edu/~kriz/cifar.html",
    "cifar100": "Download any version of CIFAR-100 from https://www.cs.toronto.edu/~kriz/cifar.html",
}
PHOTOS = (
    "--folder is a folder or a zip of photos. Its labels.csv has file, part (train, validation or test) and truth;"
    " a training row may have candidates, joined by |, beside its truth or in place of it"
)
DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"
# The folders that archives and other tools make, for where one folder holds several data sets.
SUBFOLDERS = {
    "fashion-mnist": ("fashion-mnist", "FashionMNIST/raw"),
    "kuzushiji-mnist": ("kuzushiji-mnist", "kmnist", "KMNIST/raw"),
    "cifar10": ("cifar-10-batches-py", "cifar-10-batches-bin", "cifar-10-batches-mat"),
    "cifar100": ("cifar-100-python", "cifar-100-binary", "cifar-100-matlab"),
}


def fetch(name, folder, file_names):
    """The name and bytes of the first of these files in the folder, its usual subfolders or a CIFAR archive."""
    for path in (Path(folder, sub, file) for sub in (*SUBFOLDERS[name], "") for file in file_names):
        if path.is_file():
            return str(path), path.read_bytes()
    for path in sorted(Path(folder).glob(f"{name.replace('cifar', 'cifar-')}-*.tar*")):
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and Path(member.name).name in file_names:
                    return f"{path}/{member.name}", archive.extractfile(member).read()
    raise SystemExit(f"Found no {file_names[0]} in {folder}. {SOURCES[name]}, and pass the folder as --folder.")


def parse_idx(content):
    content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
    if content[:3] != b"\0\0\x08":
        raise ValueError("it is not an IDX file of bytes")
    shape = np.frombuffer(content, ">u4", content[3], 4).tolist()
    values = np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape))
    if len(values) != math.prod(shape):
        raise ValueError(f"its header promises {math.prod(shape)} values and it holds {len(values)}")
    return values.reshape(shape)


class ArraysOnly(pickle.Unpickler):
    """CIFAR's Python version is a pickle. This one can build NumPy arrays and can run nothing else."""

    def find_class(self, module, name):
        if (module, name) in (("numpy", "ndarray"), ("numpy", "dtype"), ("_codecs", "encode")):
            return super().find_class(module, name)
        if module.startswith("numpy.") and name == "_reconstruct":
            return np.empty(0).__reduce__()[0]
        if module.startswith("numpy.") and name == "_frombuffer":
            return np.empty(0).__reduce_ex__(5)[0]
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which no CIFAR file does")


def parse_cifar(source, content, fine):
    if source.endswith(".bin"):
        records = np.frombuffer(content, np.uint8).reshape(-1, 3073 + fine)
        pixels, labels = records[:, -3072:], records[:, -3073]
    else:
        file = io.BytesIO(content)
        batch = scipy.io.loadmat(file) if source.endswith(".mat") else ArraysOnly(file, encoding="latin1").load()
        batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in batch.items()}
        pixels, labels = batch["data"], batch["fine_labels" if fine else "labels"]
    return pixels.reshape(-1, 3, 32, 32), np.ravel(labels)


def read(name, folder, part):
    """Return the images ``[N, C, H, W]`` and labels ``[N]`` of the "train" or "test" part."""
    if folder is None and name != "fashion-mnist":
        raise SystemExit(f"--data {name} needs --folder. {SOURCES[name]}.")
    source = folder = folder or DEBIAN_FOLDER
    try:
        if name.startswith("cifar"):
            stems = ["test_batch"] if part == "test" else [f"data_batch_{number}" for number in range(1, 6)]
            batches = []
            for stem in [part] if name == "cifar100" else stems:
                source, content = fetch(name, folder, [stem, f"{stem}.bin", f"{stem}.mat"])
                batches.append(parse_cifar(source, content, name == "cifar100"))
            images, labels = map(np.concatenate, zip(*batches, strict=True))
        else:
            arrays = []
            for kind, dimensions in (("images", 3), ("labels", 1)):
                stem = f"{'t10k' if part == 'test' else part}-{kind}"
                names = [f"{stem}{dash}idx{dimensions}-ubyte{end}" for dash in "-." for end in (".gz", "")]
                source, content = fetch(name, folder, names)
                arrays.append(parse_idx(content))
            images, labels = arrays[0][:, None], arrays[1]
        if images.ndim != 4 or labels.shape != images.shape[:1]:
            raise ValueError(f"it has labels of shape {labels.shape} for images of shape {images.shape}")
    except (
        EOFError, IndexError, KeyError, OSError, ValueError,
        pickle.UnpicklingError, scipy.io.matlab.MatReadError, tarfile.TarError, zlib.error,
    ) as error:  # fmt: skip
        raise SystemExit(f"Cannot read {source}: {error}. {SOURCES[name]}.") from error
    return images, labels


def parse_photo_labels(content):
    lines = content.decode("utf-8-sig").splitlines() or [""]
    names, *table = ([cell.strip() for cell in row] for row in csv.reader(lines, csv.Sniffer().sniff(lines[0], ",;\t")))
    rows = [dict(zip(map(str.lower, names), cells, strict=False)) for cells in table if any(cells)]
    for number, row in enumerate(rows, 1):
        is_labelled = row.get("truth") or (row.get("candidates") and row.get("part") == "train")
        if not (row.get("file") and is_labelled and row.get("part") in ("train", "validation", "test")):
            raise ValueError(f"row {number} of labels.csv is {row}")
    return rows


def read_photo(path, size):
    """The pixels ``[3, H, W]``, upright. With a ``size``, the photo is cropped to a square and scaled."""
    with path.open("rb") as file:
        photo = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
    if size:
        photo = ImageOps.fit(photo, (size, size))
    return np.asarray(photo).transpose(2, 0, 1)


def read_photos(folder, parts, size=None):
    """Return, for each of these parts, its images and its rows of labels.csv."""
    found = []
    try:
        root = Path(folder) if Path(folder).is_dir() else zipfile.Path(folder)
        table = parse_photo_labels((root / "labels.csv").read_bytes())
        for part in parts:
            rows = [row for row in table if row["part"] == part]
            if not rows:
                raise ValueError(f"it needs rows of the parts {' and '.join(parts)}")
            images = [read_photo(root / row["file"], size) for row in rows]
            if len({image.shape for image in images}) > 1:
                raise ValueError("its photos differ in size, so pass --size")
            found.append((np.stack(images), rows))
    except (KeyError, OSError, ValueError, csv.Error, zipfile.BadZipFile) as error:
        raise SystemExit(f"Cannot read {folder}: {error}. {PHOTOS}.") from error
    return found
