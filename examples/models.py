"""The papers' networks. Each is a body that gives features, and a linear classifier on top."""

import math
from functools import partial

import torch
from torch import nn

LEAST_VARIANCE = 5e-4  # of a whitened direction; below it there is only the noise of the pixels
WHITENING_IMAGES = 2000


class Network(nn.Module):
    def __init__(self, body, width, num_classes, dropout=0.0):
        super().__init__()
        self.body, self.dropout, self.classifier = body, nn.Dropout(dropout), nn.Linear(width, num_classes)

    def forward(self, x):
        return self.classifier(self.dropout(self.body(x)))


class Projected(nn.Module):
    """A network with a projection head: returns its logits and a unit vector."""

    def __init__(self, network, feature_dim=128):
        super().__init__()
        width = network.classifier.in_features
        self.network = network
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, feature_dim))

    def forward(self, x):
        features = self.network.body(x)
        return self.network.classifier(features), nn.functional.normalize(self.head(features), dim=-1)


class Bfloat16(nn.Sequential):
    """Layers that compute in bfloat16. Their weights and their result stay in float32."""

    def forward(self, x):
        with torch.autocast(x.device.type, torch.bfloat16):
            return super().forward(x).float()


class Mean(nn.ModuleList):
    """The mean logits of several networks."""

    def forward(self, x):
        return torch.stack([network(x) for network in self]).mean(0)


class Whitening(nn.Module):
    """A fixed first layer that decorrelates the images' 2 x 2 patches, and gives each direction with both signs."""

    def __init__(self, channels):
        super().__init__()
        self.register_buffer("kernels", torch.zeros(8 * channels, channels, 2, 2))

    def fit(self, images):
        patches = nn.functional.unfold(images, 2).transpose(1, 2).flatten(0, 1)
        variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
        kernels = (directions / (variances + LEAST_VARIANCE).sqrt()).T
        self.kernels.copy_(torch.cat([kernels, -kernels]).view(self.kernels.shape))

    def forward(self, x):
        return nn.functional.conv2d(x, self.kernels)


def dense(inputs, outputs):
    return [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU()]


def conv(inputs, outputs, size, stride=1, padding=0):
    return [nn.Conv2d(inputs, outputs, size, stride, padding, bias=False), nn.BatchNorm2d(outputs)]


def mlp(shape, width=256):
    return nn.Sequential(nn.Flatten(), *dense(math.prod(shape), width), *dense(width, width)), width


def lenet(shape):
    """The LeNet of the FREDIS paper. Pooling before the ReLU gives the same result for a quarter of its work."""
    channels, height, width = shape
    flat = 50 * (height // 4 - 3) * (width // 4 - 3)
    stages = [*conv(channels, 20, 5), nn.MaxPool2d(2), nn.ReLU(), *conv(20, 50, 5), nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*stages, nn.Flatten(), *dense(flat, 500)), 500


def convnet(shape, width=32):
    """Five plain layers that halve the image at once. On a CPU a pass costs about as much as LeNet's."""
    channels, rows, columns = shape
    layers = [*conv(channels, width, 4, 2, 1), nn.ReLU()]
    for stride in (1, 2, 1, 2):
        layers += [*conv(width, width * stride, 3, stride, 1), nn.ReLU()]
        width *= stride
    return nn.Sequential(*layers, nn.Flatten()), width * math.ceil(rows // 2 / 4) * math.ceil(columns // 2 / 4)


def whitened(shape, widths=(32, 64, 128), strided=False):
    """Six layers behind a whitening one, as in the fast CIFAR-10 networks of Page (2019) and Jordan (2024).

    If ``strided``, the first layer halves the image by its stride, for a quarter of the cost of pooling after it.
    """
    layers = [Whitening(shape[0]), nn.ReLU(True)]
    inputs = 8 * shape[0]
    for stage, width in enumerate(widths):
        if strided and stage == 0:
            layers += conv(inputs, width, 3, 2, 1)
        else:
            first, norm = conv(inputs, width, 3, 1, 1)
            layers += [first, nn.MaxPool2d(2), norm]
        layers += [nn.ReLU(True), *conv(width, width, 3, 1, 1), nn.ReLU(True)]
        inputs = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()), inputs


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.path = nn.Sequential(*conv(inputs, outputs, 3, stride, 1), nn.ReLU(), *conv(outputs, outputs, 3, 1, 1))
        self.shortcut = nn.Identity() if stride == 1 else nn.Sequential(*conv(inputs, outputs, 1, stride))

    def forward(self, x):
        return (self.path(x) + self.shortcut(x)).relu()


def resnet(shape, width, depths):
    """A ResNet for small images (He et al., CVPR 2016): no pooling at the start, twice the width each stage."""
    layers = [*conv(shape[0], width, 3, 1, 1), nn.ReLU()]
    for outputs in [width * 2**stage for stage, depth in enumerate(depths) for _ in range(depth)]:
        layers.append(Residual(width, outputs))
        width = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()), width


class Pretrained(nn.Module):
    """ResNet-18 with weights from ImageNet, which transformers downloads once."""

    def __init__(self):
        super().__init__()
        try:
            from transformers import ResNetModel
        except ImportError as error:
            raise SystemExit("--model pretrained needs transformers: pip install 'pllkit[huggingface]'.") from error
        self.download = partial(ResNetModel.from_pretrained, "microsoft/resnet-18")
        self.resnet = self.download().train()

    def reset_parameters(self):
        """To start afresh is to go back to the pretrained weights."""
        self.resnet.load_state_dict(self.download().state_dict())

    def forward(self, x):
        return self.resnet(x.expand(-1, 3, -1, -1)).pooler_output.flatten(1)


BODIES = {
    "linear": lambda shape: (nn.Sequential(nn.Flatten()), math.prod(shape)),
    "mlp": mlp,
    "lenet": lenet,
    "convnet": convnet,
    "whitened": whitened,
    "whitened-wide": lambda shape: whitened(shape, (64, 128, 256)),
    "whitened-strided": lambda shape: whitened(shape, (48, 96, 192), strided=True),
    "resnet18": lambda shape: resnet(shape, 64, (2, 2, 2, 2)),
    "resnet32": lambda shape: resnet(shape, 16, (5, 5, 5)),
    "resnet34": lambda shape: resnet(shape, 64, (3, 4, 6, 3)),
    "pretrained": lambda shape: (nn.Sequential(Pretrained()), 512),
}


def build(name, data, dropout=0.0, bfloat16=False):
    """Without a name: an MLP for a table, LeNet for grey images and ResNet-32 for colour ones."""
    shape = data.x.shape[1:]
    name = name or ("mlp" if len(shape) == 1 else "lenet" if shape[0] == 1 else "resnet32")
    if len(shape) == 1 and name not in ("linear", "mlp"):
        raise SystemExit(f"--model {name} needs images; for a feature table use linear or mlp.")
    body, width = BODIES[name](shape)
    if isinstance(body[0], Whitening):
        body[0].fit(data.x[:WHITENING_IMAGES])
    body = Bfloat16(*body) if bfloat16 else body
    return Network(body, width, data.num_classes, dropout).to(memory_format=torch.channels_last)


def reset(model):
    """Draw fresh weights in place. A module comes after its parts, so a pretrained one has the last word."""
    model.apply(lambda layer: layer.reset_parameters() if hasattr(layer, "reset_parameters") else None)
