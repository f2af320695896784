"""Where the settings and a job's environment send its requests."""

from collections.abc import Mapping

from agentd.model.endpoint import Endpoint, endpoint_from
from agentd.model.providers import provider_endpoint
from agentd.settings.schema import Settings


def endpoint_for(settings: Settings, env: Mapping[str, str]) -> Endpoint | None:
    """None if no model is configured. A provider counts as one even if it lacks something, so that this is reported."""
    if settings.provider.name == "anthropic":
        return endpoint_from(env, settings.base_url)
    chosen = settings.provider.model_dump(exclude={"name"}) | {"baseUrl": settings.base_url}
    return provider_endpoint(settings.provider.name, env, chosen)
