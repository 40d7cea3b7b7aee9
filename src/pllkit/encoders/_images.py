"""Reads image files as a person sees them: upright, in colour and on white."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

import numpy as np

from pllkit._extras import needs_extra

with needs_extra("ImageEncoder", "encoders"):
    from PIL import Image, ImageOps, UnidentifiedImageError

_HOT = 2  # a lone pixel that is this many times as bright as any two neighbours is a fault of the sensor
_LONGEST_RATIO = 32  # models scale the short side up, which would blow a thin strip up to gigabytes


def check_image(path: Path, place: str) -> None:
    """Find the faults that show without decoding."""
    with _opened(path, place) as image:
        image.verify()


def read_image(path: Path, place: str, least_side: int | None = None) -> Image.Image:
    """With ``least_side``, a large JPEG is decoded no larger than that needs, and hot pixels are ignored."""
    with _opened(path, place) as image:
        if least_side:
            image.draft(None, (least_side, least_side))
        image.load()
        with suppress(Exception):  # it turns the pixels first, and then fails to write back any mistyped tag
            ImageOps.exif_transpose(image, in_place=True)
        longest = _LONGEST_RATIO * min(image.size)
        if max(image.size) > longest:
            image = ImageOps.fit(image, (min(image.width, longest), min(image.height, longest)))
        if image.mode == "F" or image.mode.startswith("I"):
            return _eight_bits(image, bool(least_side)).convert("RGB")
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")


def as_jpeg(path: Path, side: int) -> bytes:
    """For a page, at most ``side`` pixels wide and high. It is drawn anew, so nothing else of the file gets there."""
    image = read_image(path, "the image", side)
    image.thumbnail((side, side))
    stream = BytesIO()
    image.save(stream, "JPEG", quality=85)
    return stream.getvalue()


@contextmanager
def _opened(path: Path, place: str) -> Iterator[Image.Image]:
    Image.init()
    formats = [name for name in Image.ID if name != "EPS"]  # PostScript is a program, which Pillow would have run
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about odd metadata and large images
            # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles it if it is rotated.
            with open(path, "rb") as file, Image.open(file, formats=formats) as image:
                yield image
    except Exception as error:  # Pillow's decoders raise errors of many types
        reason = "its format is unknown" if isinstance(error, UnidentifiedImageError) else str(error).rstrip(".")
        raise ValueError(f"{place}: {path} cannot be read as an image ({reason}).") from error


def _eight_bits(image: Image.Image, but_hot_pixels: bool) -> Image.Image:
    """Stretch deep grey levels over 0 to 255. Pillow would clip them, and scanners seldom use all 16 bits."""
    levels = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
    levels -= min(levels.min(), 0)
    white, of_neighbours = levels.max(), np.minimum(levels[1:, 1:], levels[:-1, :-1]).max(initial=0)
    if but_hot_pixels and 0 < _HOT * of_neighbours < white:
        white = of_neighbours
    return Image.fromarray((levels.clip(0, white) * 255 / (white or 1)).round().astype(np.uint8))
