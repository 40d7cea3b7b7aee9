"""DIRK on a pretrained backbone, from a folder of images and a table with a file name and candidates in each row.

This is how to run CUB-200, Flower or Pet. A fifth of the rows is held out. If the table has true labels, they are
used for the final score alone.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps
from tqdm import trange

import pllkit
from pllkit import DirkLoss, EmaTeacher, IndexedDataset, metrics

MEAN, SPREAD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class Images(torch.utils.data.Dataset):
    def __init__(self, paths, size):
        self.paths, self.size = paths, size

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        with Image.open(self.paths[row]) as image:
            pixels = np.array(ImageOps.fit(ImageOps.exif_transpose(image).convert("RGB"), (self.size, self.size)))
        return (torch.from_numpy(pixels).permute(2, 0, 1) / 255 - MEAN) / SPREAD


class Classifier(torch.nn.Module):
    def __init__(self, name, num_classes):
        super().__init__()
        self.backbone = transformers.AutoModel.from_pretrained(name)
        self.head = torch.nn.Linear(self.backbone.config.hidden_size, num_classes)
        torch.nn.init.zeros_(self.head.weight)  # so that the first teacher has no favourite

    def forward(self, images):
        return self.head(self.backbone(images).pooler_output)


def view(images):
    return torch.where(torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5, images.flip(-1), images)


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("table", type=Path, help="any file that pllkit.io.read takes")
    flags.add_argument("--folder", type=Path, help="where the images are; by default beside the table")
    flags.add_argument("--file-column", default="file")
    flags.add_argument("--candidates", help="the column of candidates, if the reader cannot tell")
    flags.add_argument("--model", default="facebook/dinov2-small", help="a name on the Hugging Face Hub, or a folder")
    flags.add_argument("--size", type=int, default=224, help="pixels a side")
    flags.add_argument("--epochs", type=int, default=10)
    flags.add_argument("--batch-size", type=int, default=32)
    flags.add_argument("--momentum", type=float, default=0.9, help="of the teacher; 0.99 for thousands of steps")
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = flags.parse_args(argv)
    torch.manual_seed(args.seed)

    data = pllkit.io.read(args.table, candidates=args.candidates)
    if data.table is None or args.file_column not in data.table:
        flags.error(f"{args.table} has no column {args.file_column!r}; name the right one with --file-column")
    paths = np.array([(args.folder or args.table.parent) / name for name in data.table[args.file_column]])
    if missing := [str(path) for path in paths if not path.is_file()]:
        flags.error(f"{len(missing)} images do not exist, such as {missing[0]}; is --folder right?")
    held, train = np.split(np.random.default_rng(args.seed).permutation(len(paths)), [len(paths) // 5])
    candidates = data.candidates.take(train)

    model = Classifier(args.model, candidates.num_classes).to(args.device).train()
    teacher, loss_fn = EmaTeacher(model, args.momentum), DirkLoss()
    optimizer = torch.optim.AdamW(
        [{"params": model.backbone.parameters(), "lr": 5e-6}, {"params": model.head.parameters(), "lr": 1e-3}]
    )
    loader = torch.utils.data.DataLoader(IndexedDataset(Images(paths[train], args.size)), args.batch_size, shuffle=True)
    for _ in trange(args.epochs):
        for index, images in loader:
            images = images.to(args.device)
            loss_fn(model(view(images)), teacher(view(images)), candidates[index].to(args.device)).backward()
            optimizer.step()
            optimizer.zero_grad()
            teacher.update()

    loader = torch.utils.data.DataLoader(Images(paths[held], args.size), args.batch_size)
    with torch.no_grad():
        logits = torch.cat([model.eval()(images.to(args.device)).cpu() for images in loader]).numpy()
    scores = {"covering rate": metrics.covering_rate(logits, data.candidates.take(held))}
    if data.truth is not None:
        scores["accuracy"] = (logits.argmax(1) == data.truth[held])[data.truth[held] >= 0].mean()
    print(", ".join(f"held-out {name} {score:.2%}" for name, score in scores.items()))
    return scores


if __name__ == "__main__":
    main()
