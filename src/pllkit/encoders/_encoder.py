"""The two public encoders, and their saved form."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pllkit._machine import check_device
from pllkit._storage import Arrays, check_version
from pllkit._stored import upgrade_encoder
from pllkit.encoders._common import Place, Vectors, as_list, as_texts, numbered
from pllkit.encoders._pretrained import RECIPE, Pretrained

if TYPE_CHECKING:
    import torch

    from pllkit.encoders._tfidf import Tfidf

TFIDF = "tfidf"
_VERSION = 2
_PINNED = ("revision", "weights", "settings")


class _Encoder:
    kind: ClassVar[str]
    _default: ClassVar[str]

    def __init__(
        self,
        name: str | os.PathLike[str] | None = None,
        *,
        device: "str | torch.device | None" = None,
        cache: bool = True,
    ) -> None:
        name = self._default if name is None else name
        if not isinstance(name, (str, os.PathLike)):
            raise TypeError(f"the encoder's name must be a name on the hub or a folder, got {type(name).__name__}.")
        if name == "":
            raise ValueError("the encoder's name is empty; expected a name on the hub or a folder.")
        if name == TFIDF and self.kind != "text":
            raise ValueError(f"the tfidf encoder takes only texts; images need a model such as {self._default}.")
        check_device(device)
        if not isinstance(name, str) or (name != TFIDF and (name.startswith((".", "~")) or os.path.isdir(name))):
            name = os.path.abspath(os.path.expanduser(name))
        self._model = Pretrained(name, self.kind, device, cache)
        self._tfidf: Tfidf | None = None

    @property
    def name(self) -> str:
        """The name on the hub, the folder as an absolute path, or ``"tfidf"``."""
        return self._model.name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def _state(self) -> tuple[dict[str, Any], Arrays]:
        """Return JSON values and arrays, from which ``_from_state`` makes an encoder that gives the same vectors."""
        vocabulary, arrays = (None, {}) if self._tfidf is None else self._tfidf.state()
        model = {key: getattr(self._model, key) for key in ("name", *_PINNED, "names", "recipe")}
        return {"version": _VERSION, "kind": self.kind, **model, "vocabulary": vocabulary}, arrays

    def _restore(self, values: Mapping[str, Any], arrays: Mapping[str, Any], device: Any, cache: bool) -> None:
        check_version("the saved encoder", values.get("version"), _VERSION)
        values = upgrade_encoder(values)
        name = values.get("name")
        if not isinstance(name, str) or not name or (name == TFIDF and self.kind != "text"):
            raise ValueError(f"the saved encoder is damaged: its name is {name!r:.60}.")
        for key in _PINNED:
            digest = values.get(key)
            if digest is not None and not (isinstance(digest, str) and re.fullmatch("[0-9a-f]{40,64}", digest)):
                raise ValueError(f"the saved encoder is damaged: it gives its {key} as {digest!r:.60}.")
        self._model, self._tfidf = Pretrained(name, self.kind, device, cache), None
        names = values["names"]
        recipe = values["recipe"]
        check_version("the saved encoder's recipe", recipe, RECIPE)
        if not isinstance(names, list | None):
            raise ValueError(f"the saved encoder is damaged: it gives its files as {names!r:.60}.")
        vars(self._model).update({key: values.get(key) for key in _PINNED}, names=names, recipe=recipe)
        if name == TFIDF and (arrays or values.get("vocabulary") is not None):
            from pllkit.encoders._tfidf import Tfidf

            self._tfidf = Tfidf.from_state(values.get("vocabulary"), arrays)

    def __getstate__(self) -> tuple[Any, ...]:
        return *self._state(), self._model.device, self._model.cache

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._restore(*state)


class TextEncoder(_Encoder):
    """Turns texts into vectors, with a pretrained model or with ``"tfidf"``, which downloads nothing.

    A model is loaded only once some text is not in the cache. The vectors are those of sentence-transformers.
    Its own code is never run, and its weights must be safetensors. ``"tfidf"`` learns its terms from the first call
    of :meth:`encode`, and keeps them from then on.

    Args:
        name: A name on the Hugging Face hub, a folder, or ``"tfidf"``. By default
            ``sentence-transformers/all-MiniLM-L6-v2``.
        device: Where the model runs; by default a GPU if there is one.
        cache: Whether to keep a model's vectors on disk, in the user's cache folder or in ``PLLKIT_CACHE``.

    Example:
        >>> vectors = TextEncoder("tfidf").encode(["my card was lost", "I lost the card", "what are your fees?"])
        >>> bool(vectors[0] @ vectors[1] > vectors[0] @ vectors[2])
        True
    """

    kind = "text"
    _default = "sentence-transformers/all-MiniLM-L6-v2"

    def encode(self, items: Iterable[str | None], *, progress: bool = False, place: Place | None = None) -> Vectors:
        """Return float32 ``[N, D]`` with rows of length 1, or ``[0, 0]`` for no texts.

        Args:
            items: The texts. A missing value counts as a blank text.
            progress: Show a bar with the time left.
            place: Names a row, counted from 0, in an error. By default ``"row 7"``.
        """
        texts = as_texts("items", items, place or numbered)
        if not texts:
            return np.zeros((0, 0), np.float32)
        if self.name != TFIDF:
            return self._model.encode(texts, progress, place or numbered)
        from pllkit.encoders._tfidf import Tfidf

        self._tfidf = self._tfidf or Tfidf.learn(texts)
        return self._tfidf.encode(texts, progress)

    def _knows_nothing(self, texts: list[str], vectors: Vectors) -> Any:
        """Which texts are blank or, for ``tfidf``, have no known term, going by their ``vectors``."""
        if self._tfidf is None:
            return np.array([not text.strip() for text in texts], bool)
        return np.equal(vectors, self.encode([""])).all(1)


class ImageEncoder(_Encoder):
    """Turns image files into vectors, with a pretrained model.

    An image is turned as its EXIF data says, and what is transparent becomes white. The model is loaded only once
    some image is not in the cache. Its own code is never run, and its weights must be safetensors.

    Args:
        name: A name on the Hugging Face hub, or a folder. By default ``facebook/dinov2-small``.
        device: Where the model runs; by default a GPU if there is one.
        cache: Whether to keep the vectors on disk, in the user's cache folder or in ``PLLKIT_CACHE``.

    Example:
        >>> ImageEncoder().encode(["no-such-photo.jpg"])
        Traceback (most recent call last):
        ValueError: row 0: the image no-such-photo.jpg does not exist.
    """

    kind = "image"
    _default = "facebook/dinov2-small"

    def encode(
        self, items: Iterable[str | os.PathLike[str]], *, progress: bool = False, place: Place | None = None
    ) -> Vectors:
        """Return float32 ``[N, D]`` with rows of length 1, or ``[0, 0]`` for no images.

        Args:
            items: The paths of the images. One that is missing or broken raises a ``ValueError``.
            progress: Show a bar with the time left.
            place: Names a row, counted from 0, in an error. By default ``"row 7"``.
        """
        place, paths = place or numbered, as_list("items", items)
        for row, path in enumerate(paths):
            if not isinstance(path, (str, os.PathLike)):
                raise TypeError(f"items must hold the paths of images, but {place(row)} holds {path!r:.60}.")
        if not paths:
            return np.zeros((0, 0), np.float32)
        return self._model.encode([Path(os.path.expanduser(path)) for path in paths], progress, place)


def _from_state(values: Any, arrays: Mapping[str, Any], *, device: Any = None) -> TextEncoder | ImageEncoder:
    """Undo ``encoder._state()``. The state may come from anyone, so all of it is checked."""
    if not isinstance(values, Mapping) or values.get("kind") not in ("text", "image"):
        raise ValueError("the saved encoder is damaged: it takes neither texts nor images.")
    check_device(device)
    encoder = TextEncoder() if values["kind"] == "text" else ImageEncoder()
    encoder._restore(values, arrays, device, cache=True)
    return encoder
