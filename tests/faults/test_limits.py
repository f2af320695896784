"""Input far past the limits in the docs is refused by a command and a daemon that may not grow to hold it."""

import os
import sys

import pytest

from tests.support.model import text
from tests.support.project import CART, Project, stop_daemons
from tests.support.repo import scratch_env

pytestmark = [pytest.mark.faults, pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")]

CAP = 512 << 20
HUGE = 2 * CAP
LONG = "a" * 100_001
FANOUT = ("fanout", "--dry-run", "--prompt={{item}}", "--items")


class Capped(Project):
    def agentd(self, *args):
        """The daemon inherits the cap."""
        done = self.run("prlimit", f"--data={CAP}", "agentd", *args)
        said = done.stdout + done.stderr
        assert "MemoryError" not in said and "Traceback" not in said, said[-2000:]
        return done


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    project = Capped.create(folder / "project", scratch_env(folder / "home"))
    project.commit({"cart.py": CART})
    project.git("tag", "start")
    yield project
    assert "Traceback" not in stop_daemons(folder)


@pytest.fixture
def capped(shared, model):
    shared.use(model)
    yield shared
    shared.git("reset", "--hard", "--quiet", "start")
    shared.git("clean", "-fdq")


def huge(project, name):
    """It takes no room on the disk."""
    project.write({name: "a" * (2 << 20)})
    os.truncate(project.path / name, HUGE)


@pytest.mark.parametrize(
    ("name", "command", "limit"),
    [
        (".agentd/settings.json", ("review", "HEAD"), "256 KiB"),
        (".agentd/agents/a.md", ("agents",), "256 KiB"),
        (".agentd/skills/a/SKILL.md", ("doctor",), "256 KiB"),
        (".agentd/memory/a.md", ("memory", "list"), "64 KiB"),
        (".agentd/playbooks/a.yaml", ("playbook", "check", "a"), "256 KiB"),
        (".agentd/workflows/a.py", ("workflow", "run", "a"), "1 MiB"),
        (".mcp.json", ("doctor",), "256 KiB"),
        ("items.txt", (*FANOUT, "items.txt"), "1,000,000"),
        ("schema.json", (*FANOUT, "cart.py", "--schema=schema.json"), "16 MiB"),
        ("cases.jsonl", ("eval", "cases.jsonl"), "8 MiB"),
    ],
)
def test_a_file_larger_than_memory_is_refused_by_its_limit(capped, model, name, command, limit):
    model.respond(lambda request: text("Here."))
    huge(capped, name)

    done = capped.agentd(*command)

    assert limit in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        (("review", "HEAD", "--description", LONG), "100,000"),
        (("run", LONG), "100,000"),
        (("memory", "add", LONG), "12,000"),
        (("memory", "add", "A note", *["--cite=cart.py:1"] * 21), "20"),
    ],
    ids=["description", "instruction", "note", "citations"],
)
def test_a_long_argument_is_refused(capped, command, limit):
    done = capped.agentd(*command)

    assert done.returncode == 2 and limit in done.stderr


def test_too_many_items_are_refused(capped):
    capped.write({"items.txt": "a\n" * 1_000_001})

    assert "over 1,000,000 items" in capped.agentd(*FANOUT, "items.txt").stderr


def test_aliases_that_stand_for_a_billion_values_are_refused(capped):
    bomb = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10))
    capped.write({".agentd/playbooks/a.yaml": bomb, ".agentd/agents/a.md": f"---\n{bomb}---\nHelp.\n"})

    for done in (capped.agentd("playbook", "check", "a"), capped.agentd("agents")):
        assert "5,000" in done.stdout + done.stderr


def commit_copies(project, content, count):
    """A commit of that many files, made without writing them."""
    blob = project.run("git", "hash-object", "-w", "--stdin", input=content).stdout.strip()
    tree = project.run("git", "mktree", input="".join(f"100644 blob {blob}\t{n}.txt\n" for n in range(count))).stdout
    return project.git("commit-tree", "-p", "HEAD", "-m", "Add", tree.strip())


def test_too_many_changed_files_are_refused(capped):
    done = capped.agentd("review", commit_copies(capped, "a\n", 100_001))

    assert done.returncode == 3 and "more than 100,000 files" in done.stdout


@pytest.mark.parametrize(("megabytes", "count", "limit"), [(100, 10, "4 MiB"), (3, 400, "64 MiB")])
def test_a_change_larger_than_memory_is_not_read_past_the_limits(capped, megabytes, count, limit):
    commit = commit_copies(capped, ("a line of text " * 4 + "\n") * (megabytes << 14), count)

    done = capped.agentd("review", commit, "--depth=checks", "--format=json")

    assert limit in done.stdout and '"read": "none"' in done.stdout


def test_endless_push_input_is_refused(capped):
    command = f"yes 'refs/heads/a 1 refs/heads/a 0' | prlimit --data={CAP} agentd hook pre-push origin"

    done = capped.run("sh", "-c", command)

    assert done.returncode == 2 and "16 MiB" in done.stderr
