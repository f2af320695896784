"""`@needs_sandbox` skips a test where bubblewrap does not work, unless PYTEST_REQUIRE_SANDBOX is set."""

import asyncio
import os

import pytest

from agentd.policy.sandbox import availability
from agentd.settings.schema import SandboxSettings

_found = asyncio.run(availability(os.environ, SandboxSettings()))

WITHOUT_SANDBOX = not _found.bwrap and not os.environ.get("PYTEST_REQUIRE_SANDBOX")

needs_sandbox = pytest.mark.skipif(
    WITHOUT_SANDBOX,
    reason=f"needs the sandbox, but {_found.problem}. {_found.fix}",
)
