"""Eight processes share one board, and some are killed at whatever they happen to be doing."""

import json
import multiprocessing
import signal
from collections import Counter, defaultdict
from itertools import count
from multiprocessing.connection import wait

import pytest

from agentd.store.team_files import files
from agentd.store.team_files.team import TeamFiles

RACERS, TASKS, MESSAGES, KILLS = 8, 1_000, 10_000, 12
FORK = multiprocessing.get_context("fork")


def race(state, seat, name, quota, pipe):
    """Tells the pipe of each step once the board has acknowledged it."""
    board = TeamFiles(state, "cart", lambda line: pipe.send(("damage", line)))
    for number in count():
        sending = number < quota
        if sending:
            board.mail.send(f"seat{number % RACERS}", name, text := f"{name}.{number}")
            pipe.send(("sent", text))
        if sending and number % (MESSAGES // TASKS):
            continue
        mails = board.mail.unread(f"seat{seat}")
        pipe.send(("seen", [mail.text for mail in mails]))
        board.mail.mark_read(f"seat{seat}", mails)
        pipe.send(("read", [mail.text for mail in mails]))
        if task := board.tasks.claim(name):
            pipe.send(("claimed", task.id))
            board.tasks.update(task.id, by=name, status="completed")
        elif not sending:
            return


@pytest.mark.long
def test_no_task_has_two_owners_and_no_acknowledged_message_is_lost(board, state, reports, monkeypatch):
    monkeypatch.setattr(files, "LOCK_SECONDS", 100)  # The machine may be busy with other tests.
    for id in range(1, TASKS + 1):
        task = {"id": str(id), "subject": "Sum", "blockedBy": [str(id - 5)] if id % 10 == 0 else []}
        (state / f"tasks/cart/{id}.json").write_text(json.dumps(task))
    running, serial, victims = {}, count(), set()
    claims, released = defaultdict(list), set()
    sent, heard, quotas = [], {"seen": [], "read": []}, [MESSAGES // RACERS] * RACERS

    def start(seat):
        name, (ours, theirs) = f"racer{next(serial)}", FORK.Pipe(duplex=False)
        process = FORK.Process(target=race, args=(state, seat, name, quotas[seat], theirs))
        process.start()
        theirs.close()
        running[ours] = seat, name, process

    def hear(pipe):
        seat, name, process = running[pipe]
        try:
            kind, what = pipe.recv()
        except EOFError:
            process.join()
            del running[pipe]
            assert process.exitcode == 0 or (name in victims and process.exitcode == -signal.SIGKILL)
            if process.exitcode:
                released.update((task.id, name) for task in board.tasks.release(name))
                start(seat)
            return
        assert kind != "damage", what
        if kind == "claimed":
            claims[what].append(name)
        elif kind in heard:
            heard[kind].extend(what)
        else:
            sent.append(what)
            quotas[seat] -= 1
        if len(victims) < min(KILLS, len(sent) // (MESSAGES // (KILLS + 2))):
            victims.add(name)
            process.kill()

    try:
        for seat in range(RACERS):
            start(seat)
        while running:
            for pipe in wait(list(running)):
                hear(pipe)
    finally:
        for _, _, process in running.values():
            process.kill()
            process.join()

    assert (len(victims), len(sent), reports) == (KILLS, MESSAGES, [])
    tasks = board.tasks.all()
    assert [task.status for task in tasks] == ["completed"] * TASKS
    for task in tasks:
        owners = [name for name in claims[task.id] if (task.id, name) not in released]
        assert owners == [task.owner]
    kept = [mail for _, mail in board.mail.recent(2 * MESSAGES)]
    texts = {mail.text for mail in kept}
    assert texts >= set(sent)
    assert len(texts) == len(kept) <= MESSAGES + KILLS  # A racer can die between sending and telling of it.
    assert max(Counter(heard["read"]).values()) == 1
    assert set(heard["read"]) <= {mail.text for mail in kept if mail.read} <= set(heard["seen"])


def test_processes_that_create_and_delete_tasks_never_share_an_id(board, state):
    def churn(name):
        tasks = TeamFiles(state, "cart").tasks
        ids = []
        for _ in range(20):
            ids.append(tasks.create(name, "").id)
            tasks.delete(ids[-1])
        (state / name).write_text(" ".join(ids))

    processes = [FORK.Process(target=churn, args=(f"racer{seat}",)) for seat in range(RACERS)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    ids = [int(id) for path in state.glob("racer*") for id in path.read_text().split()]
    assert sorted(ids) == list(range(1, 20 * RACERS + 1))
