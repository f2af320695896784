"""An installation of agentd of its own, from this checkout or from a commit, that can be replaced while it runs."""

import io
import os
import shutil
import site
import subprocess
import sysconfig
import tarfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASES = {"0.1.0": "2f71c0294494736a14a243bdf9870738534f167b", "0.2.0": "332c430e10870f60cf6fad21a5b15eb464fc5966"}


class Installed:
    def __init__(self, folder, commit=None):
        """It borrows the libraries of the environment that runs the tests."""
        venv.create(folder, symlinks=True)
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        libraries = "".join(f"import site; site.addsitedir({folder!r})\n" for folder in site.getsitepackages())
        (self.packages / "libraries.pth").write_text(libraries)
        self.command = folder / "bin/agentd"
        self.command.write_text(f"#!{folder}/bin/python\nimport sys\nfrom agentd.cli import main\nsys.exit(main())\n")
        self.command.chmod(0o755)
        self.install(commit)

    def install(self, commit=None):
        for parent, name in (("", "agentd"), ("hooks/", "agentd_hooks"), ("lsp/", "agentd_lsp")):
            shutil.rmtree(self.packages / name, ignore_errors=True)
            if commit:
                archive = subprocess.check_output(["git", "-C", ROOT, "archive", f"{commit}:{parent}{name}"])
                with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                    files.extractall(self.packages / name)
            else:
                shutil.copytree(ROOT / parent / name, self.packages / name)

    def claim_version(self, version):
        (self.packages / "agentd/__init__.py").write_text(f"__version__ = {version!r}\n")

    def first_on(self, env):
        return env | {"PATH": os.pathsep.join([str(self.command.parent), env["PATH"]])}


def has_commit(commit):
    return subprocess.run(["git", "-C", ROOT, "cat-file", "-e", commit], capture_output=True).returncode == 0
