"""Leaves the result of a check on $FAKE_GPUS GPUs, on which $FAKE_BROKEN does not work."""

import json
import os
import sys
from pathlib import Path

given = dict(word.partition("=")[::2] for word in sys.argv)
gpus, broken = int(os.environ["FAKE_GPUS"]), os.environ["FAKE_BROKEN"]
result = json.loads((Path(__file__).parents[1] / "samples/events-1/result.json").read_text())
link = given.get("--link", "nccl" if broken == "mapping" else "peer")
result.update(verdict="pass", exit_code=0, findings=[], links=[link])
if given.get("--backend") != "host":
    mps = given.get("--mps", "on" if gpus == 1 else "off") == "on"
    deaf = [{"check": "quiet", "reason": "--no-cupti was given"}] if "--no-cupti" in given else []
    cards = [{"uuid": f"GPU-{rank % gpus}", "name": "Fake"} for rank in (0, 1)]
    result.update(backend="cuda", gpus=cards, mps=mps, checks_skipped=deaf)
    on_peer = link == "peer"
    if {"writes": on_peer, "mapping": on_peer, "mps": mps, "cupti": not deaf}.get(broken):
        found = {"check": "link" if broken == "writes" else "deadline", "message": "it broke"}
        result.update(verdict="fail", exit_code=1, findings=[found])
Path(given["--out"], "result.json").write_text(json.dumps(result))
