#!/usr/bin/env python3
"""Times queries on a million synthetic receipts, compared with DuckDB, jq, ripgrep and OpenSSL.

With `--real-titles`, the titles are Neovim's, whose larger vocabulary makes a text search slower.
Runs target/dist/triage-ledger (the `dist` profile), or the binary that TRIAGE_LEDGER names.
"""

import hashlib
import json
import random
import sys
import time
from functools import partial
from pathlib import Path

import duckdb
from common import (
    BINARY,
    SHARED,
    Product,
    build_runner,
    format_duration,
    measure_median_seconds,
    measure_page_times,
    peak_megabytes,
    read_jsonl,
    send_request,
    start_server,
)

ABSENT_WORD = "absent"
WORDS = 'crash save window cursor slow plugin search export theme sync error startup config é 保存 "quoted"'.split()


def write_ledger(path: Path, receipt_count: int, titles: list[str]) -> None:
    rng = random.Random(1)
    prev = "0" * 64
    start_timestamp = int(time.time()) - 30 * receipt_count - 86_400
    with path.open("wb") as ledger:
        for seq in range(1, receipt_count + 1):
            timestamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start_timestamp + 30 * seq))
            repo = f"acme/repo{seq // 2 % 10}"
            tokens = rng.randrange(300, 900)
            receipt = {"v": 1, "seq": seq, "ts": timestamp, "kind": "decision", "repo": repo, "issue_id": seq // 2 + 1}
            if seq % 20 == 1 and seq > 1:
                receipt |= {"kind": "review", "decision": seq - 1, "event": "approved", "category": "bug"}
                receipt |= {"labels": ["bug"], "comment": None, "send": False}
            else:
                receipt |= {
                    "verdict": rng.choice(["bug", "bug", "feature", "question", "docs"]),
                    "priority": rng.randrange(1, 6),
                    "confidence": rng.randrange(40, 100) / 100,
                    "model": f"some/model-{rng.randrange(4)}:free",
                    "tokens": tokens,
                    "title": rng.choice(titles) if titles else " ".join(rng.choices(WORDS, k=6)),
                    "short": " ".join(rng.choices(WORDS, k=5)),
                    "labels": ["bug", "storage"],
                    "similar": [rng.randrange(1, 999) for _ in range(3)],
                    "reply": "Thanks. Which version is this?",
                    "url": f"https://github.com/{repo}/issues/{seq // 2 + 1}",
                    "usage": [{"provider": "example.org", "requests": 1, "tokens": tokens}],
                    "prompt_hash": rng.randbytes(32).hex(),
                    "exchange_hash": rng.randbytes(32).hex(),
                }
            line = json.dumps(receipt | {"prev": prev}, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"
            prev = hashlib.sha256(line).hexdigest()
            ledger.write(line)


def main(receipt_count: int, titles: list[str]) -> None:
    with Product() as product:
        path = product.ledger
        path.parent.mkdir()
        write_ledger(path, receipt_count, titles)
        print(f"{receipt_count} receipts, {path.stat().st_size / 1e6:.0f} MB")
        table = f"read_json('{path}', format='newline_delimited')"
        where = "repo = 'acme/repo3' and verdict = 'docs' and priority = 1"
        totals = "count(*), sum(tokens)"
        benchmarks = {
            "log --json, three filters": build_runner(
                product, BINARY, *"log --json --repo acme/repo3 --verdict docs --priority 1".split()
            ),
            "  DuckDB": lambda: duckdb.sql(
                f"copy (from {table} where {where}) to '{product.folder}/output' (format json)"
            ),
            "  ripgrep": build_runner(product, "rg", '"repo":"acme/repo3".*"verdict":"docs","priority":1', path),
            "log --text, a word that is nowhere": build_runner(product, BINARY, "log", "--text", ABSENT_WORD),
            "  ripgrep -i": build_runner(product, "sh", "-c", f"! rg -i {ABSENT_WORD} {path}"),
            "log --last 20": build_runner(product, BINARY, "log", "--last", 20),
            "stats": build_runner(product, BINARY, "stats"),
            "  DuckDB, totals alone": lambda: duckdb.sql(
                f"select model, verdict, {totals} from {table} group by all"
            ).fetchall(),
            "  DuckDB, with distinct prompts": lambda: duckdb.sql(
                f"select {totals}, count(distinct prompt_hash) from {table}"
            ).fetchall(),
            "verify": build_runner(product, BINARY, "verify"),
            "  openssl dgst -sha256": build_runner(product, "openssl", "dgst", "-sha256", path),
            "show": build_runner(product, BINARY, "show", receipt_count // 2),
        }
        for name, operation in benchmarks.items():
            print(f"{name:36}{format_duration(measure_median_seconds(operation))}", flush=True)
        select = 'select(.repo == "acme/repo3" and .verdict == "docs" and .priority == 1)'
        jq_seconds = measure_median_seconds(build_runner(product, "jq", "-c", select, path), run_count=1)
        print(f"{'jq, the three filters':36}{format_duration(jq_seconds)}")

        start_time = time.perf_counter()
        with start_server(product) as (port, pid):
            send_request(port, "/api/receipts")
            print(f"{'serve: ready':36}{format_duration(time.perf_counter() - start_time)}")
            for route in [
                "receipts?repo=acme/repo3&verdict=docs&priority=1",
                "receipts?issue=7",
                f"receipts?text={ABSENT_WORD}",
                "status",
                "history/9",
                "stats",
                "queue",
            ]:
                seconds = measure_median_seconds(partial(send_request, port, f"/api/{route}"))
                print(f"  {route[:32]:34}{format_duration(seconds)}  peak {peak_megabytes(pid):.0f} MB")
            print("  page: first rows; first cards; a key to the next card:", measure_page_times(port))


if __name__ == "__main__":
    counts = [int(argument) for argument in sys.argv[1:] if argument.isdigit()]
    issues = read_jsonl(SHARED / "data/neovim.jsonl.gz") if "--real-titles" in sys.argv else []
    main(counts[0] if counts else 1_000_000, [issue["title"] for issue in issues])
