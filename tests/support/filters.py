"""Git LFS, git-crypt and a notebook filter. `@needs(PROGRAM)` skips without it, except in CI."""

import json
import os
import shutil

import pytest

DATA = "id,amount\n1,20\n"
SECRET = "password: hunter2\n"

_STRIP = """#!/bin/sh
exec sed -e '/"outputs": \\[$/,/^   \\],$/c\\
   "outputs": [],' -e 's/"execution_count": [0-9][0-9]*/"execution_count": null/'
"""


def needs(program):
    missing = not shutil.which(program) and not os.environ.get("PYTEST_REQUIRE_SANDBOX")
    return pytest.mark.skipif(missing, reason=f"needs {program}")


def _add_attributes(repo, line):
    with (repo.path / ".gitattributes").open("a") as file:
        file.write(f"{line}\n")


def use_lfs(repo):
    repo.git("lfs", "install", "--local", "--skip-repo")
    _add_attributes(repo, "*.bin filter=lfs diff=lfs merge=lfs -text")
    repo.commit({"data.bin": DATA})


def use_git_crypt(repo):
    repo.git("crypt", "init")
    _add_attributes(repo, "secrets/** filter=git-crypt diff=git-crypt")
    repo.commit({"secrets/prod.yml": SECRET})


def strip_notebooks(repo):
    """As nbstripout does, with a script that only the checkout has."""
    repo.write({".git/strip": _STRIP})
    repo.git("config", "filter.strip.clean", "sh .git/strip")
    repo.git("config", "filter.strip.smudge", "cat")
    _add_attributes(repo, "*.ipynb filter=strip")
    repo.commit({"plot.ipynb": notebook("a = 1", "b = 2", ran=True)})


def notebook(*sources, ran=False):
    cells = [
        {
            "cell_type": "code",
            "execution_count": number if ran else None,
            "metadata": {},
            "outputs": [{"text": f"result {number}"}] if ran else [],
            "source": [source],
        }
        for number, source in enumerate(sources, 1)
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1) + "\n"
