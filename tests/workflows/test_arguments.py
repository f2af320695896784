import pytest

from agentd.cli.workflow import _arguments
from agentd.errors import UsageError


def test_words_add_to_the_json_and_are_read_as_json_where_they_are():
    words = ("n=2", "list=[1]", "text=a=b", "commit=123e4567")

    assert _arguments('{"n": 1, "k": 0}', words) == {"n": 2, "k": 0, "list": [1], "text": "a=b", "commit": "123e4567"}


@pytest.mark.parametrize(("written", "words"), [("{", ()), ("NaN", ()), ("[]", ("a=1",)), (None, ("word",))])
def test_bad_arguments_are_refused(written, words):
    with pytest.raises(UsageError):
        _arguments(written, words)
