"""`agentd fanout` at scale: its time against the ideal, and its memory as the items grow tenfold.

    scripts/run python -m benchmarks.fanout [time | memory]

The model is a loopback server that keeps nothing. Each run starts its own daemon, and that start is in its time.
The memory runs give the model no latency. It needs Linux, for /proc.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from tests.support.project import Project, stop_daemons
from tests.support.repo import scratch_env

ITEMS = 1000
CONCURRENCY = 32
LATENCY = 1.0
MOST_TIME = 1.15
MOST_MEMORY = 1.5

_SOURCE = Path(__file__).parents[1] / "agentd"
_USAGE = {"input_tokens": 100, "output_tokens": 5}
_EVENTS = (
    {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": [], "usage": _USAGE}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "It is sound."}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": _USAGE},
    {"type": "message_stop"},
)
_STREAM = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _EVENTS).encode()
_REPLY = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n%s" % (len(_STREAM), _STREAM)
_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    """Of the daemon and the client."""
    peaks: dict[str, int]
    """Resident bytes, by process."""


def main(parts: list[str]) -> int:
    met = []
    if "time" in parts:
        run, ideal = _measure(ITEMS, LATENCY), ITEMS * LATENCY / CONCURRENCY
        print(f"{ITEMS:,} items, {CONCURRENCY} at once: {run.cpu_seconds / ITEMS * 1000:.1f} ms of CPU for each")
        met.append(_judge(f"{run.seconds:.1f} s, and {ideal:.2f} s is ideal", run.seconds / ideal, MOST_TIME))
    if "memory" in parts:
        few, many = _measure(ITEMS, 0), _measure(10 * ITEMS, 0)
        each = (many.cpu_seconds - few.cpu_seconds) / (9 * ITEMS)
        print(f"{10 * ITEMS:,} items against {ITEMS:,}: {each * 1000:.1f} ms of CPU for each further item")
        for name, peak in many.peaks.items():
            sizes = f"{name}: {peak >> 20} MiB against {few.peaks[name] >> 20} MiB"
            met.append(_judge(sizes, peak / few.peaks[name], MOST_MEMORY))
    return int(not all(met))


def _judge(name: str, ratio: float, most: float) -> bool:
    print(f"  {name:<40} {ratio:5.2f} times   target {most}: {'met' if ratio <= most else 'MISSED'}")
    return ratio <= most


def _measure(count: int, latency: float) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        project = Project.create(Path(folder, "project"), scratch_env(Path(folder, "home")))
        project.commit({str(file.relative_to(_SOURCE)): file.read_text() for file in _SOURCE.rglob("*.py")})
        project.use(SimpleNamespace(url=_serve(latency), key="benchmark-key"))
        project.configure(budget={"jobUsd": 1000, "dayUsd": 1000})
        items, out = Path(folder, "items.jsonl"), Path(folder, "out.json")
        items.write_text("".join(json.dumps({"route": f"/api/orders/{n}"}) + "\n" for n in range(count)))
        command = ["agentd", "fanout", "--items", items, "--prompt", "Audit {{item}}", "--out", out]
        try:
            began = time.monotonic()
            client = subprocess.Popen(
                [*command, f"--concurrency={CONCURRENCY}"], cwd=project.path, env=project.env, stdout=subprocess.DEVNULL
            )
            client_peak = 0
            while not (ended := os.wait4(client.pid, os.WNOHANG))[0]:
                client_peak = _peak(client.pid) or client_peak  # `ru_maxrss` would count this process, its parent.
                time.sleep(0.02)
            seconds, used = time.monotonic() - began, ended[2]
            assert ended[1] == 0 and [row["status"] for row in json.loads(out.read_text())] == ["complete"] * count
            daemon = int((project.path / ".git/agentd/daemon.lock").read_text())
            ticks = sum(map(int, Path(f"/proc/{daemon}/stat").read_text().rpartition(")")[2].split()[11:15]))
            cpu = ticks / os.sysconf("SC_CLK_TCK") + used.ru_utime + used.ru_stime
            return Measured(seconds, cpu, {"daemon": _peak(daemon), "client": client_peak})
        finally:
            stop_daemons(folder)


def _peak(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) << 10 if found else 0


def _serve(latency: float) -> str:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                if length := re.search(rb"(?i)content-length: (\d+)", head):
                    await reader.readexactly(int(length[1]))
                    await asyncio.sleep(latency)
                writer.write(_REPLY if length else _NOT_FOUND)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["time", "memory"]))
