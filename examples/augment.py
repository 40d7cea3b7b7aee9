"""Random views of a whole batch at once, on its device. Rows of a feature table get noise instead."""

import torch


def shift(x, pixels):
    """A random crop of each image after reflecting its border."""
    count, _, height, width = x.shape
    windows = torch.nn.functional.pad(x, [pixels] * 4, mode="reflect").unfold(2, height, 1).unfold(3, width, 1)
    top, left = torch.randint(2 * pixels + 1, (2, count), device=x.device)
    return windows[torch.arange(count, device=x.device), :, top, left]


def mirror(x):
    return torch.where(torch.rand(len(x), 1, 1, 1, device=x.device) < 0.5, x.flip(-1), x)


def cutout(x, size):
    """Blank a square of each image, centred anywhere in it."""

    def band(length):
        start = torch.randint(length, (len(x), 1), device=x.device) - size // 2
        places = torch.arange(length, device=x.device)
        return (places >= start) & (places < start + size)

    return x * ~(band(x.shape[2])[:, None, :, None] & band(x.shape[3])[:, None, None, :])


def weak(x, data):
    if x.ndim == 2:
        return x + 0.3 * torch.randn_like(x)
    return shift(mirror(x) if data.mirror else x, data.shift)


def strong(x, data):
    if x.ndim == 2:
        return torch.nn.functional.dropout(weak(x, data), 0.1)
    x = cutout(weak(x, data), data.cutout)
    return data.policy(x) if data.policy else x


def view(x, strength, data):
    return {"weak": weak, "strong": strong}[strength](x, data)


def mostly_strong(x, data):
    """A strong view of seven rows in ten, and a weak one of the rest."""
    count = round(0.7 * len(x))
    return torch.cat([strong(x[:count], data), weak(x[count:], data)])


def growing(x, done):
    """Shrink images by the share of the run that is ``done``: early epochs need many steps more than detail."""
    if done >= 0.7:
        return x
    scale = 0.5 if done < 0.3 else 0.75
    size = [int(scale * side) + 1 for side in x.shape[2:]]  # the whitening layer takes one pixel off
    return torch.nn.functional.interpolate(x, size, mode="bilinear")


def three_views(x, data):
    """One weak view and two strong ones, as one batch ``[3 * B, ...]``."""
    return torch.cat([weak(x, data), strong(x, data), strong(x, data)])
