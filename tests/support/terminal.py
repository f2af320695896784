"""An agentd command in a pseudo-terminal, with the screen that a user would see."""

import re
import time

import pexpect
import pyte
import pytest


class Terminal:
    def __init__(self, project, arguments, rows, columns, **env):
        self.raw = ""
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.Stream(self._screen)
        env = project.env | {"TERM": "xterm"} | env
        self.process = pexpect.spawn(
            "agentd", arguments, cwd=project.path, env=env, dimensions=(rows, columns), encoding="utf-8"
        )
        self.process.delaybeforesend = None

    @property
    def text(self):
        rows = (
            self._screen.buffer[number] for number in range(self._screen.lines)
        )  # Many times faster than `display`.
        lines = ("".join(row[x].data for x in range(max(row, default=-1) + 1)) for row in rows)
        return "\n".join(map(str.rstrip, lines)).rstrip()

    def type(self, keys):
        self.process.send(keys)

    def until(self, pattern):
        deadline = time.monotonic() + 40
        while not (found := re.search(pattern, self.text, re.DOTALL)):
            try:
                chunk = self.process.read_nonblocking(1 << 16, max(deadline - time.monotonic(), 0))
            except (pexpect.TIMEOUT, pexpect.EOF):
                pytest.fail(f"no {pattern!r} in:\n{self.text}")
            self.raw += chunk
            self._stream.feed(chunk)
        return found
