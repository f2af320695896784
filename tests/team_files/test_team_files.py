import fcntl
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentd.errors import AgentdError, UsageError
from agentd.protocol.teams import Member, Roster
from agentd.store.team_files import files
from agentd.store.team_files.team import TeamFiles, all_team_files


def member(name):
    return Member(name=name, agent_id=f"{name}@cart", agent_type="general")


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", "a\\b", ".lock", "a b", "a\n", "a\0", "é", "*", "x" * 65])
def test_a_name_that_could_escape_is_refused_everywhere(board, state, name):
    before = sorted(state.rglob("*"))
    for use in (
        lambda: TeamFiles(state, name),
        lambda: board.add_member(member(name)),
        lambda: board.mail.send(name, "ann", "hi"),
        lambda: board.mail.send("ann", name, "hi"),
        lambda: board.mail.unread(name),
        lambda: board.tasks.claim(name),
    ):
        with pytest.raises(UsageError, match="not a valid name"):
            use()
    assert sorted(state.rglob("*")) == before


def test_looking_at_a_team_that_is_not_there_makes_no_file(state):
    board = TeamFiles(state, "cart")
    assert not board.exists()
    assert all_team_files(state) == board.tasks.all() == board.mail.unread("ann") == board.mail.recent(5) == []
    with pytest.raises(UsageError, match="no team named cart"):
        board.roster()
    assert not state.exists()


def test_a_roster_from_another_program_is_read_and_its_own_keys_are_kept(board):
    config = board.folder / "config.json"
    config.write_text(json.dumps({"x": 1, "members": [{"name": "ann", "agentId": "a", "agentType": "t", "y": 2}]}))
    board.update_member("ann", state="idle")
    saved = json.loads(config.read_text())
    assert saved["x"] == 1
    assert saved["members"][0].items() >= {"name": "ann", "agentId": "a", "y": 2, "state": "idle"}.items()


@pytest.mark.parametrize("name", ["cart", "CART"])
def test_a_team_is_created_once(board, state, name):
    with pytest.raises(UsageError, match="already a team named cart"):
        TeamFiles(state, name).create(Roster(name=name))


def test_a_change_that_would_spoil_the_roster_is_refused(board):
    board.add_member(member("ann"))
    for change, message in [
        (lambda: board.add_member(member("Ann")), "already a member"),
        (lambda: board.update_member("bob", state="idle"), "no member named 'bob'"),
        (lambda: board.update_member("ann", state="asleep"), "state"),
    ]:
        with pytest.raises(UsageError, match=message):
            change()
    assert board.roster().members == [member("ann")]


def test_threads_lose_none_of_each_others_changes(board, state):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: (board if n % 2 else TeamFiles(state, "cart")).add_member(member(f"m{n}")), range(40)))
    assert len(board.roster().members) == 40


def test_teams_are_listed_newest_first(board, state):
    TeamFiles(state, "old").create(Roster(name="old", created=1))
    TeamFiles(state, "new").create(Roster(name="new"))
    assert [found.name for found in all_team_files(state)] == ["new", "cart", "old"]


def test_a_deleted_team_stays_deleted_and_leaves_nothing_to_the_next(board, state):
    board.tasks.create("Sum", "")
    board.mail.send("ann", "bob", "hi")
    board.delete()
    for late in (lambda: board.mail.send("ann", "bob", "hi"), lambda: board.tasks.create("Sum", ""), board.delete):
        with pytest.raises(UsageError, match="no team named cart"):
            late()
    assert sorted(path.name for path in state.rglob("*")) == [".lock", "tasks", "teams"]
    board.create(Roster(name="cart"))
    assert board.tasks.all() == board.mail.unread("ann") == []


def test_a_newer_format_is_refused_untouched(board, state, reports):
    config = board.folder / "config.json"
    config.write_text(newer := '{"format": 2, "members": {}}')
    for use in (board.roster, board.delete, lambda: board.add_member(member("ann"))):
        with pytest.raises(AgentdError, match="newer agentd"):
            use()
    assert all_team_files(state, reports.append) == []
    assert "newer agentd" in reports[0]
    assert config.read_text() == newer


@pytest.mark.parametrize("text", ["", "{", "[]", '{"members": [{"name": "../x", "agentId": "a", "agentType": "t"}]}'])
def test_a_damaged_roster_is_set_aside_and_the_tasks_survive(board, reports, text):
    task = board.tasks.create("Sum", "")
    (board.folder / "config.json").write_text(text)
    assert board.roster() == board.roster() == Roster(name="cart")
    [aside], [report] = board.folder.glob("config.json.damaged-*"), reports
    assert aside.read_text() == text
    assert aside.name in report
    assert board.tasks.all() == [task]


def test_a_lock_that_is_never_given_up_ends_in_an_error(board, state, monkeypatch):
    monkeypatch.setattr(files, "LOCK_SECONDS", 0.05)
    for folder, use in [
        ("teams/cart", lambda: board.add_member(member("ann"))),
        ("teams/cart/inboxes", lambda: board.mail.send("ann", "bob", "hi")),
        ("tasks/cart", lambda: board.tasks.claim("ann")),
    ]:
        with (state / folder / ".lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with pytest.raises(AgentdError, match=f"{folder}/.lock was still locked"):
                use()


def test_a_folder_that_cannot_be_made_is_named_in_the_error(state):
    state.touch()
    with pytest.raises(AgentdError, match=f"cannot use {state}"):
        TeamFiles(state, "cart").create(Roster(name="cart"))
