#!/usr/bin/env python3
"""Serves a real repository on one core and in 128 MB with random failures, then checks the invariants.

Needs `weed` (SeaweedFS) on the PATH. The argument is the duration in seconds.
Runs target/dist/triage-ledger (the `dist` profile), or the binary that TRIAGE_LEDGER names.
"""

import http.client
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from common import (
    BINARY,
    SHARED,
    TOKEN,
    UNLIMITED_BUDGET,
    CachingGitHub,
    GitHub,
    Model,
    Product,
    Reply,
    peak_megabytes,
    read_jsonl,
    read_resident_megabytes,
    send_request,
)

MAX_MEGABYTES = 128
FAILURE_RATE = 0.05
IDLE_SECONDS = 20
rng = random.Random(1)
faults_disabled = threading.Event()


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def inject_failure(default_handler: Callable[[], Reply]) -> Reply:
    """Returns a 500 at `FAILURE_RATE`. Half of the failures occur after `default_handler` has run."""
    sample = 1.0 if faults_disabled.is_set() else rng.random()
    reply = default_handler() if sample > FAILURE_RATE / 2 else None
    return reply if reply and sample > FAILURE_RATE else Reply(500, "")


def start_bucket(directory: str) -> tuple[subprocess.Popen[bytes], dict[str, str]]:
    """Starts SeaweedFS behind a proxy that injects failures. Returns the process and the replica's settings."""
    port = find_free_port()
    ports = [
        f"-{part}.port{kind}={find_free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    users = [{"name": "soak", "credentials": [{"accessKey": "id", "secretKey": "secret"}], "actions": ["Admin"]}]
    Path(directory, "s3.json").write_text(
        json.dumps({"identities": [*users, {"name": "anonymous", "actions": ["Admin"]}]})
    )
    flags = (
        f"-s3.config={directory}/s3.json -ip=127.0.0.1 -ip.bind=127.0.0.1 -dir={directory} "
        "-master.telemetry=false -master.volumeSizeLimitMB=256 "
        f"-s3 -s3.port={port} -s3.port.grpc={find_free_port()} -s3.port.iceberg=0"
    )
    seaweedfs = subprocess.Popen(
        ["weed", "server", *flags.split(), *ports], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )

    def forward_request(method: str, path: str, body: bytes, headers: dict[str, str]) -> Reply:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return Reply(response.status, response.read(), dict(response.getheaders()))

    class Proxy(BaseHTTPRequestHandler):
        def handle_request(self) -> None:
            with suppress(OSError):
                body = self.rfile.read(size := int(self.headers.get("content-length", 0)))
                if len(body) == size:
                    reply = inject_failure(lambda: forward_request(self.command, self.path, body, dict(self.headers)))
                    self.send_response(reply.status)
                    for name, value in reply.headers.items():
                        if name.lower() != "transfer-encoding":
                            self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(reply.body or b"")

        do_GET = do_PUT = do_POST = do_DELETE = handle_request

        def log_message(self, *_: object) -> None:
            pass

    for _ in range(120):
        time.sleep(0.5)
        with suppress(OSError):
            if forward_request("PUT", "/ledgers", b"", {}).status == 200:
                break
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    proxy.socket.listen(128)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
    return seaweedfs, keys | {
        "LEDGER_REPLICA": "s3://ledgers/soak",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.server_port}",
    }


