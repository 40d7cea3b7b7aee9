"""Makes up support tickets from templates, to try the ``pllkit`` command on.

python examples/tickets.py             # writes tickets.csv and next_week.csv, which have no labels
python examples/tickets.py sheet.csv   # stands in for a person: answers the rows that `review` marks
"""

import csv
import random
import sys

# A ticket opens with one of the first four. Some name another class, so guesses from the names are often wrong.
SENTENCES = {
    "billing": [
        "there is a billing error on my invoice",
        "my bill shows a fee that I never agreed to",
        "my card was charged twice for one delivery",
        "the invoice has a delivery fee that I was charged twice",
        "the billing address on the invoice is wrong",
        "why did the monthly fee on my bill go up",
        "please send the invoice for the card payment",
    ],
    "login": [
        "the login page rejects my password",
        "I cannot log in since I reset my password",
        "my account is locked after one login",
        "my password fails when I sign in to see a bill",
        "the login code never reaches my phone",
        "the app signs me out and locks my account",
        "the link to reset my password has expired",
    ],
    "delivery": [
        "the delivery of my parcel is a week late",
        "the courier delivered my parcel next door",
        "tracking says delivered but no parcel came",
        "the courier returned my parcel to the depot",
        "can the courier move the delivery to Friday",
        "tracking has shown no delivery date for days",
        "the tracking number of my parcel is unknown",
    ],
    "returns": [
        "I want to return these shoes for a refund",
        "the jacket is too small so I am returning it",
        "when will I get the refund for my return",
        "the shoes were delivered in the wrong size and I want a refund",
        "I need a returns label to exchange the jacket",
        "can I return the lamp and exchange it",
        "the lamp is faulty and I want an exchange or a refund",
    ],
}
OPENINGS = ["", "Hello,", "Hi there,", "Good morning,", "Sorry, but", "Once again,", "Urgent:", "Dear team,"]
ENDINGS = ["", "Thanks.", "Please help.", "Can you check?", "Any news?", "Best wishes.", "Call me.", "Reply soon."]


def ticket(number):
    """Return the text and the class of a ticket."""
    rng = random.Random(number)
    topic = rng.choice(list(SENTENCES))
    sentences = [rng.choice(SENTENCES[topic][:4]), *rng.sample(SENTENCES[topic][4:], rng.choice([0, 1, 1]))]
    return f"{rng.choice(OPENINGS)} {', and '.join(sentences)}. {rng.choice(ENDINGS)}".strip(), topic


def write(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def answer(path):
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    write(path, [row | {"checked": ticket(int(row["id"]))[1]} if row["review"] else row for row in rows])


if __name__ == "__main__":
    if len(sys.argv) > 1:
        answer(sys.argv[1])
    else:
        for path, numbers in {"tickets.csv": range(1, 401), "next_week.csv": range(401, 501)}.items():
            write(path, [{"id": number, "body": ticket(number)[0]} for number in numbers])
