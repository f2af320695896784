"""Long results go to files, and unchanged reads are not sent twice."""

import re
from pathlib import Path

import pytest

from agentd.agent.context import folder, results
from agentd.agent.tool import Tool, ToolError
from agentd.policy.sandbox.layout import LayoutInputs
from agentd.policy.sandbox.shell import WorktreeShell
from agentd.tools.bash import Bash
from agentd.tools.read import ReadInput
from agentd.tools.search import GrepInput
from agentd.tools.workspace import Seen
from tests.support.agent import TOKEN, Echo
from tests.support.context import Dump, dumped, dumping, play
from tests.support.model import call, reply


class Read(Tool[ReadInput]):
    name = "Read"
    input_model = ReadInput

    def __init__(self, **files):
        self.files, self.calls = files, 0

    def describe(self):
        return "Reads."

    async def run(self, arguments):
        self.calls += 1
        if arguments.file_path not in self.files:
            raise ToolError("Permission denied.")
        rows = [f"{n:>5}\t{line}" for n, line in enumerate(self.files[arguments.file_path].split("\n"), 1)]
        return "\n".join(rows[arguments.offset - 1 :][: arguments.limit])


class Grep(Read):
    name = "Grep"
    input_model = GrepInput


class Edit(Read):
    name = "Edit"


@pytest.fixture
def answers(model):
    def answers(session, *steps):
        """What the model is sent for each step."""
        play(model, steps)
        before = len(model.requests)
        assert session.run("Go on.").text == "Done."
        return [result.text for request in model.requests[before + 1 :] for result in request.results]

    return answers


def path_in(preview):
    return re.search(r"/\S+\.txt", preview)[0]


@pytest.mark.parametrize("label", ["fine", "failure"])
def test_a_result_over_20_kib_becomes_a_preview_and_a_file(start, answers, label):
    whole, preview = answers(start(), call("Dump", label=label, lines=512), call("Dump", label=label, lines=513))

    assert whole == dumped(label, 512)
    assert len(preview) < 2500 and " line 1 " in preview and " line 513 " in preview
    assert Path(path_in(preview)).read_text() == dumped(label, 513)


def test_a_saved_result_is_masked_and_private(start, answers):
    [preview] = answers(session := start(Echo()), call("Echo", text=f"{'é ' * 5000}{TOKEN} {'é ' * 5000}"))
    assert TOKEN not in Path(path_in(preview)).read_text()
    assert session.folder.stat().st_mode & 0o077 == 0


def test_read_and_grep_open_a_saved_result_and_nothing_beside_it(start, answers):
    session = start(Dump(), Read(), Grep())
    path = path_in(*answers(session, call("Dump", label="x", lines=2000)))
    session.restart()

    page, found, invalid, beside = answers(
        session,
        call("Read", file_path=path, offset=1000),
        call("Grep", path=path, pattern=r"LINE 123\d", ignore_case=True, context=1),
        call("Grep", path=path, pattern="("),
        call("Read", file_path=f"{Path(path).parent}/../../config"),
    )

    assert page.startswith(" 1000\tx line 1000") and len(page) <= 20 * 1024
    assert page.endswith(f"Go on with offset {1000 + page.count(chr(10))}.]")
    assert [row[:5] for row in found.split("\n")] == ["1229-", *(f"123{n}:" for n in range(10)), "1240-"]
    assert "parenthesis" in invalid.lower() or "unmatched" in invalid.lower()
    assert beside == "Permission denied."


def test_the_middle_of_one_long_line_can_be_reached(start, answers):
    session = start(Echo(), Read(), Grep())
    path = path_in(*answers(session, call("Echo", text="é " * 15_000 + "needle " + "é " * 15_000)))

    [found] = answers(session, call("Grep", path=path, pattern="needle"))
    [row] = answers(session, call("Read", file_path=path, offset=int(found.partition(":")[0]), limit=1))

    assert "needle" in found and "needle" in row


