"""Small limits, and commands that pass them by a bounded amount."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.policy.test_sandbox import PYTHON, user  # noqa: F401
from tests.support.desk import bash, write
from tests.support.model import text
from tests.support.project import eventually
from tests.support.sandbox import needs_sandbox

pytestmark = needs_sandbox


def python(code):
    return f"{PYTHON} -c 'import mmap, os, tempfile, threading, time\n{code}'"


@pytest.fixture
def limited(user):  # noqa: F811
    user.open(memoryMb=60, processes=20, diskMb=8)
    return user


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        (python('held = b"x" * 100_000_000; time.sleep(60)'), "memoryMb"),
        (python('os.fork(); os.fork(); held = b"x" * 25_000_000; time.sleep(60)'), "memoryMb"),
        ("head -c 80M /dev/zero >/dev/shm/big; sleep 60", "memoryMb"),
        ("for n in $(seq 30); do (setsid sleep 60 &); done; sleep 60", "processes"),
        (python("for _ in range(30): threading.Thread(target=time.sleep, args=[60]).start()"), "processes"),
        ("fallocate -l 64M big; sleep 60", "diskMb"),
        ("for n in $(seq 9); do fallocate -l 7M /tmp/$n; done", "diskMb"),
        (python("os.posix_fallocate((f := tempfile.TemporaryFile()).fileno(), 0, 64 << 20); time.sleep(60)"), "diskMb"),
    ],
    ids=["one process", "several", "shared memory", "orphans", "threads", "one file", "quick", "deleted file"],
)
def test_a_command_that_passes_a_limit_is_stopped_and_told_which(limited, command, setting):
    ran = limited.run(f"echo begun; {command}", seconds=30)

    assert (ran.exit_code, ran.output) == (None, "begun\n")
    assert f"`sandbox.{setting}`" in ran.limit
    assert limited.output("rm -f big /tmp/?; echo next") == "next"


@pytest.mark.parametrize(
    "code",
    [
        "reserved = mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE); reserved[0] = 1",
        'shared = b"x" * 25_000_000; os.fork(); os.fork()',
        'open("sparse", "w").truncate(1 << 30)',
    ],
    ids=["reserved address space", "pages that forks share", "a sparse file"],
)
def test_only_what_is_really_used_counts(limited, code):
    assert limited.run(python(f"{code}; time.sleep(0.35)")).exit_code == 0


def test_the_disk_limit_is_for_all_the_commands_of_a_shell(limited):
    exit_codes = [limited.run(f"fallocate -l 3M part{number}").exit_code for number in range(10)]
    assert exit_codes[:2] == [0, 0] and None in exit_codes


def test_what_other_programs_write_does_not_count(limited, tmp_path):
    with ThreadPoolExecutor() as pool, (tmp_path / "theirs").open("wb") as file:
        running = pool.submit(limited.run, "touch begun; until [ -e written ]; do sleep 0.02; done")
        eventually((limited.root / "begun").exists)
        os.posix_fallocate(file.fileno(), 0, 20 << 20)
        (limited.root / "written").touch()
        assert running.result().exit_code == 0


def test_the_kernel_bounds_processes_between_measurements(limited):
    soft, hard, first_to_go = limited.output("ulimit -Su; ulimit -Hu; cat /proc/self/oom_score_adj").split()
    assert soft == hard != "unlimited" and first_to_go == "1000"


def test_the_agent_and_the_user_are_told_which_limit_stopped_a_command_or_a_check(desk, model):
    fill = "fallocate -l 64M /tmp/big"
    desk.configure(sandbox={"diskMb": 8}, checks=[f"{fill}ger"], checkRounds=0)

    answer = desk.edit(bash(fill), write("new.txt", "new\n"), text("Done."))

    told = "at the sandbox's limit of 8 MB of files written (`sandbox.diskMb`)"
    assert told in model.requests[1].body["messages"][-1]["content"][0]["content"]
    [check] = desk.proposal(answer)["checks"]
    assert check["status"] == "not_run" and told in check["output"] and told in answer.text
