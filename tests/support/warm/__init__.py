"""A Python that starts the daemon and the indexer by forking a process which has already done their imports.

Imports are nine tenths of what a short-lived daemon costs. The product starts both through `sys.executable`, so tests
give it that of a virtual environment in which `relay.py` runs first and hands those two commands to `forker.py`. Each
is still a process of its own, with the arguments, environment and files that the product gave it.
"""

import os
import shutil
import site
import socket
import subprocess
import sysconfig
import venv
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).parent
# The forker waits on pidfds, which only Linux has, and which conda-forge's Python is built without.
AVAILABLE = hasattr(os, "pidfd_open")


@contextmanager
def python(folder):
    """Yields the interpreter, and a folder for PATH with an `agentd` command that uses it."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    shutil.copy(HERE / "relay.py", packages / "warm_relay.py")
    ours = "".join(f"import site; site.addsitedir({folder!r})\n" for folder in site.getsitepackages())
    (packages / "warm.pth").write_text(f"import warm_relay\n{ours}")

    interpreter, command = folder / "bin/python", folder / "commands/agentd"
    command.parent.mkdir()
    command.write_text(f"#!{interpreter}\nimport sys\nfrom agentd.cli import main\nsys.exit(main())\n")
    command.chmod(0o755)

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        forker = subprocess.Popen(
            [interpreter, "-P", HERE / "forker.py", str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8"},
            start_new_session=True,
        )
    with forker:
        yield str(interpreter), str(command.parent)
