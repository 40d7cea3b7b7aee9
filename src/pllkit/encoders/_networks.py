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
from pllkit.encoders._common import Vectors

with needs_extra("A pretrained encoder", "encoders"):
    import transformers
    from safetensors.torch import load_file

_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_USUAL_TOKENS = 512  # for a model that states no limit
_POOLING_FLAGS = {
    "cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens", "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens", "lasttoken": "lasttoken",
}  # fmt: skip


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


def _load(folder: Path) -> tuple[Any, bool]:
    """Return the model, and whether its pooling layer was trained."""
    config = _settings(folder / "config.json")
    if not config:
        raise ValueError("it has no config.json")
    if "auto_map" in config and config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise ValueError("it needs code of its own, which is never run")
    shards = _settings(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    if not all(name.endswith(".safetensors") for name in [*shards, config.get("transformers_weights", ".safetensors")]):
        raise ValueError("its weights are pickled, and so are never loaded")
    if config.get("quantization_config"):  # these can fetch kernels, which are code
        raise ValueError("it is quantised")

    def load(attention: str) -> Any:  # left to itself, a config can name a kernel on the hub
        return transformers.AutoModel.from_pretrained(
            folder, use_safetensors=True, attn_implementation=attention, output_loading_info=True, **_LOCAL
        )

    try:
        model, report = load("sdpa")
    except ValueError:  # not every architecture has it
        model, report = load("eager")
    missing = sorted(report["missing_keys"])
    if needed := [key for key in missing if "pooler" not in key and not key.startswith("decoder.")]:
        raise ValueError(f"its weights lack {needed[0]}")  # transformers has filled them in at random
    return model.float().eval(), not missing


class TextNetwork:
    """A transformer, and the pooling and dense layers that its sentence-transformers files list."""

    def __init__(self, folder: Path, device: Any) -> None:
        body, self.pooling, self.head = folder, ["mean"], torch.nn.Sequential()
        for module in _settings(folder / "modules.json"):
            kind, path = module["type"].rpartition(".")[2], folder / module["path"]
            if kind == "Transformer":
                body = path
            elif kind == "Pooling":
                self.pooling = _pooling_modes(_settings(path / "config.json"))
            elif kind == "Dense":
                self.head.extend(_dense(path))
            elif kind not in ("Normalize", "Dropout"):
                raise ValueError(f"it has a {kind} module, which pllkit does not know")
        model, _ = _load(body)
        if model.main_input_name != "input_ids" or hasattr(model, "vision_model"):
            raise ValueError("it is not a model of texts")
        self.model = (model.get_encoder() if hasattr(model, "decoder") else model).to(device)
        self.head.to(device)
        self.device = device
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(body, **_LOCAL)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):  # transformers has made up an empty one
            raise ValueError("it has no tokenizer")
        self.tokenizer.padding_side = "right"
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        settings = _settings(body / "sentence_bert_config.json")
        self.lower = bool(settings.get("do_lower_case"))
        positions = getattr(model.config, "max_position_embeddings", None) or _USUAL_TOKENS
        padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
        positions -= 0 if padding is None else padding + 1  # RoBERTa and its like count positions from there
        self.tokens = min(settings.get("max_seq_length") or self.tokenizer.model_max_length, positions)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> Vectors:
        texts = [(text.lower() if self.lower else text) or " " for text in texts]  # some tokenizers make nothing of ""
        batch = self.tokenizer(texts, padding=True, truncation=True, max_length=self.tokens, return_tensors="pt")
        batch = batch.to(self.device)
        states = self.model(**batch).last_hidden_state
        pooled = torch.cat([_pool(mode, states, batch["attention_mask"]) for mode in self.pooling], 1)
        vectors: Vectors = self.head(pooled).cpu().numpy()
        return vectors


def _pooling_modes(config: dict[str, Any]) -> list[str]:
    flagged = [mode for mode, flag in _POOLING_FLAGS.items() if config.get(f"pooling_mode_{flag}")]
    modes = config.get("pooling_mode") or flagged or "mean"
    modes = [modes] if isinstance(modes, str) else list(modes)
    if not set(modes) <= set(_POOLING_FLAGS):
        raise ValueError(f"it pools by {modes}, which pllkit does not know")
    return modes


def _pool(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    """Reduce the tokens' states ``[B, T, D]`` to ``[B, D]``. The padding is on the right."""
    if mode == "cls":
        return states[:, 0]
    if mode == "lasttoken":
        return states[torch.arange(len(states), device=states.device), mask.sum(1) - 1]
    if mode == "max":
        return states.masked_fill(mask[..., None] == 0, -torch.inf).amax(1)
    weights = (mask.cumsum(1) * mask if mode == "weightedmean" else mask)[..., None].to(states.dtype)
    total = weights.sum(1).clamp(min=1)
    return (states * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


def _dense(folder: Path) -> torch.nn.Sequential:
    config = _settings(folder / "config.json")
    activations = {"Identity": torch.nn.Identity, "Tanh": torch.nn.Tanh, "ReLU": torch.nn.ReLU, "GELU": torch.nn.GELU}
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in activations:
        raise ValueError(f"it has the activation {activation}, which pllkit does not know")
    linear = torch.nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
    torch.nn.ModuleDict({"linear": linear}).load_state_dict(load_file(folder / "model.safetensors"))
    return torch.nn.Sequential(linear, activations[activation]())


class ImageNetwork:
    """A vision model's pooled output, or its first token where the checkpoint has no pooling layer."""

    def __init__(self, folder: Path, device: Any) -> None:
        model, self.pools = _load(folder)
        self.model = getattr(model, "vision_model", model).to(device)  # CLIP and its like also hold a model of texts
        if getattr(self.model, "main_input_name", "pixel_values") != "pixel_values":
            raise ValueError("it is not a model of images")
        self.device = device
        processors: Any = transformers.AutoImageProcessor
        self.processor = processors.from_pretrained(folder, use_fast=False, **_LOCAL)  # the same with torchvision

    def prepare(self, image: Any) -> Tensor:
        """Shrink one image to the model's input, so that a batch never holds whole photographs."""
        pixels: Tensor = self.processor(images=image, return_tensors="pt")["pixel_values"][0]
        return pixels

    @torch.inference_mode()
    def __call__(self, pixels: Sequence[Tensor]) -> Vectors:
        output = self.model(pixel_values=torch.stack(list(pixels)).float().to(self.device))
        pooled = getattr(output, "pooler_output", None) if self.pools else None
        vectors: Vectors = (output.last_hidden_state[:, 0] if pooled is None else pooled).flatten(1).cpu().numpy()
        return vectors
