"""agentd reviews your commits while you work and stops a bad push."""

__version__ = "0.3.0"
