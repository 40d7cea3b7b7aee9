"""A folder of photos, in which each subfolder is a class."""

from pathlib import Path

import pandas as pd

from pllkit.io._errors import ContentError, Notes
from pllkit.io._table import Table

IMAGE = "image"  # the column of their paths
_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


def photos_in(path: str | Path) -> list[Path]:
    """Their paths within the folder. A file has none, and nor has a folder of Parquet parts."""
    folder = Path(path).expanduser()
    files = sorted(file.relative_to(folder) for file in folder.glob("**/*"))
    if any(file.suffix.lower() in (".parquet", ".pq") for file in files):
        return []
    shown = (file for file in files if not any(part.startswith(".") for part in file.parts))
    return [file for file in shown if file.suffix.lower() in _SUFFIXES]


def read_photos(folder: Path, photos: list[Path], notes: Notes) -> Table:
    """The paths start beside the folder, as they would in a table that lay there."""
    if deep := [photo for photo in photos if len(photo.parts) > 2]:
        raise ContentError(
            f"{deep[0]} lies several folders deep, so its class is in doubt. Pass the folder that has a subfolder for"
            " each class, or a table of the photos."
        )
    paths = [(folder.resolve().name / photo).as_posix() for photo in photos]
    frame = pd.DataFrame({IMAGE: paths, "labels": [list(photo.parent.parts) for photo in photos]})
    return Table(frame, lambda row: f"the photo {paths[row]}", notes)
