"""How a named method is to be trained, and what is chosen where the user is silent."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from pllkit._checks import check_choice, check_count, check_number
from pllkit.estimator._inputs import is_of_torch
from pllkit.labels import Scale

if TYPE_CHECKING:
    import torch

    from pllkit.methods import Views


@dataclass(frozen=True)
class Setting:
    """A network and its regularisation."""

    kind: str
    scale: Scale
    input_noise: float

    def __str__(self) -> str:
        name = self.kind
        if self.scale == "rank":
            name += " on ranks"
        if self.input_noise:
            name += f", noise {self.input_noise:g}"
        return name


@dataclass(frozen=True)
class Optimiser:
    """Adam's settings. The decay spares biases and scales; ``decoupled`` makes it AdamW's."""

    learning_rate: float
    weight_decay: float = 0.0
    decoupled: bool = False


OWN = "own network"
SETTINGS = [
    Setting("linear", "standard", 0.5),
    Setting("linear", "standard", 1.0),
    Setting("mlp", "rank", 0.2),
    Setting("mlp", "rank", 0.5),
]
_OWN_SETTING = Setting(OWN, "standard", 0.2)
_OWN_RATE = 0.001
_BUILT_IN_RATE = 0.01  # small networks on scaled features bear ten times Adam's usual rate
_WEIGHT_DECAY = {"mlp": 0.2}  # AdamW's; the input noise is penalty enough for a linear network
_BATCH_SIZE = 128
_STEPS = 600  # enough for the built-in networks to settle
_FEWEST_EPOCHS = 10  # a confidence moves only once an epoch
_MOST_EPOCHS = 200  # tiny data is memorised


@dataclass(frozen=True)
class Options:
    """The estimator's arguments of these names, checked."""

    method: str | Callable[..., Any]
    method_params: Mapping[str, Any] | None = None
    model: str = "auto"
    input_noise: float | None = None
    epochs: int | None = None
    network: "Callable[[int], torch.nn.Module] | None" = None
    views: "Views | None" = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int | None = None
    device: "str | torch.device | None" = None

    @classmethod
    def of(cls, estimator: Any) -> "Options":
        return cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})

    def __post_init__(self) -> None:
        if not isinstance(self.method_params, Mapping | None):
            raise TypeError(f"method_params must be a dict, got {type(self.method_params).__name__}.")
        self._check_numbers()
        self._check_network()
        if self.method != "auto":
            from pllkit.estimator._methods import read_method  # which needs torch, as the default model does not

            read_method(self.method, self.method_params or {})
            return
        unread = ["method_params", "network", "views", "learning_rate", "weight_decay", "batch_size"]
        if self.model == "auto":
            unread += ["epochs", "input_noise"]
        if given := [name for name in unread if getattr(self, name) not in (None, {})]:
            raise ValueError(f"method='auto' takes no {' or '.join(given)}; name the method to train, such as 'cc'.")

    def _check_numbers(self) -> None:
        for name in ("input_noise", "weight_decay"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))
        for name in ("epochs", "batch_size"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, ends="()")

    def _check_network(self) -> None:
        check_choice("model", self.model, ["auto", "linear", "mlp"])
        if is_of_torch(self.network, "nn.Module") or not (self.network is None or callable(self.network)):
            raise TypeError(
                f"network must be a function that makes a new module from the number of classes, got"
                f" {type(self.network).__name__}. Each fold trains a network of its own."
            )
        if not (self.views is None or callable(self.views)):
            raise TypeError(f"views must be a function of (inputs, strength), got {type(self.views).__name__}.")
        if self.network is not None and self.model != "auto":
            raise ValueError(f"model={self.model!r} and network= both say which network to train; pass one of them.")
        if self.views is not None and self.input_noise is not None:
            raise ValueError("views= takes the place of input_noise=; pass one of them.")

    def settings(self) -> list[Setting]:
        """The networks and noises to try."""
        settings = [_OWN_SETTING]
        if self.network is None:
            settings = [setting for setting in SETTINGS if self.model in ("auto", setting.kind)]
        noise = self.input_noise if self.views is None else 0.0
        if noise is None:
            return settings
        return list(dict.fromkeys(replace(setting, input_noise=noise) for setting in settings))

    def only(self, setting: Setting) -> "Options":
        """These options, narrowed to one of their settings."""
        options = self
        if setting.kind != OWN:
            options = replace(options, model=setting.kind)
        if self.views is None:
            options = replace(options, input_noise=setting.input_noise)
        return options

    def optimiser(self, setting: Setting) -> Optimiser:
        rate = self.learning_rate or (_OWN_RATE if setting.kind == OWN else _BUILT_IN_RATE)
        if self.weight_decay is None:
            return Optimiser(rate, _WEIGHT_DECAY.get(setting.kind, 0.0), decoupled=True)
        return Optimiser(rate, self.weight_decay)

    def length(self, num_rows: int) -> tuple[int, int]:
        """The epochs and the batch size for that many training rows."""
        batch_size = min(num_rows, self.batch_size or _BATCH_SIZE)
        enough = math.ceil(_STEPS / math.ceil(num_rows / batch_size))
        return self.epochs or min(_MOST_EPOCHS, max(_FEWEST_EPOCHS, enough)), batch_size
