"""agentd's own agents read findings."""

from tests.support.model import call, text
from tests.support.project import BUG


def test_an_agent_lists_and_reads_findings_unless_a_rule_hides_their_file(desk, model):
    name = desk.bug()

    def results():
        steps = call("Findings"), call("Findings", id=name[:4]), call("Findings", id="zz"), text("Done.")
        desk.edit(*steps, kind="run")
        return [request.results[0] for request in model.requests[-3:]]

    listed, read, unknown = results()
    assert name in listed.text and "cart.py:3" in listed.text
    assert f"> {BUG['explanation']}" in read.text and "Open on: main" in read.text
    assert unknown.is_error and "no finding has the id" in unknown.text

    desk.configure(permissions={"deny": ["Read(cart.py)"]})
    listed, read, _ = results()
    assert name not in listed.text and read.is_error and BUG["quote"] not in read.text
