"""Helpers for the benchmarks, which run against the fake servers in ../shared.

The binary is target/dist/triage-ledger, from `cargo build --profile dist --features encoder`, unless the
environment variable TRIAGE_LEDGER names another.
"""

import copy
import http.client
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

# `product` reads this variable when it is imported.
os.environ.setdefault("TRIAGE_LEDGER", str(Path(__file__).resolve().parents[1] / "target/dist/triage-ledger"))
if not Path(os.environ["TRIAGE_LEDGER"]).exists():
    sys.exit(f"{os.environ['TRIAGE_LEDGER']} does not exist: run `cargo build --profile dist --features encoder`")
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared/tools"))

from product import BINARY, Product, peak_megabytes  # noqa: F401
from standin import SHARED, GitHub, Json, Model, Reply, Request, read_jsonl  # noqa: F401

TOKEN = "token-for-benchmarks"
UNLIMITED_BUDGET = {"MODEL_REQUESTS_PER_DAY": "1000000", "MODEL_TOKENS_PER_DAY": "1000000000"}


def measure_median_seconds(operation: Callable[[], object], run_count: int = 5) -> float:
    """Returns the median duration of `run_count` calls, after one call that warms the caches."""
    durations = []
    for _ in range(run_count + 1):
        start_time = time.perf_counter()
        operation()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations[1:])


def format_duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def build_runner(product: Product, *arguments: object) -> Callable[[], object]:
    """Returns a function that runs `arguments`. It writes to a file: some programs exit early on /dev/null."""

    def run_command() -> None:
        with open(product.folder / "output", "wb") as output:
            argv = [str(argument) for argument in arguments]
            subprocess.run(
                argv, cwd=product.folder, env=product.env, stdout=output, stderr=subprocess.DEVNULL, check=True
            )

    return run_command


def send_request(port: int, path: str, body: str | None = None) -> bytes:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    headers = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    if response.status >= 400:
        raise ConnectionError(f"{path} returned status {response.status}")
    return response.read()


@contextmanager
def start_server(product: Product, *arguments: object) -> Iterator[tuple[int, int]]:
    """Runs `serve`, and yields its port and process id."""
    product.env["LEDGER_TOKEN"] = TOKEN
    process = product.start("serve", *arguments, "--listen", "127.0.0.1:0", stdout=subprocess.PIPE)
    try:
        yield int(re.findall(rb":(\d+)", process.stdout.readline())[0]), process.pid
    finally:
        process.terminate()
        process.wait()


def read_resident_megabytes(pid: int, field: str = "VmRSS") -> float:
    """`RssAnon` excludes the executable's pages, which the kernel can evict and share."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def measure_page_times(port: int) -> str:
    return subprocess.check_output(
        ["node", Path(__file__).with_name("page.js"), str(port)], text=True, timeout=120
    ).strip()


class CachingGitHub(GitHub):
    """Caches GET responses. The base class sorts all issues for each one, which would dominate the timings."""

    def __init__(self, items: list[Json]) -> None:
        self.responses: dict[str, Reply] = {}
        super().__init__(items)

    def edit(self, number: int, **fields: object) -> None:
        self.responses.clear()
        super().edit(number, **fields)

    def rename(self, repo: str) -> None:
        self.responses.clear()
        super().rename(repo)

    def route(self, request: Request) -> Reply:
        if request.method != "GET":
            return super().route(request)
        key = f"{request.path} {request.query}"
        if key not in self.responses:
            self.responses[key] = super().route(request)
        return copy.copy(self.responses[key])
