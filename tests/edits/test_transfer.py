"""Apply and undo for an editor: the files, the buffers and the proposal's state agree, whatever goes wrong."""

import asyncio
import os

import pytest

from agentd.git.checkout import Checkout
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.proposals import proposals
from agentd.proposals.applier import Applier
from agentd.proposals.merge import Conflict
from agentd.protocol.proposals import TakeRequest, TransferRequest
from tests.support.proposals import propose

TEXT = "".join(f"line {number}\n" for number in range(1, 10))
TOP = TEXT.replace("line 1", "top")


class Bench:
    def __init__(self, repo):
        self.repo = repo
        self.repository = Repository(repo.path / ".git")
        self.checkout = Checkout(Git(repo.path / ".git", repo.path))

    def propose(self, files, name="p1"):
        self.kept = propose(self.repo, name, files)
        self.applier = Applier(self.repository, self.kept)

    def restart(self):
        self.applier = Applier(self.repository, self.kept)
        list(self.applier.recover())

    def transfer(self, buffers, name="p1", *, undo=False, confirms=False):
        request = TransferRequest(id=name, buffers=buffers, undo=undo, confirms=confirms)
        return asyncio.run(self.applier.transfer(request, self.checkout))[1]

    def take_back(self, name="p1", *, undo=False):
        asyncio.run(self.applier.take_back(name, self.checkout, undo=undo))

    def stands(self, name="p1"):
        return self.kept.find(name).state, sorted(path.name for path in self.repo.path.glob("*.py"))


@pytest.fixture
def bench(repo):
    repo.commit({"a.py": TEXT})
    opened = Bench(repo)
    yield opened
    opened.repository.close()


def test_a_refusal_is_taken_back_after_another_apply_and_a_restart(bench):
    bench.propose({"a.py": TOP, "one.py": "1\n"})
    bench.propose({"two.py": "2\n"}, "p2")
    bench.transfer({"a.py": TEXT})
    bench.transfer({}, "p2")
    bench.restart()
    assert bench.stands() == ("applied", ["a.py", "one.py", "two.py"])

    bench.take_back()

    assert bench.stands() == ("ready", ["a.py", "two.py"])


def test_a_late_refusal_does_not_reverse_an_undo_from_elsewhere(bench):
    bench.propose({"a.py": TOP, "one.py": "1\n"})
    bench.transfer({"a.py": TEXT})
    bench.transfer({}, undo=True)

    bench.take_back()

    assert bench.stands() == ("ready", ["a.py"])


def test_files_written_just_before_a_crash_are_taken_back(bench, monkeypatch):
    bench.propose({"a.py": TOP, "one.py": "1\n"})
    monkeypatch.setattr(proposals, "keep_commit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bench.transfer({"a.py": TEXT})

    bench.restart()

    assert bench.stands() == ("ready", ["a.py"])


@pytest.mark.parametrize("editor_wrote", [False, True])
@pytest.mark.parametrize("then", ["apply", "undo"])
@pytest.mark.parametrize("cut_short", ["apply", "undo"])
def test_either_command_puts_right_what_an_editor_did_not_confirm(bench, cut_short, then, editor_wrote):
    bench.repo.commit({"old.py": "0\n"})
    bench.propose({"a.py": TOP, "old.py": None, "one.py": "1\n"})
    file, request = bench.repo.path / "a.py", TakeRequest(id="p1")
    if cut_short == "undo":
        asyncio.run(bench.applier.apply(request, bench.checkout))
    done = bench.transfer({"a.py": file.read_text()}, undo=cut_short == "undo", confirms=True)
    if editor_wrote:
        file.write_text(done.buffers["a.py"])
    bench.restart()
    assert bench.kept.find("p1").awaits_editor == ["a.py"]

    if then == "apply":
        asyncio.run(bench.applier.apply(request, bench.checkout))
        assert (bench.stands(), file.read_text()) == (("applied", ["a.py", "one.py"]), TOP)
    else:
        asyncio.run(bench.applier.undo("p1", bench.checkout))
        assert (bench.stands(), file.read_text()) == (("ready", ["a.py", "old.py"]), TEXT)
    assert not bench.kept.find("p1").awaits_editor


def test_the_command_line_and_an_editor_take_turns(bench):
    bench.propose({"a.py": TOP, "one.py": "1\n"})
    asyncio.run(bench.applier.apply(TakeRequest(id="p1"), bench.checkout))
    assert bench.transfer({"a.py": TOP + "mine\n"}, undo=True).buffers == {"a.py": TEXT + "mine\n"}
    asyncio.run(bench.applier.apply(TakeRequest(id="p1"), bench.checkout))

    bench.restart()

    assert bench.stands() == ("applied", ["a.py", "one.py"])


def test_undo_restores_a_renamed_file_that_is_still_open(bench):
    bench.propose({"a.py": None, "b.py": TEXT})
    bench.transfer({"a.py": TEXT})

    bench.transfer({"a.py": TEXT}, undo=True)

    assert bench.stands() == ("ready", ["a.py"])


def test_an_empty_file_that_the_editor_shows_as_one_line_is_not_unsaved_work(bench):
    bench.propose({"new.py": ""})
    bench.transfer({"new.py": "\n"})
    assert bench.stands() == ("applied", ["a.py", "new.py"])

    bench.transfer({"new.py": "\n"}, undo=True)

    assert bench.stands() == ("ready", ["a.py"])


def test_unsaved_text_where_a_file_is_to_be_created_is_a_conflict(bench):
    bench.propose({"new.py": "theirs\n"})

    with pytest.raises(Conflict):
        bench.transfer({"new.py": "mine\n"})


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig"])
def test_encoding_line_ends_and_a_missing_last_one_are_kept(bench, encoding):
    bench.repo.git("config", "core.autocrlf", "true")
    old, new = ((text + "café").replace("\n", "\r\n") for text in (TEXT, TOP.replace("top", "tôp")))
    bench.repo.write({"é b.py": old.encode(encoding)})
    bench.propose({"é b.py": new.encode(encoding)})

    assert bench.transfer({"é b.py": old + "s"}).buffers == {"é b.py": new + "s"}


def test_a_buffer_in_another_encoding_is_refused_and_not_garbled(bench):
    bench.repo.write({"a.py": (TEXT + "мир\n").encode("cp1251")})
    bench.propose({"a.py": (TOP.replace("top", "да") + "мир\n").encode("cp1251")})

    with pytest.raises(Conflict, match="another encoding"):
        bench.transfer({"a.py": TEXT + "мир\n"})


def test_a_file_that_was_edited_after_an_interrupted_undo_is_named(bench, monkeypatch):
    class Crash(BaseException):
        pass

    def replace_until_the_second_file(source, target, replace=os.replace):
        if target == bench.repo.path / "b.py":
            raise Crash
        replace(source, target)

    bench.repo.commit({"b.py": TEXT})
    bench.propose({"a.py": TOP, "b.py": TOP})
    asyncio.run(bench.applier.apply(TakeRequest(id="p1"), bench.checkout))
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(os, "replace", replace_until_the_second_file)
        asyncio.run(bench.applier.undo("p1", bench.checkout))
    assert (bench.repo.path / "a.py").read_text() == TEXT
    bench.repo.write({"a.py": "mine\n"})

    [said] = Applier(bench.repository, bench.kept).recover()

    assert "except perhaps in a.py" in said and (bench.repo.path / "a.py").read_text() == "mine\n"
