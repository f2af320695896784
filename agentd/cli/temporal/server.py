"""Reach a Temporal server."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import PayloadLimitsConfig, RPCError

from agentd.errors import AgentdError
from agentd.protocol.worker import MAX_PAYLOAD_BYTES
from agentd.secrets import mask

PATIENCE = timedelta(seconds=30)
"""The time limit for one call, including the SDK's retries."""


async def connect(address: str, namespace: str | None) -> Client:
    """Connect to a server. TLS and an API key come from Temporal's own variables and configuration file."""
    try:
        config = ClientConfig.load_client_connect_config()
        config["target_host"], config["namespace"] = address, namespace or config.get("namespace") or "default"
        limits = PayloadLimitsConfig(payloads_warn_size=2 * MAX_PAYLOAD_BYTES)
        return await Client.connect(**config, connect_timeout=timedelta(seconds=10), payload_limits=limits)
    except (RuntimeError, ValueError, OSError) as error:
        hint = "Give --temporal the HOST:PORT of a running server. `temporal server start-dev` has localhost:7233."
        raise AgentdError(mask(f"cannot reach Temporal at {address}: {error}"), hint) from error


async def has_workers(client: Client, queue: str) -> bool:
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    with explained():
        return bool((await client.workflow_service.describe_task_queue(request, timeout=PATIENCE)).pollers)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        raise AgentdError(mask(f"Temporal failed: {error.message}"), "Check the server, and --namespace.") from error
