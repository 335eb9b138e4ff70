"""A scripted annotator, who fills in batches with no help from the product's own code."""

import csv
import json
import random

import openpyxl

WORDS = {
    "billing": ["invoice", "charge", "refund", "payment"],
    "delivery": ["parcel", "courier", "late", "address"],
    "account": ["password", "login", "profile", "email"],
}


def tickets(count, seed=0):
    """Texts with their true labels."""
    rng, filler = random.Random(seed), ["my", "the", "café", "please", "again", "today", "help,", "why"]
    names = [rng.choice(list(WORDS)) for _ in range(count)]
    return {
        " ".join([*rng.sample(WORDS[name], 2), *rng.sample(filler, 3), f"{seed}x{at}"]): name
        for at, name in enumerate(names)
    }


def load(path):
    if path.suffix == ".xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
        return [dict(zip(names, row, strict=True)) for row in rows]
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".jsonl":
            return [json.loads(line) for line in file]
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def save(path, rows, encoding="utf-8", **dialect):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [rows[0].keys(), *(row.values() for row in rows)]:
            book.active.append(list(row))
        book.save(path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", encoding=encoding, newline="") as file:
            dialect.setdefault("delimiter", "\t" if path.suffix == ".tsv" else ",")
            writer = csv.DictWriter(file, rows[0], **dialect)
            writer.writeheader()
            writer.writerows(rows)


def fill(path, truth, count=None):
    """Labels the first `count` rows, and returns their texts."""
    rows = load(path)
    for row in rows[:count]:
        row["label"] = truth[row["text"]]
    save(path, rows)
    return [row["text"] for row in rows[:count]]
