"""The papers' stronger views, from kornia. They work on a batch, on its device."""

import torch

try:
    import kornia.augmentation as K
except ImportError as error:
    raise SystemExit('The papers\' views need kornia, and so Python 3.11: pip install "pllkit[examples]".') from error

ROWS_PER_POLICY = 16  # kornia draws one policy for all the images of a call, where the papers draw one for each


def on_pixels(data, *steps):
    """Chain steps that expect pixels from 0 to 1 into a view of standardised images."""
    mean, spread = (torch.as_tensor(part / 255, dtype=torch.float32, device=data.x.device) for part in data.scale)

    @torch.no_grad()
    def view(x):
        pixels = (x * spread + mean).clamp(0, 1).contiguous()
        for step in steps:
            pixels = step(pixels)
        return (pixels - mean) / spread

    return view


def in_groups(policy):
    return lambda pixels: torch.cat([policy(group) for group in pixels.split(ROWS_PER_POLICY)])


def use_for_classifier(data):
    """Both papers mirror, shift by 4 pixels and cut out 16, and add AutoAugment on colour images."""
    data.mirror, data.shift, data.cutout = True, 4, 16
    if data.x.shape[1] == 3:
        data.policy = on_pixels(data, in_groups(K.auto.AutoAugment("cifar10")))


def for_vectors(data):
    """Return REF's views for the teacher's vector and for the student's."""
    crop = K.RandomResizedCrop(data.x.shape[2:], scale=(0.2, 1.0), cropping_mode="resample"), K.RandomHorizontalFlip()
    if data.x.shape[1] == 1:
        return on_pixels(data, *crop), on_pixels(data, *crop, K.ColorJitter(0.4, 0.4, p=0.8))
    recolour = K.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8), K.RandomGrayscale(p=0.2)
    return on_pixels(data, *crop, *recolour), on_pixels(data, *crop, in_groups(K.auto.RandAugment(3, 5)))
