"""How quickly an idle teammate wakes, and the memory that one takes, with 50 in a real daemon.

    scripts/run python -m benchmarks.teams

A message is sent when the daemon logs the lead's SendMessage call, or just before a connected client calls
`team_send`. The teammate's request starts when the daemon logs the message as added to its conversation, the last event
before the request is built. The message is on the disk by then. The request has arrived when the loopback server has
read all of it. Memory is the growth of the daemon's resident set from a lead alone to 50 teammates, each of which has
read a file, written one in its own worktree and gone idle.
"""

from __future__ import annotations

import json
import queue
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from agentd import client
from agentd.paths import locate
from tests.support.model import ModelServer, Request, call, reply, text
from tests.support.project import CART, Project, eventually, stop_daemons
from tests.support.repo import scratch_env
from tests.support.teams import CREATE, filed, hire, members, send

TEAMMATES = 50
WAKE_MS = 10
MEMORY_MB = 2


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        project = Project.create(Path(folder, "project"), scratch_env(Path(folder, "home")))
        project.commit({"cart.py": CART})
        project.use(model)
        project.configure(budget={"jobUsd": 1000, "dayUsd": 1000, "maxTurns": 1000})
        try:
            megabytes, wakes = _measure(project, model)
        finally:
            stop_daemons(folder)
        assert not model.refused, model.refused
    met = [_judge("memory for each idle teammate", megabytes, MEMORY_MB, "MB")]
    for sender, samples in wakes.items():
        started, arrived = (statistics.median(series) * 1000 for series in zip(*samples, strict=True))
        met.append(_judge(f"from {sender} to the request's start", started, WAKE_MS, "ms"))
        print(f"{'  and to its arrival at the server':<42} {arrived:6.2f} ms")
    return int(not all(met))


def _measure(project: Project, model: ModelServer) -> tuple[float, dict[str, list[tuple[float, float]]]]:
    orders: queue.Queue[object] = queue.Queue()

    def respond(request: Request) -> object:
        if "GOAL" in request.prompt:
            return orders.get(timeout=300)
        name = request.prompt.split("You are ")[1].split(",")[0]
        first = [call("Read", file_path="cart.py"), call("Write", file_path=f"{name}.txt", content="x\n")]
        return first[request.turn] if request.turn < len(first) else text("Done.")

    def rest(notices: int) -> None:
        """Until the lead has been told of so many turns, and the daemon has written all that down."""
        inbox, archive = "teams/crew/inboxes/team-lead.json", state / "teams/crew/archive/team-lead.jsonl"

        def count() -> int:
            old = archive.read_text().count("\n") if archive.exists() else 0
            return old + (len(filed(project, inbox)) if (state / inbox).exists() else 0)

        eventually(lambda: count() >= notices, 300)
        time.sleep(0.3)

    model.respond(respond)
    state, names = project.state, [f"m{number}" for number in range(TEAMMATES)]
    running = project.start("agentd", "team", "run", "GOAL", "--format", "json")
    orders.put(CREATE)
    model.wait_for(2)
    pid = project.json("daemon", "status")["pid"]
    alone = _resident(pid)
    orders.put(reply(*map(hire, names)))
    rest(TEAMMATES)
    eventually(lambda: all(member["state"] == "idle" for name, member in members(project).items() if name in names))
    megabytes = (_resident(pid) - alone) / TEAMMATES / 1e6

    sent = {}
    with closing(client.connect(locate(str(project.path)))) as daemon:
        for number, name in enumerate(names):
            if number % 2:
                sent[name] = time.time()
                daemon.call("team_send", {"team": "crew", "to": name, "text": "Wake up"})
            else:
                orders.put(send(name, "Wake up"))
            rest(TEAMMATES + number + 1)
    orders.put(text("Done."))
    model.respond(lambda _: text("Done."))
    result = json.loads(running.communicate()[0])
    assert len(result["proposals"][0]["files"]) == TEAMMATES

    started, by_user = {}, set(sent)
    for logged in project.json("log", result["job"]):
        event = logged["event"]
        if event["type"] == "tool_call" and event["tool"] == "SendMessage":
            sent[event["input"]["to"]] = logged["time"]
        elif event["type"] == "prompt" and "Wake up" in event["text"]:
            started[logged["agent"]] = logged["time"]
    wakes: dict[str, list[tuple[float, float]]] = {"the lead": [], "the user": []}
    to_wall_clock = time.time() - time.perf_counter()
    for name in names:
        request = next(e for e in model.requests if f"You are {name}," in e.prompt and "Wake up" in e.last_text)
        sample = started[name] - sent[name], request.arrived + to_wall_clock - sent[name]
        wakes["the user" if name in by_user else "the lead"].append(sample)
    return megabytes, wakes


def _resident(pid: int) -> int:
    return 1024 * int(subprocess.run(["ps", "-o", "rss=", "-p", str(pid)], capture_output=True, check=True).stdout)


def _judge(what: str, value: float, target: float, unit: str) -> bool:
    print(f"{what:<42} {value:6.2f} {unit}   target {target} {unit}: {'met' if value <= target else 'MISSED'}")
    return value <= target


if __name__ == "__main__":
    sys.exit(main())