def read_cpu_seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def run_soak_test(seconds: int, github: GitHub, product: Product) -> None:
    port = find_free_port()
    observed_receipts = {}
    samples = []
    kill_count = 0
    observed_peak_megabytes = 0.0
    original_repo = github.repo
    secrets: list[str] = []

    def spawn_server(schedule: str = "*/3 * * * * *") -> subprocess.Popen[bytes]:
        limits = ["prlimit", f"--data={MAX_MEGABYTES << 20}", "taskset", "-c", "0"]
        arguments = [*limits, BINARY, "serve", original_repo, "--listen", str(port), "--schedule", schedule]
        return subprocess.Popen(arguments, cwd=product.folder, env=product.env, stdout=subprocess.DEVNULL)

    def read_and_review() -> None:
        while not faults_disabled.wait(0.5):
            with suppress(OSError, http.client.HTTPException):
                observed_receipts.update(
                    {
                        json.dumps(receipt): receipt["seq"]
                        for receipt in json.loads(send_request(port, "/api/receipts"))["receipts"]
                    }
                )
                send_request(port, rng.choice(["/", "/api/stats", "/api/status"]))
                if (cards := json.loads(send_request(port, "/api/queue?all=true"))["receipts"]) and rng.random() < 0.05:
                    review = {"decision": rng.choice(cards)["seq"], "approve": True, "comment": "Thanks."}
                    send_request(port, "/api/reviews", json.dumps({"reviews": [review] * 2}))

    def run_stalled_clients() -> None:
        """Opens 40 connections that request large responses and never read them."""
        while not faults_disabled.wait(1):
            with suppress(OSError), ExitStack() as clients:
                for path in [
                    "/api/receipts?limit=10000",
                    "/ledger.jsonl",
                    "/api/queue?all=true&limit=2000",
                    "/api/stats",
                ] * 10:
                    client = clients.enter_context(socket.create_connection(("127.0.0.1", port)))
                    client.sendall(f"GET {path} HTTP/1.1\r\nhost: soak\r\n\r\n".encode())
                faults_disabled.wait(30)

    def leak_and_redact() -> None:
        """A second process redacts, while the forge still shows the text."""
        while not faults_disabled.wait(25):
            number = max(github.items) + 1
            with github.lock:
                github.add({"number": number, "title": "Crash", "body": f"My Diary{number}x is in this report."})
                github.edit(number)
            faults_disabled.wait(10)
            # `redact` fails if the directory was just deleted, or if a request to the bucket fails.
            if product.call("redact", f"{github.repo}#{number}").returncode == 0:
                secrets.append(f"Diary{number}x")

    threads = [
        threading.Thread(target=operation)
        for operation in [read_and_review] * 3 + [run_stalled_clients, leak_and_redact]
    ]
    server = spawn_server()
    start_time = time.monotonic()
    try:
        for thread in threads:
            thread.start()
        # The first half kills the server at random. The second half checks one process for resource leaks.
        while (elapsed := time.monotonic() - start_time) < seconds:
            time.sleep(1)
            assert server.poll() is None, "the server exited"
            observed_peak_megabytes = max(observed_peak_megabytes, peak_megabytes(server.pid))
            assert observed_peak_megabytes < MAX_MEGABYTES, f"peak memory is {observed_peak_megabytes:.0f} MB"
            with github.lock:
                github.remaining[True] = 5000
                if rng.random() < 0.3:
                    change = rng.choice([{"body": f"Changed at {elapsed}", "state": "open"}, {"state": "closed"}])
                    github.edit(rng.choice(list(github.items)), **change)
                if rng.random() < 0.01:
                    github.rename(f"acme/widget{len(github.former_names)}")
            if elapsed > seconds / 2:
                samples.append((read_resident_megabytes(server.pid), len(os.listdir(f"/proc/{server.pid}/fd"))))
            elif rng.random() < 0.04:
                server.kill()
                server.wait()
                shutil.rmtree(product.folder / "ledger", ignore_errors=True)
                server = spawn_server()
                kill_count += 1
        faults_disabled.set()
        for _ in range(300):
            time.sleep(1)
            stats = json.loads(send_request(port, "/api/stats"))
            health = json.loads(send_request(port, "/api/status"))["service"]["health"]
            if time.monotonic() - start_time > seconds + 10 and not (
                stats["gate"]["sending"] or health["due"] or health["scanning"]
            ):
                break
        server.terminate()
        server.wait()
        server = spawn_server("*/30 * * * *")
        time.sleep(5)
        start_cpu_seconds = read_cpu_seconds(server.pid)
        time.sleep(IDLE_SECONDS)
        cpu_percent = (read_cpu_seconds(server.pid) - start_cpu_seconds) / IDLE_SECONDS * 100
        idle_summary = f"idle: {cpu_percent:.2f}% of a core, {read_resident_megabytes(server.pid):.0f} MB"
    finally:
        faults_disabled.set()
        server.kill()
        server.wait()

    product.ok("verify")
    receipts = product.receipts(None)
    comments = Counter(
        comment["body"]
        for thread in github.comments.values()
        for comment in thread
        if comment["user"] == github.user("maintainer")
    )
    stored_bytes = b"".join(file.read_bytes() for file in (product.folder / "ledger").rglob("*") if file.is_file())
    leaked_count = sum(secret.encode() in stored_bytes for secret in secrets)
    lost_count = sum(json.dumps(receipts[seq - 1]) != line for line, seq in observed_receipts.items())
    undecided_count = len(product.ok("run", github.repo, "--dry-run").splitlines())
    duplicate_decision_count = len(product.receipts()) - len({receipt["prompt_hash"] for receipt in product.receipts()})
    duplicate_comment_count = sum(count > 1 for count in comments.values())
    print(
        f"{kill_count} kills; {len(receipts)} receipts, {len(observed_receipts)} shown, {lost_count} lost; "
        f"{undecided_count} undecided, {duplicate_decision_count} decided twice"
    )
    print(f"{len(github.former_names)} renames; {len(secrets)} redactions, {leaked_count} still on the disk")
    print(
        f"{len(comments)} comments, {duplicate_comment_count} duplicated; "
        f"peak {observed_peak_megabytes:.0f} MB; {idle_summary}"
    )
    for name, part in [("first", samples[: len(samples) // 3]), ("last", samples[-len(samples) // 3 :])]:
        max_megabytes = max(megabytes for megabytes, _ in part)
        max_file_count = max(file_count for _, file_count in part)
        print(f"{name} third without kills: at most {max_megabytes:.0f} MB and {max_file_count} open files")
    assert secrets, "no redaction succeeded, so none was checked"
    sys.exit(bool(lost_count or undecided_count or duplicate_decision_count or duplicate_comment_count or leaked_count))


def main(seconds: int) -> None:
    with (
        tempfile.TemporaryDirectory() as data_directory,
        CachingGitHub(read_jsonl(SHARED / "data/neovim.jsonl.gz")) as github,
        Model() as model,
    ):
        seaweedfs, replica = start_bucket(data_directory)
        github.around = model.around = lambda _, default_handler: inject_failure(default_handler)
        try:
            with Product(
                github, model, LEDGER_TOKEN=TOKEN, MODEL_NAME="ok,ok2", **UNLIMITED_BUDGET, **replica
            ) as product:
                run_soak_test(seconds, github, product)
        finally:
            seaweedfs.kill()
            seaweedfs.wait()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 600)
