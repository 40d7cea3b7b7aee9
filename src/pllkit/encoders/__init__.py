"""Turns texts and images into vectors, and proposes candidates from the names of the classes."""

from pllkit._extras import needs_extra

with needs_extra("pllkit.encoders", "encoders"):
    from pllkit.encoders._encoder import ImageEncoder, TextEncoder
    from pllkit.encoders._encoder import _from_state as _from_state
    from pllkit.encoders._propose import propose

__all__ = ["ImageEncoder", "TextEncoder", "propose"]
