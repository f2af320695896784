"""Real git repositories in a scratch home."""

import os
import subprocess
import sys
from pathlib import Path

ISOLATION = {"PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring", "AWS_EC2_METADATA_DISABLED": "true"}
"""With these, no test reaches the machine's keychain or a metadata service."""


def scratch_env(home):
    """An environment that holds nothing of the machine's: no credentials, no git settings, no proxies."""
    home.mkdir(exist_ok=True)
    (home / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
    )
    return {
        "HOME": str(home),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_EDITOR": "true",
        **ISOLATION,
    }


class Repo:
    def __init__(self, path, env):
        self.path = Path(path)
        self.env = dict(env)

    @classmethod
    def create(cls, path, env, *flags):
        Path(path).mkdir(parents=True)
        repo = cls(path, env)
        repo.git("init", "--quiet", *flags)
        return repo

    def run(self, *command, input="", **env):
        return subprocess.run(
            command,
            cwd=self.path,
            env={**self.env, **env},
            input=input,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            start_new_session=True,
        )

    def git(self, *args, **env):
        done = self.run("git", *args, **env)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """`files` maps a path to text, bytes, or None to delete it."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None, message="Change"):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def add_remote(self, name="origin"):
        hash_name = self.git("rev-parse", "--show-object-format")
        path = self.path.with_name(f"{self.path.name}-{name}.git")
        remote = Repo.create(path, self.env, "--bare", f"--object-format={hash_name}")
        self.git("remote", "add", name, str(path))
        return remote
