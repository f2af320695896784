"""The prompt cache: where its marks may go, and what a request reads and writes."""

import threading
import time

from tests.support.model.prompt import THINKING
from tests.support.model.refusal import Refusal

MAX_MARKS = 4
LOOK_BACK = 20
FIVE_MINUTES, ONE_HOUR = 300, 3600
SECONDS = {"5m": FIVE_MINUTES, "1h": ONE_HOUR}


def breakpoints(body, parts):
    """(index of the part, seconds to live) for each mark, in prompt order."""
    marks = [(index, mark) for index, part in enumerate(parts) for mark in part.marks]
    if body.get("cache_control"):
        last = max(index for index, part in enumerate(parts) if part.kind not in THINKING)
        marks.append((last, body["cache_control"]))
    if len(marks) > MAX_MARKS:
        raise Refusal(f"A maximum of {MAX_MARKS} blocks with cache_control may be provided. Found {len(marks)}.")
    found = []
    for index, mark in marks:
        path, ttl = f"{parts[index].path}.cache_control", SECONDS.get(mark.get("ttl", "5m"))
        if mark.get("type") != "ephemeral" or not ttl:
            raise Refusal(f"{path}: type should be 'ephemeral', and ttl '5m' or '1h'")
        if found and ttl > found[-1][1]:
            raise Refusal(f"{path}.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' one")
        found.append((index, ttl))
    return found


class Cache:
    def __init__(self):
        self._entries = {}  # key -> (last used, seconds to live)
        self._skipped = 0.0
        self._lock = threading.Lock()

    def advance(self, seconds):
        self._skipped += seconds

    def look_up(self, body, parts, marks):
        """Returns the input side of `usage`, and the entries to `store` once the response begins."""
        minimum = 4096 if "haiku-4-5" in body["model"] else 512
        marks = [(index, ttl) for index, ttl in marks if parts[index].tokens >= minimum]
        keys = {
            index: _key(body, parts[index])
            for mark, _ in marks
            for index in range(max(mark - LOOK_BACK + 1, 0), mark + 1)
        }
        entries = {keys[index]: ttl for index, ttl in marks}
        read = 0
        with self._lock:
            live = [index for index, key in keys.items() if self._is_live(key)]
            if live:
                hit = max(live)
                read, entries[keys[hit]] = parts[hit].tokens, self._entries[keys[hit]][1]
        long = max([read, *(parts[index].tokens for index, ttl in marks if ttl == ONE_HOUR)])
        cached = max([read, *(parts[index].tokens for index, _ in marks)])
        written = {"ephemeral_5m_input_tokens": cached - long, "ephemeral_1h_input_tokens": long - read}
        usage = {
            "input_tokens": parts[-1].tokens - cached,
            "cache_creation_input_tokens": cached - read,
            "cache_read_input_tokens": read,
            "cache_creation": written,
        }
        return usage, entries

    def store(self, entries):
        with self._lock:
            self._entries.update({key: (self._now(), ttl) for key, ttl in entries.items()})

    def _is_live(self, key):
        used, ttl = self._entries.get(key, (0, 0))
        return ttl > 0 and self._now() < used + ttl

    def _now(self):
        return time.monotonic() + self._skipped


def _key(body, part):
    if not part.path.startswith("messages"):
        return body["model"], part.exact
    # These settings invalidate cached messages, and leave tools and system cached.
    settings = body.get("tool_choice"), body.get("thinking"), body.get("output_config", {}).get("effort")
    return body["model"], part.exact, repr(settings)
