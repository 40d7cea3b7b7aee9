"""DINOv2 (Oquab et al., 2024), cut in two before its last block, so that the frozen part runs once for each photo."""

import torch
from torch import nn
from tqdm import tqdm

try:
    from transformers import Dinov2Model
except ImportError as error:
    raise SystemExit("DINOv2 needs transformers: pip install 'pllkit[huggingface]'.") from error

MEAN, SPREAD = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]  # of ImageNet


class LastBlock(nn.Module):
    """From the tokens ``[B, T, D]`` that enter the last block, to the model's pooled output ``[B, D]``.

    Only the class token's output is wanted. So its one query is carried back through the weights of the keys, and the
    tokens are averaged before those of the values. The result is the block's own, for a twentieth of the work.
    """

    def __init__(self, model):
        super().__init__()
        self.block = model.encoder.layer[-1]
        self.norm = model.layernorm
        self.num_heads = model.config.num_attention_heads

    def attend(self, tokens):
        query, key, value, output = (layer for layer in self.block.attention.modules() if isinstance(layer, nn.Linear))
        heads = (self.num_heads, -1)
        queries = query(tokens[:, 0]).unflatten(1, heads)
        probes = torch.einsum("bhc,hcd->bhd", queries, key.weight.unflatten(0, heads))
        attention = (probes @ tokens.mT / queries.shape[-1] ** 0.5).softmax(-1)  # the keys' bias cancels
        values = torch.einsum("bhd,hcd->bhc", attention @ tokens, value.weight.unflatten(0, heads))
        return output(values.flatten(1) + value.bias)

    def forward(self, tokens):
        block = self.block
        tokens = tokens.float()
        state = tokens[:, 0] + block.layer_scale1(self.attend(block.norm1(tokens)))
        state = state + block.layer_scale2(block.mlp(block.norm2(state)))
        return self.norm(state)


class Backbone:
    def __init__(self, name, device, bfloat16):
        self.device = device
        self.dtype = torch.bfloat16 if bfloat16 else torch.float32
        self.model = Dinov2Model.from_pretrained(name).to(device)
        self.last_block = LastBlock(self.model)

    @torch.no_grad()
    def encode(self, photos, size):
        """Return the tokens that enter the last block, and the pooled vectors, for pixels from 0 to 255."""
        tokens = []
        vectors = []
        for batch in tqdm(photos.split(32), "encoding"):
            pixels = ((batch - MEAN) / SPREAD).to(self.device)
            pixels = nn.functional.interpolate(pixels, (size, size), mode="bicubic")
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
                states = self.model.embeddings(pixels)
                for block in self.model.encoder.layer[:-1]:
                    states = block(states)
            tokens.append(states.to("cpu", self.dtype))
            vectors.append(self.last_block(states).cpu())
        return torch.cat(tokens), torch.cat(vectors)
