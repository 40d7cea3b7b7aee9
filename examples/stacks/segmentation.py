"""Segmentation from coarse and partial pixel labels, on made-up pictures of coloured patches."""

import argparse

import torch
from torch import nn
from tqdm import trange

from pllkit import CandidateSet, CcLoss

CLASSES = ["road", "grass", "car", "bus"]
# What a pixel of a label image can say: a class, a coarse group, or that nobody looked.
MARKS = CandidateSet.from_groups(
    [*CLASSES, "ground", "vehicle"], {"ground": ["road", "grass"], "vehicle": ["car", "bus"]}, classes=CLASSES
)
IGNORED = 255


def pictures(count):
    """Return images ``[N, 3, H, W]``, their true classes ``[N, H, W]`` and their label images."""
    truth = torch.randint(4, (count, 4, 4)).repeat_interleave(6, 1).repeat_interleave(6, 2)
    colours = torch.tensor([[0.4, 0.4, 0.4], [0.1, 0.8, 0.1], [0.9, 0.1, 0.1], [0.9, 0.8, 0.1]])
    images = colours[truth].movedim(-1, 1) + 0.2 * torch.randn(count, 3, 24, 24)
    marks = torch.where(torch.rand(count, 1, 1) < 0.1, truth, 4 + truth // 2)  # nine images in ten are coarse
    return images, truth, marks.masked_fill(torch.rand(truth.shape) < 0.3, IGNORED)


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--steps", type=int, default=200)
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = flags.parse_args(argv)
    torch.manual_seed(args.seed)
    model = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 4, 1)).to(args.device)
    optimizer, loss_fn = torch.optim.Adam(model.parameters(), 2e-2), CcLoss(dim=1)

    for _ in trange(args.steps):
        images, _, marks = (part.to(args.device) for part in pictures(16))
        labelled = marks != IGNORED
        mask = MARKS[marks * labelled] & labelled[..., None]  # [B, H, W, K]; an ignored pixel has no candidate
        loss_fn(model(images), mask.movedim(-1, 1)).backward()  # both [B, K, H, W]
        optimizer.step()
        optimizer.zero_grad()

    images, truth, _ = pictures(64)
    accuracy = (model(images.to(args.device)).argmax(1).cpu() == truth).float().mean().item()
    print(f"pixel accuracy {accuracy:.2%}")
    return accuracy


if __name__ == "__main__":
    main()
