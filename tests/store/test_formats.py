"""What each release stored still opens, and what a later one stores is left alone."""

import hashlib
import json
import os
import sqlite3
import tarfile
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from agentd import __version__
from agentd.errors import AgentdError
from agentd.hashing import digest
from agentd.memory import notes
from agentd.settings.trust import Claim, TrustFile
from agentd.store import layout
from tests.support.direct import Direct
from tests.support.model import text
from tests.support.project import CART

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def unpack(tmp_path, env, daemons):
    def unpacked(version):
        with tarfile.open(FIXTURES / f"{version}.tar.gz") as archive:
            archive.extractall(tmp_path)
        project, own = Direct(tmp_path / "project", env), tmp_path / "home/.local/state/agentd"
        project.configure(retentionDays=36500)
        # Trust and spending go by the repository's path, and spending by the date.
        common_dir = bytes(project.state.parent)
        [trust] = own.glob("trust/*")
        trust.rename(trust.with_name(hashlib.sha256(common_dir).hexdigest()[:32]))
        if (own / "spending.db").exists():
            with closing(sqlite3.connect(own / "spending.db")) as db, db:
                db.execute("UPDATE spending SET repository = ?, day = date('now', 'localtime')", (common_dir,))
        else:
            [spent] = own.glob("spending/*/*")
            os.renames(spent, own / f"spending/{date.today()}/{digest(str(project.state.parent))}.jsonl")
        return project, json.loads((tmp_path / "answers.json").read_text(), object_hook=timeless)

    return unpacked


def timeless(answer):
    """A proposal's `standing` is worked out anew each time, and gives its age."""
    return {key: value for key, value in answer.items() if key != "standing"}


def known_to(old, new):
    """`new` without the fields that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: known_to(old[key], new[key]) for key in new if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(known_to, old, new))
    return new


@pytest.mark.parametrize("version", sorted({"0.1.0", "0.2.0", "format-2", __version__}))
def test_the_store_of_each_release_opens_whole(unpack, model, version):
    project, answers = unpack(version)
    project.use(model)

    for view, said in answers["views"]:
        assert said and known_to(said, project.json(*view)) == said, view
    assert project.json("cost")["today"]["requests"] == answers["requests"]
    assert len(project.json("review", "HEAD", "--depth=checks")["dismissed"]) == 1

    assert project.git("for-each-ref", "refs/agentd") == ""
    project.git("gc", "--quiet", "--prune=now")
    project.json("gc")

    proposals = {proposal["title"]: proposal["id"] for proposal in project.json("proposals")}
    project.json("undo", proposals["Write a file"])
    model.script(text("Nothing more."))
    project.json("revise", proposals["Mend the cart"], "Go on")
    project.json("apply", proposals["Mend the cart"])
    assert (model.requests[0].prompt, model.requests[0].turn) == ("Mend the cart", 3)
    assert (project.path / "cart.py").read_text() == CART and not (project.path / "applied.txt").exists()
    assert (project.state / "format").read_text() == f"{layout.FORMAT}\n"


@pytest.mark.long
def test_a_newer_state_folder_is_refused_untouched_by_commands_and_hooks(unpack):
    project, _ = unpack(__version__)
    project.add_remote()
    project.agentd("init")
    project.json("daemon", "stop")
    (project.state / "format").write_text(f"{layout.FORMAT + 1}\n")

    def stored():
        files = (path for path in project.state.rglob("*") if path.is_file() and path.stem != "daemon")
        return {file: file.read_bytes() for file in files}

    before = stored()
    failure = project.json("gc", exit_code=3)["error"]
    blocked = project.push()

    assert "written by a newer agentd" in failure["message"] and failure["hint"].startswith("Upgrade agentd.")
    assert blocked.returncode == 1 and f"not reviewed: {failure['message']}" in blocked.stderr
    assert stored() == before


def test_a_newer_trust_file_is_refused_untouched(tmp_path):
    trust, claim = TrustFile(tmp_path, tmp_path), Claim("settings.json", "checks", "make")
    trust.add([claim])
    assert trust.digests() == {claim.digest}
    [file] = tmp_path.glob("trust/*")
    file.write_text(newer := file.read_text().replace("format=1", "format=2"))

    for use in (trust.digests, trust.revoke, lambda: trust.add([claim])):
        with pytest.raises(AgentdError, match="written by a newer agentd"):
            use()
    assert file.read_text() == newer


def test_a_newer_note_is_refused():
    with pytest.raises(AgentdError, match="written by a newer agentd"):
        notes.parse("a.md", b"---\nformat: 2\n---\nPrices are in cents.\n")
