"""Puts a composed message on the wire, whole or broken as the step asks."""

import json

from tests.support.model.message import closing, content_events, event
from tests.support.model.script import Cut, Reply, StreamError


def finish_stream(connection, step, message):
    match step:
        case Reply():
            connection.stream(content_events(message, step) + closing(message))
        case StreamError():
            connection.stream([event(**step.error.body)])
        case Cut():
            events = content_events(message, step.step)
            connection.stream(events[: (len(events) + 1) // 2], end=step.clean)
            if not step.clean:
                connection.hang_up()


def send_whole(connection, step, message):
    match step:
        case Reply():
            connection.send(200, message)
        case StreamError():
            connection.send(step.error.status, step.error.body)
        case Cut():
            data = json.dumps(message).encode()
            connection.send(200, data[: len(data) // 2], {} if step.clean else {"content-length": len(data)})
            if not step.clean:
                connection.hang_up()
