"""Work out from the settings and the user's environment where a job sends its requests."""

from collections.abc import Mapping
from dataclasses import replace

from agentd.model.endpoint import Endpoint
from agentd.model.providers import provider_endpoint
from agentd.model.sources import endpoint_from
from agentd.settings.schema import Settings


def endpoint_for(settings: Settings, env: Mapping[str, str]) -> Endpoint | None:
    """Return None if no model is configured. A provider that lacks something counts, so that this is reported."""
    if settings.provider.name == "anthropic":
        endpoint = endpoint_from(env, settings.base_url, settings.api_key_helper)
    else:
        chosen = settings.provider.model_dump(exclude={"name"}) | {"baseUrl": settings.base_url}
        endpoint = provider_endpoint(settings.provider.name, env, chosen)
    return endpoint and replace(endpoint, stall_seconds=settings.stall_seconds)
