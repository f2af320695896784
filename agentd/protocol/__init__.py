"""Everything that crosses the daemon's socket: requests, events and results. No logic.

The names here are those that every daemon and every review needs. Import any other from its feature's module, such
as `agentd.protocol.teams`, so that a git hook which starts the daemon does not wait for them.
"""

from agentd.protocol.basics import *  # noqa: F403
from agentd.protocol.calls import *  # noqa: F403
from agentd.protocol.edits import *  # noqa: F403
from agentd.protocol.events import *  # noqa: F403
from agentd.protocol.memory import *  # noqa: F403
from agentd.protocol.reviews import *  # noqa: F403
