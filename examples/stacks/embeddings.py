"""Pretrained sentence embeddings into PartialLabelClassifier."""

import argparse

import numpy as np
import sentences
import torch
import transformers
from tqdm import trange

from pllkit import CandidateSet, PartialLabelClassifier, corruption


@torch.no_grad()
def embed(texts, name, device):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model, vectors = transformers.AutoModel.from_pretrained(name).to(device), []
    for start in trange(0, len(texts), 64):
        batch = tokenizer(texts[start : start + 64], padding=True, truncation=True, return_tensors="pt").to(device)
        real = batch["attention_mask"][..., None]
        vectors.append((model(**batch).last_hidden_state * real).sum(1) / real.sum(1))
    return torch.cat(vectors).cpu().numpy()


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--model", default=sentences.MODEL, help="a name on the Hugging Face Hub, or a folder")
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = flags.parse_args(argv)

    words, topics, _ = sentences.make(400, args.seed)
    vectors = embed([" ".join(sentence) for sentence in words], args.model, args.device)
    sets = corruption.unreliable(topics[:300], 4, missing_rate=0.1, flip_rate=0.3, seed=args.seed)
    model = PartialLabelClassifier(random_state=args.seed).fit(vectors[:300], CandidateSet(sets, sentences.TOPICS))

    accuracy = (model.predict(vectors[300:]) == np.take(sentences.TOPICS, topics[300:])).mean()
    print(f"test accuracy {accuracy:.2%}")
    return accuracy


if __name__ == "__main__":
    main()
