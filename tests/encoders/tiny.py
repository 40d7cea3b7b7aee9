"""Tiny models with random weights, written to folders."""

import json
import string

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["[PAD]", "[UNK]", "[CLS]", *string.ascii_lowercase]
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def text_model(folder, seed=0, kind="Bert"):
    """Its words are the letters. It has room for 24 tokens, and its tokenizer states no limit."""
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 2)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(folder)
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=len(WORDS), max_position_embeddings=24, intermediate_size=16, pad_token_id=0, **SIZES
    )
    torch.manual_seed(seed)
    model = getattr(transformers, f"{kind}Model")(config).eval()
    model.save_pretrained(folder)
    return model


def token_states(model, text):
    ids = [2, *map(WORDS.index, text.split())]
    with torch.no_grad():
        return model(torch.tensor([ids])).last_hidden_state[0].numpy()


def image_model(folder, kind="Dinov2Model"):
    model = getattr(transformers, kind)
    torch.manual_seed(0)
    model(model.config_class(image_size=16, patch_size=8, **SIZES)).save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
    write_json(folder / "preprocessor_config.json", processor)
