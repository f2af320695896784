"""`kill -9` of a daemon at seeded points of its work. A seed fixes the work, the step and the delay after that step."""

import os
import signal
from contextlib import contextmanager
from random import Random

import pytest

from tests.faults.crash import Crash
from tests.faults.works import WORKS, Apply, Fix
from tests.support.direct import Direct
from tests.support.project import CART

pytestmark = [pytest.mark.faults, pytest.mark.timeout(300)]

FIRST = int(os.environ.get("SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("KILLS", "100")))
ATTEMPTS = 6


@pytest.fixture
def crashing(tmp_path, env, daemons, model):
    @contextmanager
    def start(attempt=0):
        home = tmp_path / str(attempt) / "home"
        home.mkdir(parents=True)
        (home / ".gitconfig").write_bytes((tmp_path / "home/.gitconfig").read_bytes())
        project = Direct.create(home.with_name("project"), env | {"HOME": str(home)})
        project.use(model)
        project.commit({"cart.py": CART})
        crash = Crash(project, model)
        try:
            yield crash
        finally:
            crash.end_orphans()

    return start


@pytest.mark.parametrize("seed", SEEDS)
def test_a_kill_loses_nothing_and_leaves_nothing(seed, crashing, model, record_property):
    kind = WORKS[seed % len(WORKS)]
    for attempt in range(ATTEMPTS):  # If the work ends before the kill, it is done again and killed sooner.
        random = Random(seed)
        with crashing(attempt) as crash:
            work = kind(crash.project, model, random)
            step = 1 + int(random.random() * work.steps * (1 - attempt / ATTEMPTS))
            landed = crash.kill(work, step, random.random() * work.jitter)
            if landed:
                record_property("landed", f"{kind.__name__.lower()}: {crash.place}")
                record_property("running", sorted(crash.running))
            crash.check_kept()
            crash.check_clean()
            work.check([process["event"] for process in crash.seen])
            crash.check_clean()
        if landed:
            return
    pytest.fail("no kill landed inside the work")


def test_the_checks_notice_an_orphan_and_a_temporary_folder(crashing, model):
    def kill_the_shells_that_clear_up():
        for process in crash.family:
            if "read _" in process.command:
                os.kill(process.pid, signal.SIGKILL)

    with crashing() as crash:
        hook = {
            "type": "command",
            "command": f"touch {crash.temporary.with_name('hooked')}; sleep 600",
            "sandbox": False,
        }
        work, crash.on_stop = Fix(crash.project, model, Random(0)), kill_the_shells_that_clear_up
        crash.project.configure(hooks={"PreToolUse": [{"hooks": [hook]}]})
        work.progress = crash.temporary.with_name("hooked").exists
        assert crash.kill(work, 1)
        crash.check_kept()

        with pytest.raises(AssertionError, match="a process was orphaned"):
            crash.check_clean(0)
        crash.end_orphans()
        assert any(path.name.startswith("agentd-daemon-") for path in crash.litter())


def test_the_checks_notice_half_an_apply_and_a_lost_dismissal(crashing, model):
    with crashing() as crash:
        work = Apply(crash.project, model, Random(0))
        assert crash.kill(work, 1)
        crash.project.write({work.NAMES[0]: "after\n"})
        for name in ("agentd.db", "agentd.db-wal", "dismissals.jsonl"):
            (work.state / name).unlink()

        with pytest.raises(AssertionError, match="half done"):
            work.check([])
        with pytest.raises(AssertionError, match="no finding has the id"):
            crash.check_kept()