def test_an_agent_without_read_can_see_the_rest(start, answers):
    [preview] = answers(session := start(), call("Dump", label="x", lines=2000))
    page, other = answers(
        session, call("ReadResult", file_path=path_in(preview), offset=1000), call("ReadResult", file_path=__file__)
    )
    assert "ReadResult" in preview and "x line 1000" in page and "not a saved result" in other


def test_many_results_of_one_turn_share_the_window(model, start, answers):
    model.window = 12_000
    calls = (call("Dump", label=f"n{number}", lines=300) for number in range(20))

    previews = answers(start(settings={"contextWindow": 12_000}), reply(*calls))

    assert model.overflows == 0
    assert [Path(path_in(preview)).read_text() for preview in previews] == [dumped(f"n{n}", 300) for n in range(20)]


def test_a_folder_that_cannot_be_written_still_gives_a_preview(start, answers):
    (session := start()).folder.parent.write_text("in the way")
    [preview] = answers(session, call("Dump", label="x", lines=2000))
    assert "could not be saved" in preview and "line 2000" in preview


def test_the_oldest_saved_results_make_way(start, answers, monkeypatch):
    monkeypatch.setattr(folder, "MAX_RESULTS_BYTES", 50_000)
    previews = answers(start(), *dumping(2, lines=1000))
    assert [Path(path_in(preview)).exists() for preview in previews] == [False, True]


def test_a_long_file_is_read_in_pages(start, answers):
    [page] = answers(start(Read(a=dumped("a", 1000))), call("Read", file_path="a"))
    assert 19_000 < len(page) <= 20 * 1024 and page.endswith(f"Go on with offset {1 + page.count(chr(10))}.]")


def test_lines_that_are_in_view_are_not_sent_again_but_the_read_still_runs(start, answers):
    session = start(read := Read(a=dumped("a", 50)))
    ranges = [{"limit": 20}, {"limit": 20}, {"offset": 5, "limit": 5}, {"limit": 21}]

    texts = answers(session, *(call("Read", file_path="a", **span) for span in ranges))

    assert ["unchanged" in text for text in texts] == [False, True, True, False]
    assert "Lines 5-9" in texts[2] and read.calls == 4


@pytest.mark.parametrize("event", ["change", "edit", "summary", "eviction", "restart"])
def test_lines_are_sent_again_after(model, start, answers, monkeypatch, event):
    monkeypatch.setattr(results, "MAX_READS", 1)
    session = start(read := Read(a="one", b="two"), Edit(a=""))
    answers(session, call("Read", file_path="a"))
    {
        "change": lambda: read.files.update(a="one more"),
        "edit": lambda: answers(session, call("Edit", file_path="./a")),
        "summary": session.summarize,
        "eviction": lambda: answers(session, call("Read", file_path="b")),
        "restart": session.restart,
    }[event]()

    assert "1\tone" in answers(session, call("Read", file_path="a"))[0]


@pytest.mark.parametrize("edits", ["apply", "reject"])
def test_a_read_never_refers_to_lines_that_are_cleared_in_the_same_request(model, start, answers, edits):
    model.edits = edits
    session = start(Read(a=dumped("a", 20)), Dump(), settings={"contextWindow": 12_000})
    again = reply(call("Dump", label="last", lines=200), call("Read", file_path="a"))

    texts = answers(session, call("Read", file_path="a"), *dumping(4), again)

    assert "a line 20" in texts[-1]


def test_a_long_output_of_a_command_reaches_its_file_whole(start, answers, tmp_path, env):
    lazy_worktree = LayoutInputs(tmp_path, tmp_path, tmp_path / ".git", tmp_path, tmp_path)
    [preview] = answers(start(Bash(WorktreeShell(lazy_worktree, env, ()), Seen())), call("Bash", command="seq 100000"))
    assert Path(path_in(preview)).read_text().split() == [str(number) for number in range(1, 100_001)]
