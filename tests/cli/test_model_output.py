"""The flags that read a model's or a platform's output."""

import json
from pathlib import Path

import numpy as np
import pandas as pd


def test_a_doubt_prints_a_command_for_each_reading(run, ok, pets, truth):
    pets.drop(columns="labels").assign(top_1=truth, top_2=np.roll(truth, 1)).to_csv("guesses.csv", index=False)
    status, _, error = run("resolve guesses.csv --features a,b,c -o out.csv --review 4 --json")
    message, ranks, votes = error.splitlines()
    assert status == 1
    assert "pass --ranked. If each is an annotator, pass --no-ranked." in message
    assert json.loads(ok(ranks.strip()))["source"] == "model"
    assert len(json.loads(ok(json.loads(ok(votes.strip()))["next"] + " --json"))["annotators"]) == 2


def test_the_command_for_a_field_replaces_the_column(run, ok, pets, truth):
    replies = [json.dumps({"kind": name, "mood": "calm"}) for name in truth]
    pets.assign(labels=replies).to_csv("replies.csv", index=False)
    _, command, *_ = run("resolve replies.csv --features a,b,c --candidates labels -o out.csv")[2].splitlines()
    assert command.strip() == "pllkit resolve replies.csv --features a,b,c -o out.csv --candidates labels.kind"
    ok(command.strip())
    assert (pd.read_csv("out.csv")["label"] == truth).all()


def test_the_flags_serve_again_for_the_sheet(ok, truth):
    rows = [
        {"chat": row // 2, "turn": row % 2, "by": who, "state": state, "reply": {"text": text}}
        for row, name in enumerate(truth)
        for who, state, text in [
            ("p", "ok", f"**{name}**"),
            ("q", "late", "pass"),
            ("r", "ok", name),
            ("s", "no", "cat"),
        ]
    ]
    pd.DataFrame(rows).to_json("votes.jsonl", orient="records", lines=True)
    flags = "--item chat,turn --annotator by --candidates reply.text --where state=ok --where state=late --abstain pass"
    command = f"resolve votes.jsonl {flags} --free-text --classes cat dog fox --review 4 -o sheet.csv --json"
    ok(json.loads(ok(command))["next"])
    for name in ("sheet.csv", "sheet_2.csv"):
        assert (pd.read_csv(name)["label"] == truth).all()


def test_a_saved_model_takes_a_category_that_it_has_not_seen(ok, pets, truth):
    pets.assign(home=np.where(truth == "fox", "wood", "house")).to_csv("homes.csv", index=False)
    ok("resolve homes.csv --features a b c home -o out.csv --save-model pets.model")
    pets.assign(home="barn").drop(columns="labels").to_csv("new.csv", index=False)
    ok("predict pets.model new.csv -o predicted.csv")
    assert (pd.read_csv("predicted.csv")["label"] == truth).mean() > 0.85


def test_keys_scores_and_parents_have_flags_that_a_sheet_remembers(ok, pets, truth):
    Path("tree.csv").write_text("parent,child\npet,cat\npet,dog\n")
    cells = [json.dumps({name: 60, "pet": 40}) for name in truth]
    pets.assign(labels=cells, state=np.where(np.arange(60) < 3, "no", "ok")).to_csv("scores.csv", index=False)
    flags = "--features a,b,c --keys classes --scores --parents tree.csv --where state!=no"
    ok(f"resolve scores.csv {flags} --review 4 -o sheet.csv")
    Path("tree.csv").unlink()
    assert json.loads(ok("resolve sheet.csv --json -o out.csv"))["source"] == "model"
    assert pd.read_csv("out.csv")["label"].tolist() == truth[3:].tolist()
