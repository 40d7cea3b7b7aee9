"""Fine-tunes a small text model with Hugging Face's Trainer, on candidate sets for sentences or for tokens."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import sentences
import transformers

from pllkit import CandidateSet, ProdenLoss, corruption
from pllkit.huggingface import CandidateTrainer


def for_sentences(tokenizer, count, seed):
    """Return the items, their candidate sets, and the true class of each set. ``labels`` is a row of the sets."""
    words, topics, _ = sentences.make(count, seed)
    items = [{**tokenizer(" ".join(sentence)), "labels": row} for row, sentence in enumerate(words)]
    return items, corruption.flip(topics, 4, flip_rate=0.3, seed=seed), topics


def for_tokens(tokenizer, count, seed):
    """One set for each word. Its first piece points to it; other pieces and special tokens get -100."""
    words, topics, places = sentences.make(count, seed)
    rows, items, truth = itertools.count(), [], []
    for sentence, topic, place in zip(words, topics, places, strict=True):
        pieces = tokenizer(sentence, is_split_into_words=True)
        owners = itertools.pairwise([None, *pieces.word_ids()])
        items.append({**pieces, "labels": [-100 if word in (None, last) else next(rows) for last, word in owners]})
        truth += [topic if position == place else 4 for position in range(len(sentence))]  # 4: no topic
    mask = corruption.flip(truth, 5, flip_rate=0.3, seed=seed).to_numpy()
    mask[np.random.default_rng(seed).random(len(mask)) < 0.2] = False  # words that nobody labelled
    return items, CandidateSet(mask, on_empty="full"), np.array(truth)


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--task", choices=["sentences", "tokens"], default="sentences")
    flags.add_argument("--model", default=sentences.MODEL, help="a name on the Hugging Face Hub, or a folder")
    flags.add_argument("--rows", type=int, default=256)
    flags.add_argument("--epochs", type=int, default=4)
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--device", choices=["auto", "cpu"], default="auto")
    flags.add_argument("--resume", metavar="FOLDER", help="save here after each epoch, and go on from the last")
    args = flags.parse_args(argv)
    transformers.set_seed(args.seed)

    tokenizer, tokens = transformers.AutoTokenizer.from_pretrained(args.model), args.task == "tokens"
    make = for_tokens if tokens else for_sentences
    items, candidates, _ = make(tokenizer, args.rows, args.seed)
    test_items, test_candidates, truth = make(tokenizer, 64, args.seed + 1)
    kind = transformers.AutoModelForTokenClassification if tokens else transformers.AutoModelForSequenceClassification
    collator = transformers.DataCollatorForTokenClassification if tokens else transformers.DataCollatorWithPadding

    with tempfile.TemporaryDirectory() as scratch:
        settings = transformers.TrainingArguments(
            args.resume or scratch,
            num_train_epochs=args.epochs,
            per_device_train_batch_size=16,
            learning_rate=2e-4,
            save_strategy="epoch" if args.resume else "no",
            use_cpu=args.device == "cpu",
            seed=args.seed,
        )
        trainer = CandidateTrainer(
            kind.from_pretrained(args.model, num_labels=candidates.num_classes),
            settings,
            data_collator=collator(tokenizer),
            train_dataset=items,
            candidates=candidates,
            eval_candidates=test_candidates,
            loss_fn=ProdenLoss(*candidates.shape),
        )
        resumable = args.resume and any(Path(args.resume).glob("checkpoint-*"))
        trainer.train(resume_from_checkpoint=bool(resumable))
        logits, rows, _ = trainer.predict(test_items)

    accuracy = (logits.argmax(-1)[rows >= 0] == truth[rows[rows >= 0]]).mean()
    print(f"test accuracy {accuracy:.2%}")
    return accuracy


if __name__ == "__main__":
    main()
