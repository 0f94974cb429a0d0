#!/usr/bin/env python3
"""Restores an empty disk from a real bucket that holds one segment for each receipt.

Runs target/dist/triage-ledger (the `dist` profile), or the binary that TRIAGE_LEDGER names.
"""

import http.client
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

from common import GitHub, Product, format_duration
from soak import faults_disabled, start_bucket

# A receipt every half hour, for one year.
RECEIPT_COUNT = 48 * 365

faults_disabled.set()
items = [
    {"number": number, "title": f"Crash in part{number}", "body": f"It stops at step{number}. " * 80}
    for number in range(1, RECEIPT_COUNT + 1)
]
with tempfile.TemporaryDirectory() as data_directory, GitHub(items) as github:
    seaweedfs, settings = start_bucket(data_directory)
    try:
        with Product(github, **settings) as product:
            product.ok("run", github.repo, timeout=600)
            product.ok("run", github.repo)
            ledger = product.ledger.read_bytes()

            def put_segment(seq: int, line: bytes) -> None:
                connection = http.client.HTTPConnection(settings["AWS_ENDPOINT_URL"].removeprefix("http://"))
                connection.request("PUT", f"/ledgers/soak/segments/{seq:012}.jsonl", line)
                assert connection.getresponse().status == 200

            list(ThreadPoolExecutor(8).map(put_segment, range(1, RECEIPT_COUNT + 1), ledger.splitlines(keepends=True)))
            shutil.rmtree(product.folder / "ledger")
            product.ok("approve", timeout=600)
            print(
                f"{RECEIPT_COUNT} segments and their texts: "
                f"{format_duration(product.seconds)}, {product.megabytes:.0f} MB"
            )
            assert product.ledger.read_bytes() == ledger
            product.ok("verify")
    finally:
        seaweedfs.kill()
        seaweedfs.wait()
