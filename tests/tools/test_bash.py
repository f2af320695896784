import pytest

from agentd.agent.worktree import CommandResult
from agentd.secrets import mask
from tests.support.agent import TOKEN


def test_a_command_goes_to_the_shell_as_it_is_with_its_timeout_in_seconds(writer):
    writer.ran = CommandResult(0, "done\n")

    assert writer("Bash", command="make  'a b'").text == "done\n"
    writer("Bash", command="ls", timeout=1500)

    assert writer.commands == [("make  'a b'", 120), ("ls", 1.5)]
    assert writer.ask("preview", "Bash", command="a\nb") == "a\nb"
    assert not writer.ask("concurrent", "Bash", command="ls")


@pytest.mark.parametrize(("exit_code", "said"), [(2, "Exit code 2."), (None, "Stopped after 120,000 ms.")])
def test_a_failure_or_a_timeout_is_an_error_with_the_output(writer, exit_code, said):
    writer.ran = CommandResult(exit_code, "so far\n")
    result = writer("Bash", command="make")
    assert result.is_error and result.text == f"{said}\nso far"


def test_what_cannot_run_as_meant_does_not_run(writer):
    writer.has_read(TOKEN)

    for arguments in ({"timeout": 600_001}, {"timeout": 0}, {"command": "a\0"}, {"command": f"echo {mask(TOKEN)} >b"}):
        assert writer("Bash", **{"command": "ls"} | arguments).is_error
    assert writer.commands == []
