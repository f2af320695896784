"""Everything that crosses the daemon's socket: requests, events and results. No logic."""

from agentd.protocol.answers import *  # noqa: F403
from agentd.protocol.basics import *  # noqa: F403
from agentd.protocol.conversations import *  # noqa: F403
from agentd.protocol.edits import *  # noqa: F403
from agentd.protocol.events import *  # noqa: F403
from agentd.protocol.fanout import *  # noqa: F403
from agentd.protocol.memory import *  # noqa: F403
from agentd.protocol.playbooks import *  # noqa: F403
from agentd.protocol.requests import *  # noqa: F403
from agentd.protocol.reviews import *  # noqa: F403
from agentd.protocol.status import *  # noqa: F403
from agentd.protocol.teams import *  # noqa: F403
from agentd.protocol.worker import *  # noqa: F403
from agentd.protocol.workflows import *  # noqa: F403
