"""The file behind --resume: a run's flags, and the state of each of its parts."""

import os
from pathlib import Path

import torch

VERSION = 3
PLACES = ("device", "folder", "resume")  # flags that a resumed run may change
RETIRED = ("adaptive", "ensemble_weight", "extra_view", "ramp", "sharpen")  # flags of versions 1 and 2


def upgrade_flags(stored):
    """Return the flags of version 1 or 2 as they are given today."""
    flags = {name: value for name, value in stored.items() if name not in RETIRED}
    if stored.get("adaptive"):
        flags |= {"method": "adaptive", "recipe": True}
    if stored.get("method") == "lws_sigmoid":
        flags |= {"method": "lws", "set": {"link": "sigmoid"}}
    if "contrast_weight" in stored:
        flags["set"] = {"contrast_weight": flags.pop("contrast_weight")}
        of_pico = {name: flags.pop(name) for name in ("queue_size", "momentum")}
        if stored["method"] == "pico":
            flags["set"] |= of_pico
    return flags


def parts_of_method(method, names):
    """Earlier scripts stored each part of a method by itself, mostly under the name that the method has for it."""
    renamed = {"model": getattr(method, "projected", method.network), "loss": method.loss_fn}
    parts = {name: renamed[name] if name in renamed else getattr(method, name, None) for name in names}
    return {name: part for name, part in parts.items() if part is not None}


class Checkpoint:
    """Loads and saves ``parts``, each of which has a ``state_dict``, at ``args.resume``."""

    def __init__(self, args, parts):
        self.path = Path(args.resume)
        self.flags = {name: value for name, value in vars(args).items() if name not in PLACES}
        self.parts = parts
        self.unused = {}  # the states of parts that an earlier script had; they stay in the file

    def load(self):
        """Return how many epochs are done."""
        if not self.path.exists():
            return 0
        try:
            stored = torch.load(self.path, map_location="cpu", weights_only=True)
            version = stored["format_version"]
            flags = stored["settings"]
        except Exception as error:  # torch raises half a dozen kinds for a file that is not whole
            raise SystemExit(f"{self.path} is damaged or is not a checkpoint ({type(error).__name__}).") from error
        if version not in range(1, VERSION + 1):
            raise SystemExit(f"{self.path} has format version {version}; these examples read up to version {VERSION}.")
        if version < 3:
            flags = upgrade_flags(flags)
        if changed := {name: value for name, value in flags.items() if self.flags.get(name) != value}:
            raise SystemExit(f"{self.path} is from a run with other settings: {changed}.")

        states = stored["parts"]
        parts = dict(self.parts)
        if "method" in parts and "method" not in states:
            method = parts.pop("method")
            parts |= parts_of_method(method, states)
        for name, part in parts.items():
            part.load_state_dict(states[name])
        self.unused = {name: state for name, state in states.items() if name not in parts}
        return stored["epochs_done"]

    def save(self, epochs_done):
        states = self.unused | {name: part.state_dict() for name, part in self.parts.items()}
        stored = {"format_version": VERSION, "settings": self.flags, "epochs_done": epochs_done, "parts": states}
        draft = Path(f"{self.path}.part")  # a kill while writing leaves the last checkpoint whole
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            torch.save(stored, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
