"""Reads products with their reviews as JSON Lines, and writes a score for each."""

import json
import re
import sys

WEIGHTS = {"great": 2, "good": 1, "fast": 1, "sturdy": 1, "loud": -1, "broken": -3}

for line in sys.stdin:
    row = json.loads(line)
    reviews = row.pop("reviews")
    words = re.findall(r"\w+", " ".join(reviews).lower())
    print(json.dumps(row | {"score": sum(WEIGHTS.get(word, 0) for word in words) / len(reviews)}))
