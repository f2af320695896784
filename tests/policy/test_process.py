import asyncio
import os

import pytest

from agentd.policy import process


def start(script, folder, seconds=60, limit=1000, **options):
    env = {"PATH": os.defpath}
    return process.run(["sh", "-c", script], cwd=folder, env=env, seconds=seconds, limit=limit, **options)


def test_gives_the_exit_code_and_each_stream(tmp_path):
    done = asyncio.run(start(r"cat; printf '\377' >&2; exit 3", tmp_path, stdin=b"in"))
    assert done == process.Finished(3, "in", "\ufffd")


def test_input_that_is_never_read_does_no_harm(tmp_path):
    assert asyncio.run(start("exit 0", tmp_path, stdin=b"x" * 1_000_000)).exit_code == 0


def test_long_output_keeps_whole_lines_from_both_ends(tmp_path):
    lines = asyncio.run(start("seq -f 'key = %g' 100000", tmp_path)).stdout.splitlines()
    assert (lines[0], lines[-1]) == ("key = 1", "key = 100000") and len(lines) < 120
    (cut,) = [line for line in lines if not line.startswith("key = ")]
    assert cut.endswith("bytes not shown]")


def test_one_long_line_is_cut_between_words(tmp_path):
    shown = asyncio.run(start("seq -s ' ' 100000 200000", tmp_path)).stdout.splitlines()
    assert {len(word) for word in f"{shown[0]} {shown[2]}".split()} == {6}


def test_a_slow_command_has_no_exit_code(tmp_path):
    assert asyncio.run(start("sleep 600", tmp_path, seconds=0.05)).exit_code is None


def test_a_missing_program_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        asyncio.run(process.run([str(tmp_path / "absent")], cwd=tmp_path, env={}, seconds=60, limit=10))


@pytest.mark.parametrize("cancel", [False, True])
def test_children_end_with_the_command(tmp_path, cancel):
    os.mkfifo(tmp_path / "held")

    async def scenario():
        running = asyncio.create_task(start("exec 3>held; sleep 600 & echo >&3" + "; wait" * cancel, tmp_path))
        with await asyncio.to_thread(open, tmp_path / "held") as held:
            await asyncio.to_thread(held.readline)
            if cancel:
                running.cancel()
            await asyncio.wait([running])
            return held.read()  # It returns once no process holds the other end.

    assert asyncio.run(scenario()) == ""


def test_children_end_when_it_is_cancelled_as_it_starts(tmp_path):
    os.mkfifo(tmp_path / "held")

    async def scenario():
        running = asyncio.create_task(start("exec 3>held; sleep 600 & echo >&3; wait", tmp_path))
        for _ in range(2):  # Enough turns of the loop to spawn it, and too few to connect its pipes.
            await asyncio.sleep(0)
        with open(tmp_path / "held") as held:
            held.readline()
            running.cancel()
            await asyncio.wait([running])
            return running.cancelled(), held.read()

    assert asyncio.run(scenario()) == (True, "")


@pytest.mark.parametrize("piece", ["x", "a,"])
def test_both_ends_of_one_endless_line_are_kept(tmp_path, piece):
    command = ["sh", "-c", f"printf head; yes {piece} | head -200000 | tr -d '\\n'; echo tail; echo done"]
    done = asyncio.run(process.run(command, cwd=tmp_path, env={"PATH": os.defpath}, seconds=60, limit=100_000))
    assert done.stdout.startswith(f"head{piece}") and done.stdout.endswith(f"{piece}tail\ndone\n")
