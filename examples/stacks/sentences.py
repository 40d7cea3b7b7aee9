"""Made-up sentences for the text examples, with a topic for each and a tag for each word."""

import numpy as np

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = {
    "animal": ["otter", "giraffe", "sparrow", "hedgehog", "donkey", "leopard", "squirrel", "walrus", "heron", "goat"],
    "food": ["lasagne", "porridge", "soup", "pancake", "risotto", "salad", "dumpling", "cheese", "curry", "bread"],
    "vehicle": ["tram", "bicycle", "tractor", "ferry", "scooter", "lorry", "helicopter", "taxi", "canoe", "van"],
    "instrument": ["oboe", "cello", "banjo", "trumpet", "harp", "piano", "flute", "accordion", "drum", "violin"],
}
TOPICS = list(WORDS)
FRAMES = ["we talked about the {} all evening", "the {} was not what I expected", "have you seen this {}", "what a {}"]


def make(count, seed):
    """Return sentences as lists of words, the topic of each, and where its topic word stands."""
    rng = np.random.default_rng(seed)
    topics, frames = rng.integers(len(TOPICS), size=count), rng.choice(FRAMES, count)
    words = [
        frame.format(rng.choice(WORDS[TOPICS[topic]])).split() for frame, topic in zip(frames, topics, strict=True)
    ]
    return words, topics, np.array([frame.split().index("{}") for frame in frames])
