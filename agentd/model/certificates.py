"""The system's certificates, which take a while to read. OpenSSL does that without holding up other threads."""

from __future__ import annotations

import ssl
from functools import cache

import httpcore2  # noqa: F401  # httpx2 would import it at the first call, in a thread beside the SDK's own imports.
import httpx2


@cache
def system_certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context(trust_env=False)
