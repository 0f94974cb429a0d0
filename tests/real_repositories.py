"""Scans two real repositories, through fake servers that were written independently of the product."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared/tools"))

from product import Product
from standin import SHARED, GitHub, Json, Model, read_jsonl

BUDGETS = {"MODEL_REQUESTS_PER_DAY": "9999", "MODEL_TOKENS_PER_DAY": "99999999"}


def is_untouched(item: Json) -> bool:
    associations = [item["author_association"], *(comment["author_association"] for comment in item["thread"])]
    is_triaged = set(item["labels"]) - {"bug", "enhancement"} or item.get("assignees") or item.get("milestone")
    return "MEMBER" not in associations and not is_triaged


with GitHub(read_jsonl(SHARED / "data/lspconfig.jsonl.gz")) as github, Product(github, GITHUB_TOKEN="") as product:
    product.ok("run", github.repo, timeout=300)
    assert product.receipts() and len(github.requests) <= 60
    print(f"lspconfig without a token: {len(github.requests)} requests")

for name, expected_open_count in [("lspconfig", 37), ("neovim", 1292)]:
    items = read_jsonl(SHARED / f"data/{name}.jsonl.gz")
    open_items = [item for item in items if item["state"] == "open"]
    expected_numbers = sorted(item["number"] for item in open_items if not (item["user"] or "").endswith("[bot]"))
    assert len(open_items) == expected_open_count
    for models in ["builtin", "ok"]:
        with GitHub(items) as github, Model() as model, Product(github, model, MODEL_NAME=models, **BUDGETS) as product:

            def run_scan() -> list[int]:
                product.ok("run", github.repo, timeout=300)
                return sorted(receipt["issue_id"] for receipt in product.receipts())

            assert run_scan() == expected_numbers
            assert len(github.requests) <= 350
            untouched = {item["number"] for item in open_items if is_untouched(item)} & set(expected_numbers)
            queue = product.queue()
            assert untouched and untouched <= set(queue) and len(queue) <= 60
            print(f"{name}: {len(github.requests)} requests, {len(queue)} cards, {len(untouched)} untouched")
            previous_ledger = product.ledger.read_bytes()
            github.requests.clear()
            assert run_scan() == expected_numbers and product.ledger.read_bytes() == previous_ledger
            assert [request.status for request in github.requests] == [304] * 3
            for body in ["Something else.", github.items[expected_numbers[0]]["body"]]:
                github.edit(expected_numbers[0], body=body)
                assert run_scan() == [expected_numbers[0], *expected_numbers]
            assert not github.writes() and len(model.requests) == (len(expected_numbers) + 1) * (models == "ok")
            assert sum(len(json.dumps(request.body)) // 4 for request in model.requests) <= 800 * len(expected_numbers)
            product.ok("verify")
            print(f"{name}, {models}: {len(expected_numbers)} of {expected_open_count} open items decided once")
