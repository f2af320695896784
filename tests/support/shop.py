"""A small real Python project: its own pytest suite, and an editable install in a virtualenv under the home folder."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.project import BUG, CART

CART_PATH = "src/shop/cart.py"
SHOP_BUG = BUG | {"path": CART_PATH}
SUITE = "from shop.cart import total\n\n\ndef test_no_discount():\n    assert total([1, 2], 0) == 3\n"
REPRODUCTION = "from shop.cart import total\n\n\ndef test_discount():\n    assert total([10], 2) == 8\n"

_PYTEST = ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments")


def open_shop(project):
    """Commits and pushes the project, with `checks` set and trusted."""
    project.commit(
        {
            "cart.py": None,
            CART_PATH: CART,
            "src/shop/__init__.py": "",
            "tests/test_cart.py": SUITE,
            ".gitignore": ".venv/\n",
            ".agentd/settings.json": json.dumps({"checks": ["python -m pytest -q"]}),
        },
        "Open the shop",
    )
    project.git("push", "--quiet")
    _make_virtualenv(project)
    project.json("trust", "--yes")


def _make_virtualenv(project):
    # As uv and pyenv have it: the interpreter itself is under the home folder.
    python = Path(project.env["HOME"], ".local/share/uv/python/cpython")
    (python / "bin").mkdir(parents=True)
    shutil.copy2(Path(sys.executable).resolve(), python / "bin/python3")
    (python / "lib").mkdir()
    standard = Path(sysconfig.get_path("stdlib"))
    unneeded = shutil.ignore_patterns(
        "site-packages", "test", "idlelib", "tkinter", "ensurepip", "config-*", "*.opt-?.pyc"
    )
    shutil.copytree(standard, python / "lib" / standard.name, ignore=unneeded)
    for library in standard.parent.glob("libpython*"):
        shutil.copy2(library, python / "lib")
    venv = project.path / ".venv"
    subprocess.run([python / "bin/python3", "-m", "venv", "--without-pip", venv], check=True, env=project.env)
    [packages] = venv.glob("lib/*/site-packages")
    ours = Path(sysconfig.get_path("purelib"))
    for name in _PYTEST:
        shutil.copytree(ours / name, packages / name)
    shutil.copy2(ours / "py.py", packages)
    (packages / "shop.pth").write_text(f"{project.path / 'src'}\n")
    project.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv / 'bin'}:{project.env['PATH']}"}
