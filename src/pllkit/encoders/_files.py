"""Finds a model's files in a folder or on the hub, and says exactly which model they are."""

import hashlib
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pllkit._extras import needs_extra
from pllkit._storage import file_digest

# Settings, vocabularies and weights, also of a sentence-transformers module such as 1_Pooling. Never code or pickles.
_WANTED = re.compile(r"(\d+_\w+/)?([\w.-]+\.(json|txt|model|codes)|model(-\d+-of-\d+)?\.safetensors)")
_DOWNLOADED = ["*.json", "*.txt", "*.model", "*.codes", "model*.safetensors", "[0-9]*/model*.safetensors"]


class Files(NamedTuple):
    """A model on this machine.

    Attributes:
        weights: The digest of its weights.
        settings: The digest of all its other files.
        names: All those files.
    """

    folder: Path
    weights: str
    settings: str
    names: list[str]

    @contextmanager
    def alone(self) -> Iterator[Path]:
        """A folder with nothing but these files, so that a library can read no code, pickle or other setting."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name in self.names:
                Path(folder, name).parent.mkdir(exist_ok=True)
                (shutil.copy if os.name == "nt" else os.symlink)(self.folder / name, Path(folder, name))
            yield Path(folder)


def advice(kind: str) -> str:
    other = ", or encoder='tfidf', which downloads nothing" if kind == "text" else ""
    return f"pass encoder= with a folder that holds a model{other}."


def find(name: str, revision: str | None, only: Collection[str] | None) -> Files | None:
    """Look on this machine, and at ``only`` those files if they are given. An absolute path is a folder."""
    folder = Path(name) if os.path.isabs(name) else _snapshot(name, revision)
    if folder is None:
        return None
    names = sorted(path.relative_to(folder).as_posix() for path in [*folder.glob("*"), *folder.glob("[0-9]*/*")])
    names = [
        file for file in names if _WANTED.fullmatch(file) and (folder / file).is_file() and file in (only or names)
    ]
    weights, settings = hashlib.sha256(), hashlib.sha256()
    for file in names:
        (weights if _is_weights(file) else settings).update(file.encode() + file_digest(folder / file))
    return Files(folder, weights.hexdigest(), settings.hexdigest(), names) if any(map(_is_weights, names)) else None


def fetch(name: str, revision: str | None, only: Collection[str] | None, kind: str, progress: bool) -> Files:
    """Download whatever this machine lacks. Without the hub, make do with a copy from an earlier download."""
    if os.path.isabs(name):
        problem = "has no weights in a file model.safetensors" if os.path.isdir(name) else "is not a folder"
    else:
        problem = _download(name, revision, progress)
    files = find(name, revision, only)
    if files is None:
        raise FileNotFoundError(f"the model {name!r} {problem}; {advice(kind)}")
    return files


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def _is_weights(file: str) -> bool:
    return file.endswith(".safetensors")


def _snapshot(name: str, revision: str | None) -> Path | None:
    with needs_extra("A pretrained encoder", "encoders"):
        from huggingface_hub import try_to_load_from_cache
    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:  # no model can have this name
        return None
    return Path(config).parent if isinstance(config, str) else None


def _download(name: str, revision: str | None, progress: bool) -> str:
    """Return what is to blame if the model is still absent afterwards."""
    if folder := _snapshot(name, revision):  # stay with the revision that this machine has, whose vectors are cached
        revision = folder.name
    from huggingface_hub import errors, snapshot_download

    try:
        with _quiet_hub(progress):
            snapshot_download(name, revision=revision, allow_patterns=_DOWNLOADED)
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        return "is neither a folder nor a model on the Hugging Face hub that is open to you"
    except Exception as error:  # each version of the hub's client has another HTTP library, with its own errors
        return f"is not on this machine and could not be downloaded ({first_line(error)[:200]})"
    return "lacks config.json or model.safetensors (pickled weights are never loaded)"


@contextmanager
def _quiet_hub(bars: bool) -> Iterator[None]:
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    # The variable overrules both calls, and makes them warn.
    hide = not (bars or are_progress_bars_disabled() or "HF_HUB_DISABLE_PROGRESS_BARS" in os.environ)
    logger.setLevel(logging.ERROR)
    if hide:
        disable_progress_bars()
    try:
        yield
    finally:
        logger.setLevel(level)
        if hide:
            enable_progress_bars()
