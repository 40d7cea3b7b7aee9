"""Random views of a whole batch at once, on its device. Rows of a feature table get noise instead."""

import torch

# The growing view, as tuned on CIFAR-10's held-out images.
GROWTH = (0.35, 0.5), (0.7, 0.75), (1, 1)  # until this share of a run, this scale: early epochs need steps, not detail
JITTER = 0.4  # of zoom and colour: more delays memorising the sets, but at 0.6 a small network learns too slowly
LEAST_AREA, GREY_SHARE = 0.2, 0.2  # of the cropped view, as in REF's
STRETCH, DRIFT = 0.1, 3 / 32  # of a window, as shares of its side
TINT = 0.3  # against brightness: a colour says more about the class than the light does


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


def _within(reach, x, *shape):
    """Numbers between ``-reach`` and ``reach``, for each image."""
    return reach * (2 * torch.rand(len(x), *shape, device=x.device) - 1)


def zoom(x, size, strength, may_mirror):
    """A random window of each image, resampled to ``size``. It is more often smaller than the image than larger."""
    scales = (_within(strength, x, 1) - strength / 2 + _within(STRETCH, x, 2)).exp()
    return _resample(x, size, scales, _within(2 * DRIFT, x, 2), may_mirror)


def _resample(x, size, scales, centres, may_mirror):
    """One window of each image, by its half sides and its centre, each ``[B, 2]``. An image spans -1 to 1."""
    windows = torch.cat([scales.diag_embed(), centres[..., None]], -1)
    grid = torch.nn.functional.affine_grid(windows, (*x.shape[:2], *size), align_corners=False)
    x = torch.nn.functional.grid_sample(x, grid, padding_mode="reflection", align_corners=False)
    return mirror(x) if may_mirror else x


def recolour(x, strength):
    """Change the saturation, contrast, brightness and tint of each standardised image."""
    grey = x.mean(1, keepdim=True)
    x = grey + (x - grey) * (1 + _within(2 * strength, x, 1, 1, 1))
    x = x * _within(strength, x, 1, 1, 1).exp()
    return x + _within(strength, x, 1, 1, 1) + _within(TINT * strength, x, x.shape[1], 1, 1)


def growing(x, data, done, jitter):
    """A zoomed and recoloured view, whose size and ``jitter`` go by the share of the run that is ``done``."""
    stage = next(number for number, (until, _) in enumerate(GROWTH) if done < until)
    _, scale = GROWTH[stage]
    size = [min(side, int(scale * side) + 1) for side in x.shape[2:]]  # the whitening layer takes one pixel off
    return recolour(zoom(x, size, jitter[stage], data.mirror), jitter[stage])


def cropped(x, data):
    """The view for REF's vectors: as little as a fifth of each image, recoloured, and sometimes grey."""
    if x.ndim == 2:
        return strong(x, data)
    areas = torch.empty(len(x), 1, device=x.device).uniform_(LEAST_AREA, 1)
    scales = (areas.sqrt() * _within(STRETCH, x, 2).exp()).clamp_max(1)
    x = recolour(_resample(x, x.shape[2:], scales, (1 - scales) * _within(1, x, 2), data.mirror), JITTER)
    turns_grey = torch.rand(len(x), 1, 1, 1, device=x.device) < GREY_SHARE
    return torch.where(turns_grey, x.mean(1, keepdim=True), x)


def three_views(x, data):
    """One weak view and two strong ones, as one batch ``[3 * B, ...]``."""
    return torch.cat([weak(x, data), strong(x, data), strong(x, data)])
