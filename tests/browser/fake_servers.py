"""A fake GitHub and provider on loopback, for the browser tests. `POST /faults` sets GitHub's injected faults."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "shared/tools"))

from standin import GitHub, Model, Reply, Request, read_jsonl, refusal

faults = {}


def handle_request(request: Request, default_handler: Callable[[], Reply]) -> Reply:
    if request.path == "/faults":
        faults.clear()
        faults.update(request.body)
        github.private = faults.get("private", False)
        return Reply(200, {})
    if request.path == "/write-count":
        return Reply(200, {"writes": sum(write.path != "/faults" for write in github.writes())})
    if request.path == "/items":
        github.add(request.body)
        github.edit(request.body["number"])
        return Reply(200, {})
    if request.token != "product":
        return default_handler()
    time.sleep(faults.get("delaySeconds", 0))
    if faults.get("down"):
        return refusal(503, "Unavailable")
    if request.method != "GET" and faults.get("rejectWrites"):
        return refusal(403, "Resource not accessible by personal access token")
    if request.method != "GET" and faults.get("rateLimitWrites"):
        return Reply(403, {"message": "You have exceeded a secondary rate limit"}, {"retry-after": "600"})
    reply = default_handler()
    if request.method != "GET" and faults.get("lostResponseCount", 0) > 0:
        faults["lostResponseCount"] -= 1
        return refusal(502, "Bad Gateway")
    return reply


with GitHub(read_jsonl(Path(sys.argv[1]))) as github, Model() as model:
    github.around = handle_request
    print(json.dumps({"github": github.url, "model": model.base_url}), flush=True)
    sys.stdin.read()
