"""From photos and their sets to a test score, on frozen DINOv2 vectors and by fine-tuning its last block.

It prints a Markdown table of several methods. Photos that come without candidates get sets made for them.
"""

import copy
from dataclasses import replace

import data as data_sets
import dinov2
import harness
import models
import torch
from torch import nn

from pllkit import CandidateSet

METHODS = {"CC": "cc", "DIRK": "dirk", "FREDIS": "fredis", "`LabelUpdater`": "label_updater", "clean labels": "ce"}
DROPPED = 0.1  # of the channels, in a strong view


class Standardise(nn.Module):
    def __init__(self, vectors):
        super().__init__()
        spread = vectors.std(0)
        self.register_buffer("mean", vectors.mean(0))
        self.register_buffer("spread", torch.where(spread > 0, spread, 1))

    def forward(self, vectors):
        return (vectors - self.mean) / self.spread


class Tuning(harness.Run):
    """Trains a copy of ``body`` and a linear classifier, on what the frozen layers made of each photo."""

    def __init__(self, args, data, body, width):
        super().__init__(args, data)
        self.body = body
        self.width = width

    def network(self):
        network = models.Network(copy.deepcopy(self.body), self.width, self.data.num_classes)
        nn.init.zeros_(network.classifier.weight)  # so that the first predictions have no favourite
        nn.init.zeros_(network.classifier.bias)
        return network.train()

    def view(self, x, strength):
        """The photos were encoded once, so a view is of the encoding. All tokens of a photo lose the same channels."""
        if strength == "weak":
            return x
        kept = x.new_ones(len(x), *[1] * (x.ndim - 2), x.shape[-1])
        return x * nn.functional.dropout(kept, DROPPED)

    def optimizers(self, method):
        groups = [
            {"params": list(method.network.classifier.parameters())},
            {"params": list(method.network.body.parameters()), "share": self.args.block_share},
        ]
        return {"adam": torch.optim.AdamW(groups, weight_decay=self.args.weight_decay, fused=True)}


def encode(backbone, x, scale, size):
    mean, spread = (torch.as_tensor(part, dtype=torch.float32) for part in scale)
    if x.ndim != 4:
        raise SystemExit("DINOv2 needs images: pass --data photos --folder FOLDER, or the name of a set of images.")
    return backbone.encode(x * spread + mean, size)


def score(args, data, body, vectors, title):
    name = METHODS[title]
    if title == "clean labels":
        data = replace(data, candidates=CandidateSet.from_labels(data.labels, num_classes=data.num_classes))
    settings = {"features": vectors} if name == "label_updater" else {}
    return Tuning(args, data, body, vectors.shape[1]).train(name, **settings)


def main(argv=None):
    flags = harness.parser(__doc__, data="photos", size=112, epochs=10, batch_size=64, lr=2e-3, weight_decay=0.05)
    flags.set_defaults(clean_model="linear")
    flags.add_argument("--backbone", default="facebook/dinov2-small", help="on the Hugging Face Hub, or a folder")
    flags.add_argument("--block-share", type=float, default=0.01, help="of the learning rate, for the last block")
    args = flags.parse_args(argv)
    if args.resume:
        flags.error("this script trains many times, and keeps no checkpoint")

    photos = data_sets.read(args)
    backbone = dinov2.Backbone(args.backbone, torch.device(args.device), args.bfloat16)
    tokens, vectors = encode(backbone, photos.x, photos.scale, args.size)
    test_tokens, test_vectors = encode(backbone, photos.test_x, photos.scale, args.size)
    standardise = Standardise(vectors)
    frozen = replace(photos, x=standardise(vectors), test_x=standardise(test_vectors))
    if frozen.candidates is None:
        frozen.candidates = data_sets.draw_sets(frozen, args)
    ways = {
        "frozen": (frozen, nn.Identity()),
        "last block": (replace(frozen, x=tokens, test_x=test_tokens), nn.Sequential(backbone.last_block, standardise)),
    }

    titles = [title for title in METHODS if title != "clean labels" or photos.labels is not None]
    table = {way: {title: score(args, *ways[way], vectors, title) for title in titles} for way in ways}
    print("| |", " | ".join(titles), "|")
    print("|---" * (1 + len(titles)) + "|")
    for way, scores in table.items():
        print(f"| {way} |", " | ".join(f"{100 * accuracy:.1f}" for accuracy in scores.values()), "|")
    return table


if __name__ == "__main__":
    main()
