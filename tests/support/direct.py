"""The `agentd` command run in the test's own process, which saves a Python start for each call."""

import io
import os
import subprocess
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

from agentd.cli.app import run
from tests.support.project import Project


class Direct(Project):
    """The daemon is still a real one."""

    @classmethod
    def of(cls, project):
        direct = cls(project.path, project.env)
        vars(direct).update(vars(project))
        return direct

    def agentd(self, *args, **env):
        out, err = io.StringIO(), io.StringIO()
        with (
            mock.patch.dict(os.environ, self.env | env, clear=True),
            mock.patch("sys.stdin", io.StringIO()),
            chdir(self.path),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            code = run(list(args))
        return subprocess.CompletedProcess(args, code, out.getvalue(), err.getvalue())

    @property
    def pid(self):
        return self.json("daemon", "status")["pid"]
