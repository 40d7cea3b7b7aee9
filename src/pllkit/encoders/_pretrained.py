"""Embeds with a pretrained model whatever the cache lacks."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from pllkit._machine import check_device
from pllkit._storage import file_digest
from pllkit.encoders import _files
from pllkit.encoders._cache import Cache
from pllkit.encoders._common import Place, Vectors, progress_bar, unit_rows

RECIPE = 2  # raise it whenever the same model and item would give another vector; saved encoders keep theirs
_BATCH_IMAGES = 16
_BATCH_TEXTS = 64
_BATCH_CHARACTERS = 32_000  # with padding; it bounds the memory that long texts take
_SORTED_TEXTS = 4096  # are sorted by length at a time: little padding, and a pace steady enough to tell the time left


class Pretrained:
    """A model that is found and loaded only when needed, and that stays the same once it has given vectors.

    Attributes:
        revision: The commit on the hub, or ``None`` for a folder or before any use.
        weights: The digest of the weights, or ``None`` before any use.
        settings: The digest of its other files, likewise.
        names: The files in use, likewise. Any that appear later, as when a download is completed, are not read.
    """

    def __init__(self, name: str, kind: str, device: Any, cache: bool) -> None:
        self.name, self.kind, self.device, self.cache = name, kind, device, cache
        self.revision: str | None = None
        self.weights: str | None = None
        self.settings: str | None = None
        self.names: list[str] | None = None
        self.recipe = RECIPE
        self._files: _files.Files | None = None
        self._network: Any = None

    def encode(self, items: list[Any], progress: bool, place: Place) -> Vectors:
        keys = [self._key(item, row, place) for row, item in enumerate(items)]
        first_rows: dict[bytes, int] = {}
        for row, key in enumerate(keys):
            first_rows.setdefault(key, row)
        files = self._files or _files.find(self.name, self.revision, self.names)
        cache = self._cache(files)
        vectors = cache.get(list(first_rows))
        if len(vectors) < len(first_rows):
            if self.kind == "image":
                from pllkit.encoders._images import check_image

                for row in (row for key, row in first_rows.items() if key not in vectors):
                    check_image(items[row], place(row))
            if (loaded := self._load(progress)) != files:  # it has been downloaded or changed since
                files, cache = loaded, self._cache(loaded)
                vectors = cache.get(list(first_rows))
            rows = [row for key, row in first_rows.items() if key not in vectors]
            with progress_bar("Embedding", len(rows), self.kind, progress) as bar:
                for batch in self._batches(items, rows):
                    new = dict(zip([keys[row] for row in batch], self._embed(items, batch, place), strict=True))
                    cache.put(new.items())
                    vectors.update(new)
                    bar.update(len(batch))
        assert files is not None
        self._files, self.weights, self.settings, self.names = files, files.weights, files.settings, files.names
        self.revision = None if os.path.isabs(self.name) else files.folder.name
        return np.stack([vectors[key] for key in keys], dtype=np.float32)

    def _key(self, item: Any, row: int, place: Place) -> bytes:
        if self.kind == "text":
            return hashlib.sha256(item.encode()).digest()
        if not os.path.isfile(item):
            problem = "is not a file" if os.path.exists(item) else "does not exist"
            raise ValueError(f"{place(row)}: the image {item} {problem}.")
        try:
            return file_digest(Path(item))
        except OSError as error:
            raise ValueError(f"{place(row)}: the image {item} cannot be read ({error.strerror}).") from error

    def _cache(self, files: _files.Files | None) -> Cache:
        if files is None or self._changed(files):
            return Cache("", enabled=False)
        return Cache(f"{self.kind}-{self.recipe}-{files.weights[:20]}-{files.settings[:20]}", enabled=self.cache)

    def _changed(self, files: _files.Files) -> str | None:
        return next(
            (name for name in ("weights", "settings") if getattr(self, name) not in (None, getattr(files, name))), None
        )

    def _load(self, progress: bool) -> _files.Files:
        if self._network is None or self._files is None:
            from pllkit.encoders import _networks  # before any download, in case the extra is missing

            files = _files.fetch(self.name, self.revision, self.names, self.kind, progress)
            if changed := self._changed(files):
                raise ValueError(
                    f"the {changed} of {self.name!r} have changed or are missing since this encoder was first used, so"
                    " new vectors would not match the old ones. Put the old files back, or train again."
                )
            check_device(self.device)
            network = _networks.TextNetwork if self.kind == "text" else _networks.ImageNetwork
            try:
                with _networks.quiet(), files.alone() as folder:
                    self._network = network(folder, self.device or _networks.best_device(), self.recipe)
            except ImportError:
                raise
            except Exception as error:  # a damaged or foreign folder can fail in any way
                reason = _files.first_line(error).split(". ")[0].rstrip(".")
                raise ValueError(
                    f"the model {self.name!r} cannot embed {self.kind}s ({reason}); {_files.advice(self.kind)}"
                ) from error
            self._files = files
        return self._files

    def _batches(self, items: list[Any], rows: list[int]) -> Iterator[list[int]]:
        if self.kind == "image":
            yield from (rows[start : start + _BATCH_IMAGES] for start in range(0, len(rows), _BATCH_IMAGES))
            return
        for start in range(0, len(rows), _SORTED_TEXTS):
            waiting = sorted(rows[start : start + _SORTED_TEXTS], key=lambda row: -len(items[row]))
            while waiting:
                size = min(_BATCH_TEXTS, 1 + _BATCH_CHARACTERS // (1 + len(items[waiting[0]])))
                yield waiting[:size]
                waiting = waiting[size:]

    def _embed(self, items: list[Any], batch: list[int], place: Place) -> Vectors:
        from pllkit.encoders._networks import quiet

        with quiet():
            inputs = [items[row] for row in batch]
            if self.kind == "image":
                with ThreadPoolExecutor() as threads:
                    inputs = list(threads.map(lambda row: self._network.prepare(items[row], place(row)), batch))
            vectors = self._network(inputs)
        if not (finite := np.isfinite(vectors).all(1)).all():
            raise ValueError(f"the model {self.name!r} gives NaN or infinity for {place(batch[finite.argmin()])}.")
        return unit_rows(vectors)
