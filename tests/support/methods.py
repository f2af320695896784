"""Call one of the daemon's methods in this process."""

import json

from agentd.daemon.features import load_method
from agentd.protocol import Answer


async def answer_to(session, method, params):
    """Return the answer as a client would read it, with plain JSON as its value."""
    kind, handler = load_method(method)
    answer = await handler(session, kind.model_validate(params))
    return Answer.model_validate(json.loads(json.dumps(answer.model_dump())))
