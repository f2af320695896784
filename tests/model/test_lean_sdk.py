import subprocess
import sys

import pytest

LEAN = "import sys; from agentd.model.lean_sdk import defer_imports; defer_imports()\n"


def run(script):
    done = subprocess.run([sys.executable, "-c", LEAN + script], capture_output=True, text=True, env={})
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.long
def test_the_client_loads_without_the_resources_and_the_rest_comes_when_it_is_asked_for():
    script = """
from agentd.model.client import anthropic
anthropic.AsyncAnthropic(api_key="dummy", base_url="http://127.0.0.1:1")
print("anthropic.resources" in sys.modules)
print(anthropic.AsyncAnthropicVertex.__name__, anthropic.types.Message.__name__, hasattr(anthropic, "nothing"))
"""

    assert run(script) == ["False", "AsyncAnthropicVertex", "Message", "False"]
