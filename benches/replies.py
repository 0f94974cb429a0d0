#!/usr/bin/env python3
"""Measures how often the saved reply that `builtin` drafts matches what maintainers then posted.

Each tenth of a repository's issues is decided after training on all earlier issues.
Runs target/dist/triage-ledger (the `dist` profile), or the binary that TRIAGE_LEDGER names.
"""

import json
import re
from collections import Counter

from common import SHARED, GitHub, Json, Product, read_jsonl

INITIAL_FIELDS = {"state": "open", "labels": [], "type": None, "thread": [], "assignees": [], "milestone": None}


def is_similar(first: str, second: str) -> bool:
    """Returns whether the Jaccard similarity of the two word sets is at least 0.5."""
    first_words, second_words = (set(re.findall(r"\w+", text.lower())) for text in (first, second))
    return 2 * len(first_words & second_words) >= len(first_words | second_words)


def list_maintainer_comments(item: Json) -> list[str]:
    return [comment["body"] for comment in item["thread"] if comment["author_association"] == "MEMBER"]


def replay_period(earlier: list[Json], later: list[Json]) -> Counter[str]:
    start_time = later[0]["created_at"]
    history = [
        item | {"thread": [comment for comment in item["thread"] if comment["created_at"] < start_time]}
        for item in earlier
    ]
    external_items = [item for item in later if item["author_association"] != "MEMBER"]
    with GitHub(history + [item | INITIAL_FIELDS for item in external_items]) as github, Product(github) as product:
        product.ok("run", github.repo, timeout=300)
        saved_replies = [json.loads(line)["text"] for line in product.ok("replies", "--json").splitlines()]
        drafts = {
            number: card["reply"] for number, card in product.queue("--all").items() if card["reply"] in saved_replies
        }
    counts: Counter[str] = Counter(items=len(external_items), drafted=0, correct=0)
    for item in external_items:
        posted = [
            text
            for text in saved_replies
            if any(is_similar(text, comment) for comment in list_maintainer_comments(item))
        ]
        draft = drafts.get(item["number"])
        counts.update(saved_reply_posted=len(posted[:1]), drafted=int(bool(draft)), correct=int(draft in posted))
    return counts


for name in ["lspconfig", "neovim"]:
    items = sorted(read_jsonl(SHARED / f"data/{name}.jsonl.gz"), key=lambda item: item["created_at"])
    period_size = len(items) // 10
    rounds = [
        replay_period(items[:split_index], items[split_index : split_index + period_size])
        for split_index in range(period_size, 10 * period_size, period_size)
    ]
    print(name, {key: sum(counts[key] for counts in rounds) for key in rounds[0]})
