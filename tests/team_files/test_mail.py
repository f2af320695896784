import json
import os
import time
from datetime import datetime
from itertools import count

import pytest

from agentd.errors import AgentdError, UsageError
from agentd.store.team_files import files, mail
from agentd.store.team_files.team import TeamFiles

FOREIGN = {"from": "script", "text": "hi", "summary": "", "timestamp": "2020-01-01T00:00:00Z", "read": False}


@pytest.fixture
def inbox(board):
    return board.folder / "inboxes/ann.json"


def texts(board, limit=1000):
    return [message.text for _, message in board.mail.recent(limit)]


def converse(board, words, to="ann"):
    for word in words:
        board.mail.mark_read(to, [board.mail.send(to, "bob", word)])


def test_an_inbox_is_an_array_with_the_documented_keys(board, inbox):
    sent = board.mail.send("ann", "bob", "héllo", "greets")
    assert datetime.fromisoformat(sent.timestamp).tzinfo
    expected = {"from": "bob", "text": "héllo", "summary": "greets", "timestamp": sent.timestamp, "read": False}
    assert json.loads(inbox.read_bytes()) == [expected]
    assert '\n    "text": "héllo",\n' in inbox.read_text("utf-8")


def test_only_what_was_seen_is_marked_read_and_twins_count_one_each(board, inbox):
    inbox.write_text(json.dumps([FOREIGN] * 2))
    seen = board.mail.unread("ann")
    inbox.write_text(json.dumps([FOREIGN] * 3))
    later = board.mail.send("ann", "bob", "later")
    board.mail.mark_read("ann", seen)
    assert board.mail.unread("ann") == [seen[0], later]


def test_a_stamp_changes_with_every_write_and_only_then(board):
    board.mail.send("bob", "ann", "hi")
    stamps = []
    for _ in range(40):
        converse(board, ["hi"])
        stamps.append(board.mail.stamps())
    board.mail.unread("ann")
    assert board.mail.stamps() == stamps[-1]
    assert {name: len({seen[name] for seen in stamps}) for name in stamps[-1]} == {"ann": 40, "bob": 1}


def test_read_messages_move_to_the_archive_and_unread_ones_stay(board, inbox):
    waiting = board.mail.send("ann", "bob", "waiting")
    converse(board, words := [f"{n} {'x' * 500}" for n in range(100)])
    converse(board, ["last"], to="cy")
    assert len(json.loads(inbox.read_text())) <= mail.MAX_READ + 1
    assert board.mail.unread("ann") == [waiting]
    assert texts(board) == ["waiting", *words, "last"]
    assert texts(board, 41) == [*words[-40:], "last"]
    assert [to for to, _ in board.mail.recent(2)] == ["ann", "cy"]


def test_the_archive_keeps_its_latest_two_parts(board, monkeypatch):
    monkeypatch.setattr(mail, "MAX_ARCHIVE", 100)
    converse(board, words := [str(n) for n in range(5 * (mail.MAX_READ + 1))])
    assert texts(board) == words[-2 * (mail.MAX_READ + 1) :]


def test_archiving_that_is_cut_short_neither_loses_nor_doubles(board, cut_short):
    words = []
    for nth in count():
        words += (batch := [f"{nth}.{n}" for n in range(mail.MAX_READ + 1)])
        for word in batch:
            board.mail.send("ann", "bob", word)
        killed = cut_short(lambda: board.mail.mark_read("ann", board.mail.unread("ann")), nth)
        board.mail.mark_read("ann", board.mail.unread("ann"))
        assert texts(board) == words
        if not killed:
            break
    assert nth > 2


@pytest.mark.parametrize(("text", "error"), [("x" * 200_001, "limit is 200,000"), ("\ud800", "Unicode")], ids=[0, 1])
def test_a_message_that_cannot_be_kept_is_refused(board, text, error):
    with pytest.raises(UsageError, match=error):
        board.mail.send("ann", "bob", text)


def test_a_full_inbox_takes_more_once_it_is_read(board, monkeypatch):
    monkeypatch.setattr(mail, "MAX_INBOX", 150_000)
    first = board.mail.send("ann", "bob", "x" * 100_000)
    with pytest.raises(AgentdError, match="inbox of ann is full"):
        board.mail.send("ann", "bob", "y" * 100_000)
    board.mail.mark_read("ann", [first])
    second = board.mail.send("ann", "bob", "y" * 100_000)
    assert board.mail.unread("ann") == [second]


def test_a_half_written_inbox_is_waited_for(board, inbox, reports, monkeypatch):
    monkeypatch.setattr(files, "GRACE_SECONDS", 60)
    monkeypatch.setattr(time, "sleep", lambda seconds: inbox.write_text(json.dumps([FOREIGN])))
    inbox.write_text('[{"from": "scr')
    assert [message.sender for message in board.mail.unread("ann")] == ["script"]
    assert reports == []


@pytest.mark.parametrize(
    ("data", "saved"),
    [
        (b"", []),
        (b"\xff\0", []),
        (b"7", []),
        (b'{"from": "bob"}', []),
        (json.dumps([FOREIGN, {"text": 7}, FOREIGN]).encode(), ["hi", "hi"]),
        (json.dumps([FOREIGN, FOREIGN]).encode()[:-20], ["hi"]),
    ],
)
def test_a_damaged_inbox_is_set_aside_and_its_whole_messages_still_arrive(board, inbox, reports, data, saved):
    inbox.write_bytes(data)
    board.mail.send("ann", "bob", "next")
    assert [message.text for message in board.mail.unread("ann")] == [*saved, "next"]
    [aside], [report] = inbox.parent.glob("ann.json.damaged-*"), reports
    assert aside.read_bytes() == data
    assert aside.name in report
    assert list(board.mail.stamps()) == ["ann"]


def test_damage_can_be_reported_by_mail_and_a_second_copy_spares_the_first(board, state, inbox):
    telling = TeamFiles(state, "cart", lambda line: telling.mail.send("team-lead", "agentd", line))
    for text in ("one", "two"):
        inbox.write_text(text)
        os.utime(inbox, (0, 0))
        assert telling.mail.unread("ann") == []
    assert len(board.mail.unread("team-lead")) == 2
    assert {path.read_text() for path in inbox.parent.glob("*.damaged-*")} == {"one", "two"}
