"""The state of the checkout, on one screen."""

from __future__ import annotations

from agentd.cli.calls import Format, call, show


def status(*, wait: bool = False, format: Format = "text") -> int:
    """Say whether HEAD is reviewed and a push will pass, and what to do next.

    Parameters
    ----------
    wait
        First wait for the reviews that are running.
    """
    return show(call("review_status", {"wait": wait}), format)
