"""Turns texts and images into vectors, and proposes candidates from the names of the classes."""

from typing import TYPE_CHECKING

from pllkit._extras import needs_extra, on_first_use

with needs_extra("pllkit.encoders", "encoders"):
    from pllkit.encoders._encoder import ImageEncoder, TextEncoder, _from_state
    from pllkit.encoders._propose import propose, rank_names

if TYPE_CHECKING:
    from pllkit.encoders._images import as_jpeg
else:  # tfidf does without Pillow
    __getattr__ = on_first_use(__name__, "ImageEncoder", {"as_jpeg": "_images"}, "encoders")

__all__ = ["ImageEncoder", "TextEncoder", "propose"]
