"""What each kind of event shows."""

from agentd.cli.chat.screen import Screen
from agentd.protocol import AgentChanged, Logged, Text, ToolAnswered, ToolCalled


def test_activity_takes_a_line_each_with_sub_agents_indented_and_internal_agents_hidden(monkeypatch):
    monkeypatch.setenv("COLUMNS", "61")
    screen = Screen()
    for agent, event in [
        ("agent", ToolCalled(call="1", tool="Bash", input={"timeout": 5, "command": "echo \x1b[2J\n" + "x" * 99})),
        ("classifier", ToolCalled(call="2", tool="Decide", input={})),
        ("agent", ToolAnswered(call="1", tool="Bash", text="Exit code 1.\nnoise\nNo such file\n", is_error=True)),
        ("explore-1", AgentChanged(state="started", role="explore", description="Find callers")),
        ("explore-1", Text(type="text", text="Let me see.\n")),
        ("explore-1", ToolCalled(call="3", tool="Grep", input={"pattern": "total"})),
        ("explore-1", ToolAnswered(call="3", tool="Grep", text="cart.py", is_error=False)),
        ("explore-1", AgentChanged(state="failed", role="explore")),
    ]:
        screen.show(Logged(job="j", seq=1, time=0, agent=agent, event=event).model_dump())
    screen.end_job()

    assert "".join(screen.unprinted).splitlines() == [
        r"● Bash echo \x1b[2J\n".ljust(59, "x") + "…",
        "  Bash failed: Exit code 1. … No such file",
        "    explore-1: explore, Find callers",
        "    explore-1: Grep total",
        "    explore-1: failed",
    ]
