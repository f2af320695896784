"""A conversation is saved by appending, and still opens whole."""

import pytest

from agentd.store.conversations import ConversationFile, SavedConversation


def said(*messages, **fields):
    return SavedConversation(system="Be brief. " * 200, tools=[], messages=list(messages), requests=[], **fields)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "proposals/p1/conversation.json"


def test_every_save_is_read_back_and_few_write_the_whole(path):
    file, messages, rewrites, before = ConversationFile(path), [], 0, b"none"
    for turn in range(100):
        messages[len(messages) - turn % 2 :] = [
            {"turn": turn},
            {"more": "\udc80\n"},
        ]  # Every other one amends the last.
        file.save(conversation := said(*messages, seen={"a.py": str(turn // 3)}))
        assert ConversationFile(path).load() == conversation
        rewrites += not path.read_bytes().startswith(before)
        before = path.read_bytes()
    assert rewrites < 10


def test_a_torn_line_loses_only_itself(path):
    file, messages = ConversationFile(path), [{"turn": turn} for turn in range(4)]
    for count in (1, 2, 3):
        file.save(said(*messages[:count]))
    path.write_bytes(path.read_bytes()[:-5])
    assert file.load() == said(*messages[:2])

    file.save(said(*messages))
    assert file.load() == said(*messages)


def test_a_secret_that_is_masked_later_leaves_the_file(path):
    file, opening = ConversationFile(path), {"text": "Hello"}
    file.save(said(opening))
    file.save(said(opening, {"text": "hunter2"}))

    file.save(said(dict(opening), {"text": "[masked]"}))

    assert "hunter2" not in path.read_text()
