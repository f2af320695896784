"""The server that tests hold: it routes requests, records them and plays the script."""

import threading
import traceback
from collections import deque
from urllib.parse import parse_qs, unquote

from tests.support.model import catalog
from tests.support.model.admission import admit
from tests.support.model.cache import Cache
from tests.support.model.delivery import finish_stream, send_whole
from tests.support.model.message import compose, opening
from tests.support.model.refusal import Overflow, Refusal, Unsupported
from tests.support.model.script import Cut, Drop, Error, Reply, error, reply, resolve
from tests.support.model.strict import parse
from tests.support.model.transport import Listener

UNAUTHORISED = error(401, message="invalid API key")
NOT_FOUND = error(404)
LIVENESS_CHECK_SECONDS = 0.02


class ModelServer:
    def __init__(self, key="test-key", window=1_000_000):
        self.key = key
        self.window = window
        self.models = catalog.default_models()
        self.edits = "apply"
        self.deferral = "apply"
        """What it does with context edits, and with deferred tools: `apply`, `reject` or `ignore`."""
        self.requests = []
        self.refused = []
        self.overflows = 0
        self.unsupported = 0
        self.model_lists = 0
        self._steps = deque()
        self._fallback = None
        self._paused = set()
        self._holds = set()
        self._cache = Cache()
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._listener = Listener(self._route)
        self.url = "http://{}:{}".format(*self._listener.address)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing.set()
        for hold in list(self._holds):
            hold.release()
        self._listener.close()

    def script(self, *steps):
        """Queues steps, one for each admitted request in order of arrival."""
        self._steps.extend(steps)

    def forget_script(self):
        """Drops the steps that no request took, for a server that several tests share."""
        self._steps.clear()

    def respond(self, fn):
        """Sets `fn(request) -> step` to answer whenever the queue is empty."""
        self._fallback = fn

    def advance(self, seconds):
        """Moves the prompt cache's clock forward."""
        self._cache.advance(seconds)

    def wait_for(self, count, timeout=30):
        with self._changed:
            if not self._changed.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(f"{len(self.requests)} of {count} requests came; refused: {self.refused}")

    def _route(self, connection, method, target, request):
        path, _, query = target.partition("?")
        try:
            if (method, path) == ("POST", "/v1/messages"):
                self._create(connection, request)
                return
            answer = self._look_up(method, path, query, request) if self._knows(request) else UNAUTHORISED
        except Refusal as refusal:
            answer = self._refuse(refusal)
        if isinstance(answer, Error):
            connection.send(answer.status, answer.body)
        else:
            connection.send(200, answer)

    def _knows(self, request):
        headers = request.headers
        return headers.get("authorization") == f"Bearer {self.key}" or headers.get("x-api-key") == self.key

    def _look_up(self, method, path, query, request):
        match method, path.split("/")[1:]:
            case "POST", ["v1", "messages", "count_tokens"]:
                request.body = parse(request.raw)
                admitted = admit(request, self.models, self.window, self._paused, counting=True)
                return {"input_tokens": admitted.parts[-1].tokens}
            case "GET", ["v1", "models"]:
                with self._changed:
                    self.model_lists += 1
                return NOT_FOUND if self.models is None else catalog.page(self.models, parse_qs(query))
            case "GET", ["v1", "models", id]:
                return catalog.find(self.models or [], unquote(id)) or error(404, message=f"model: {id}")
        return NOT_FOUND

    def _refuse(self, refusal):
        with self._changed:
            if isinstance(refusal, Overflow):
                self.overflows += 1
            elif isinstance(refusal, Unsupported):
                self.unsupported += 1
            else:
                self.refused.append(str(refusal))
        return error(refusal.status, message=str(refusal))

    def _receive(self, request):
        """Records the request and picks its step in one move, so `wait_for` never sees half of that."""
        with self._changed:
            try:
                request.body = parse(request.raw)
                if not self._knows(request):
                    return UNAUTHORISED, None
                admitted = admit(request, self.models, self.window, self._paused, False, self.edits, self.deferral)
                if not self._steps and not self._fallback:
                    raise Refusal(f"The script ran out at request {len(self.requests) + 1}")
                return self._steps.popleft() if self._steps else self._fallback, admitted
            except Refusal as refusal:
                return self._refuse(refusal) if self._knows(request) else UNAUTHORISED, None
            finally:
                self.requests.append(request)
                self._changed.notify_all()

    def _create(self, connection, request):
        step, admitted = self._receive(request)
        # Before the step runs: a request cannot read what is written while it waits.
        cached = admitted and self._cache.look_up(request.body, admitted.parts, admitted.marks)
        try:
            step, hold = resolve(step, request)
        except Exception as problem:
            raise Refusal(f"A scripted step failed: {traceback.format_exc()}") from problem
        if isinstance(step, Error | Drop):
            if self._wait(hold, connection) and isinstance(step, Error):
                connection.send(step.status, step.body, step.headers)
            else:
                connection.hang_up()
            return
        whole = step.step if isinstance(step, Cut) else step if isinstance(step, Reply) else reply()
        message = self._begin(request, whole, admitted, *cached)
        streaming = request.body.get("stream")
        if streaming:
            connection.begin_stream(opening(message))
        if not self._wait(hold, connection):
            connection.hang_up()
        elif streaming:
            finish_stream(connection, step, message)
        else:
            send_whole(connection, step, message)

    def _begin(self, request, whole, admitted, usage, entries):
        message, end = compose(whole, request.body["model"], admitted.end, admitted.signature, usage)
        if "context_management" in request.body and self.edits == "apply":
            message["context_management"] = {"applied_edits": admitted.applied}
        if admitted.dropped:
            message["input_transformations"] = admitted.dropped
        if whole.stop in ("pause_turn", "compaction"):
            self._paused.add(end.without_thinking)
        request.usage = message["usage"]
        self._closing.wait(whole.delay)
        self._cache.store(entries)
        return message

    def _wait(self, hold, connection):
        """Returns whether the client is still there once the hold, if any, is released."""
        if not hold:
            return True
        self._holds.add(hold)
        hold.reached.set()
        while not self._closing.is_set() and not hold.released.wait(LIVENESS_CHECK_SECONDS):
            if connection.client_left() and not self._closing.is_set():
                hold.abandoned.set()
                return False
        return True
