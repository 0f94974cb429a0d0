#!/usr/bin/env python3
"""Times every command and route on 12 issues, on a real repository, and on ten copies of that repository.

Arguments such as `5230` select datasets by issue count.
Runs target/dist/triage-ledger (the `dist` profile), or the binary that TRIAGE_LEDGER names.
"""

import json
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial

from common import (
    BINARY,
    SHARED,
    UNLIMITED_BUDGET,
    CachingGitHub,
    Json,
    Model,
    Product,
    build_runner,
    format_duration,
    measure_median_seconds,
    measure_page_times,
    peak_megabytes,
    read_jsonl,
    read_resident_megabytes,
    send_request,
    start_server,
)

ROUTES = [
    "/",
    "/healthz",
    "/checkpoint",
    "/ledger.jsonl",
    "/api/receipts",
    "/api/receipts?text=cursor",
    "/api/history/1",
    "/api/queue",
    "/api/queue?lane=suggested",
    "/api/issue/1",
    "/api/replies/1",
    "/api/stats",
    "/api/status",
]


def measure_commands(items: list[Json]) -> dict[str, str]:
    results: dict[str, str] = {}
    with CachingGitHub(items) as github, Model() as model, Product(github, **UNLIMITED_BUDGET) as product:

        def measure_once(name: str, *arguments: object) -> None:
            product.ok(*arguments, timeout=600)
            results[name] = f"{format_duration(product.seconds)}, {product.megabytes:.0f} MB"

        def measure_repeatedly(name: str, operation: Callable[[], object]) -> None:
            results[name] = format_duration(measure_median_seconds(operation, run_count=3))

        github.remaining[True] = 1_000_000
        measure_once("`run --dry-run`: fetch all", "run", github.repo, "--dry-run")
        results["its requests"] = str(len(github.requests))
        measure_once("`run`: decide all, `builtin`", "run", github.repo)
        results["decisions"] = str(len(product.receipts()))
        measure_once("`run`: nothing new", "run", github.repo)
        number = max(github.items) + 1
        github.add({"number": number, "title": "Cursor jumps after undo", "body": "It moves to the first line."})
        github.edit(number)
        # A dry run on a copy of the ledger fills the fake server's response cache.
        shutil.copytree(product.folder / "ledger", product.folder / "warmup")
        product.ok("run", github.repo, "--dry-run", "--ledger", "warmup")
        measure_once("`run`: one new issue", "run", github.repo)
        for line in [
            "log",
            "log --last 20",
            "log --text cursor",
            "show 1",
            "stats",
            "pending",
            "pending --all",
            "replies",
            "approve 1 --dry-run",
            "check " + github.repo,
            "verify",
            "checkpoint",
            "export site",
        ]:
            measure_repeatedly(f"`{line}`", build_runner(product, BINARY, *line.split()))
        measure_once("`approve`", "approve", 1)
        measure_once("`undo`", "undo", 1)
        measure_once("`reject`", "reject", 2)
        measure_once("`dismiss`", "dismiss", 4)
        measure_once("`snooze`", "snooze", 5, "--until", "7d")
        measure_once("`redact`", "redact", 3)
        measure_once("`eval`", "eval", github.repo)
        legacy_records = (
            {
                "ts": 1.7e9 + index,
                "issue_id": index + 1,
                "prompt_hash": f"{index:012x}",
                "model": "m",
                "tokens": 9,
                "verdict": "bug 0.9",
            }
            for index in range(len(items))
        )
        (product.folder / "old.jsonl").write_text("\n".join(map(json.dumps, legacy_records)))
        measure_once("`import`, a line for each issue", "import", "old.jsonl", "--ledger", "imported")
        with start_server(product, github.repo, "--ledger", "served") as (port, pid):
            while not json.loads(send_request(port, "/healthz"))["last_scan"]:
                time.sleep(0.05)
            for route in ROUTES:
                measure_repeatedly(f"`GET {route}`", partial(send_request, port, route))
            decisions = iter(range(1, 5))
            measure_repeatedly(
                "`POST /api/reviews`",
                lambda: send_request(
                    port, "/api/reviews", json.dumps({"reviews": [{"decision": next(decisions), "approve": False}]})
                ),
            )
            results["`serve` after its first scan; peak"] = (
                f"{read_resident_megabytes(pid):.0f} MB; {peak_megabytes(pid):.0f} MB"
            )
            results["its own data, without the program's pages"] = f"{read_resident_megabytes(pid, 'RssAnon'):.0f} MB"
            results["the page: first rows; first cards; a key to the next card"] = measure_page_times(port)
            batch = [{"decision": seq, "approve": True} for seq in range(5, min(505, int(results["decisions"])))]
            start_time = time.perf_counter()
            send_request(port, "/api/reviews", json.dumps({"reviews": batch}))
            results["`POST /api/reviews`: up to 500 approvals"] = format_duration(time.perf_counter() - start_time)
            measure_repeatedly("`POST /api/scan`", lambda: send_request(port, "/api/scan", "{}"))

        product.env |= {"MODEL_BASE_URL": model.base_url, "MODEL_NAME": "ok", "LEDGER_DIR": "provider-ledger"}
        product.ok("run", github.repo, "--dry-run", timeout=600)
        measure_once("`run`: decide all, instant model", "run", github.repo)
        results["durable decisions a second"] = f"{len(model.requests) / product.seconds:.0f}"
        results["input tokens a decision"] = (
            f"{sum(len(json.dumps(request.body)) // 4 for request in model.requests) / len(model.requests):.0f}"
        )
    return results


def main() -> None:
    neovim = read_jsonl(SHARED / "data/neovim.jsonl.gz")
    small_dataset = [item | {"state": "open", "labels": [], "thread": []} for item in neovim[-12:]]
    large_dataset = [item | {"number": item["number"] * 10 + copy} for item in neovim for copy in range(10)]
    datasets = [
        items for items in (small_dataset, neovim, large_dataset) if str(len(items)) in sys.argv or len(sys.argv) == 1
    ]
    columns = [measure_commands(items) for items in datasets]
    print(f"| | {' | '.join(f'{len(items):,}' for items in datasets)} |\n|{' --- |' * (len(datasets) + 1)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")


if __name__ == "__main__":
    main()
