"""Small made-up projects whose right answers are in each task's data, out of the config's sight."""

import io

import numpy as np
from PIL import Image

TOPICS = {
    "food": ["bread", "soup", "cheese", "apple", "dinner", "recipe", "oven", "salad", "pasta", "butter"],
    "sport": ["goal", "match", "team", "coach", "tennis", "score", "league", "runner", "stadium", "referee"],
    "money": ["bank", "loan", "tax", "price", "invoice", "salary", "budget", "credit", "savings", "debt"],
}


def choices(names, attributes="", name="topic", to="text"):
    options = "".join(f'<Choice value="{one}"/>' for one in names)
    return f'<Choices name="{name}" toName="{to}" {attributes}>{options}</Choices>'


TEXT_TAG = '<Text name="text" value="$text"/>'
TEXT_CONFIG = f"<View>{TEXT_TAG}{choices(TOPICS)}</View>"


def result(kind, value, name="topic", to="text"):
    return [{"from_name": name, "to_name": to, "type": kind, "value": {kind: value}}]


def topic(data):
    return result("choices", [data["truth"]])


def texts(count, seed=0):
    rng = np.random.default_rng(seed)
    truths = rng.choice(list(TOPICS), count).tolist()
    return [{"text": "about " + " ".join(rng.choice(TOPICS[truth], 5)), "truth": truth} for truth in truths]


def unclear(count):
    """Texts that say nothing of their topic."""
    return [{"text": f"about nothing much {at}", "truth": list(TOPICS)[at % 3]} for at in range(count)]


def labelled(tasks, answer=topic, ground_truth=False):
    return [
        {"data": data, "annotations": [{"result": answer(data), "ground_truth": ground_truth}]}
        for data in tasks
    ]


def stripes(upright, seed, kind="PNG"):
    pixels = np.random.default_rng(seed).integers(0, 90, (32, 32), dtype=np.uint8)
    pixels[:, 8:16] += 160
    Image.fromarray(pixels if upright else pixels.T).save(content := io.BytesIO(), kind)
    return content.getvalue()
