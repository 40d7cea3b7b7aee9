"""Runs a transformers model from a folder. Importing this takes seconds, so it waits until it is needed."""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pllkit._extras import needs_extra
from pllkit._stored import as_in_recipe_1
from pllkit.encoders._common import Vectors

with needs_extra("A pretrained encoder", "encoders"):
    import transformers

_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_USUAL_TOKENS = 512  # for a model that states no limit
_DECODED_SIDES = 2  # a JPEG is decoded at no less than this many times the side that the model takes
_MODULES = {"Transformer", "Pooling", "Dense", "Normalize", "Dropout", "LayerNorm"}


@contextmanager
def quiet() -> Iterator[None]:
    logging: Any = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logging.set_verbosity(logging.CRITICAL)
        if bars:
            logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(level)
            if bars:
                logging.enable_progress_bar()


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _load(folder: Path, **placing: Any) -> tuple[Any, bool]:
    """Return the model, and whether its pooling layer was trained."""
    config = _settings(folder / "config.json")
    if not config:
        raise ValueError("it has no config.json")
    if "auto_map" in config and config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise ValueError("it needs code of its own, which is never run")
    shards = _settings(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    if not all(name.endswith(".safetensors") for name in [*shards, config.get("transformers_weights", ".safetensors")]):
        raise ValueError("its weights are pickled, and so are never loaded")
    if config.get("quantization_config") or (folder / "adapter_config.json").exists():  # these fetch other things
        raise ValueError("it is quantised, or an adapter")

    def load(attention: str) -> Any:  # left to itself, a config can name a kernel on the hub
        return transformers.AutoModel.from_pretrained(
            folder,
            use_safetensors=True,
            use_kernels=False,
            attn_implementation=attention,
            output_loading_info=True,
            **_LOCAL,
            **placing,
        )

    try:
        model, report = load("sdpa")
    except ValueError:  # not every architecture has it
        model, report = load("eager")
    missing = sorted(report["missing_keys"])
    if needed := [key for key in missing if "pooler" not in key and not key.startswith("decoder.")]:
        raise ValueError(f"its weights lack {needed[0]}")  # transformers has filled them in at random
    return model, not missing


def _in_memory(model: Any) -> Any:
    """Copy the weights out of their file, since Windows cannot delete one that is still mapped."""
    for weights in model.state_dict(keep_vars=True).values():
        weights.data = weights.data.clone()
    return model.float().eval()


class TextNetwork:
    """A model of texts, as sentence-transformers runs it."""

    def __init__(self, folder: Path, device: Any, recipe: int) -> None:
        with needs_extra("A pretrained encoder of texts", "encoders"):
            from sentence_transformers import SentenceTransformer

        listed = {module["type"].rpartition(".")[2]: module["path"] for module in _settings(folder / "modules.json")}
        if unknown := sorted(listed.keys() - _MODULES):
            raise ValueError(f"it has a {unknown[0]} module, which pllkit does not know")
        if any(".." in Path(path).parts or Path(path).is_absolute() for path in listed.values()):
            raise ValueError("it has modules outside its folder")
        # The library would not say if weights are missing. On the meta device, only their names are read.
        model, _ = _load(folder / listed.get("Transformer", ""), device_map="meta")
        if model.main_input_name != "input_ids" or hasattr(model, "vision_model"):
            raise ValueError("it is not a model of texts")
        loading = {
            "use_safetensors": True,
            "use_kernels": False,
            "attn_implementation": model.config._attn_implementation,
        }
        self.model: Any = SentenceTransformer(str(folder), device="cpu", model_kwargs=loading, **_LOCAL)
        transformer: Any = self.model[0]
        if hasattr(transformer.model, "decoder"):
            transformer.model = transformer.model.get_encoder()
        _in_memory(self.model).to(device)
        tokenizer = self.model.tokenizer
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers has made up an empty one
            raise ValueError("it has no tokenizer")
        tokenizer.padding_side, tokenizer.pad_token = "right", tokenizer.pad_token or tokenizer.eos_token
        positions = getattr(model.config, "max_position_embeddings", None) or _USUAL_TOKENS
        padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
        positions -= 0 if padding is None else padding + 1  # RoBERTa and its like count positions from there
        self.model.max_seq_length = min(self.model.max_seq_length or positions, positions)
        if recipe == 1:
            as_in_recipe_1(self.model, has_modules=bool(listed))

    def __call__(self, texts: Sequence[str]) -> Vectors:
        texts = [text or " " for text in texts]  # some tokenizers make nothing of ""
        with torch.autocast(self.model.device.type, enabled=False):
            vectors: Vectors = self.model.encode(texts, batch_size=len(texts), show_progress_bar=False)
        return vectors


class ImageNetwork:
    """A vision model's pooled output, or else its first token, or the mean of its last feature map."""

    def __init__(self, folder: Path, device: Any, recipe: int) -> None:
        model, self.pools = _load(folder)
        self.model = _in_memory(getattr(model, "vision_model", model)).to(device)  # CLIP also holds a model of texts
        if getattr(self.model, "main_input_name", "pixel_values") != "pixel_values":
            raise ValueError("it is not a model of images")
        if hasattr(model.config, "mask_ratio"):  # a masked autoencoder would hide random patches
            model.config.mask_ratio = 0.0
        self.device, self.recipe = torch.device(device), recipe
        processors: Any = transformers.AutoImageProcessor
        self.processor = processors.from_pretrained(folder, use_fast=False, **_LOCAL)  # the same with torchvision

    def prepare(self, path: Path, place: str) -> Tensor:
        """Shrink one image to the model's input, so that a batch never holds whole photographs."""
        from pllkit.encoders._images import read_image

        side = max(size for size in dict(self.processor.size).values() if size)
        image = read_image(path, place, None if self.recipe == 1 else _DECODED_SIDES * side)
        pixels: Tensor = self.processor(images=image, return_tensors="pt")["pixel_values"][0]
        return pixels

    @torch.inference_mode()
    def __call__(self, pixels: Sequence[Tensor]) -> Vectors:
        with torch.autocast(self.device.type, enabled=False):
            output = self.model(pixel_values=torch.stack(list(pixels)).float().to(self.device))
        if (pooled := getattr(output, "pooler_output", None) if self.pools else None) is None:
            states = output.last_hidden_state
            pooled = states.mean((2, 3)) if states.ndim == 4 and self.recipe > 1 else states[:, 0]
        vectors: Vectors = pooled.flatten(1).cpu().numpy()
        return vectors
