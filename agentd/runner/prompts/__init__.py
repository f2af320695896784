"""The prompts of main agents and sub-agents, which are the Markdown files in this folder."""

from __future__ import annotations

from collections.abc import Mapping

from agentd.agent.prompting import prompt_file, with_rules


def system(base_prompt: str, rules: Mapping[str, str]) -> str:
    return with_rules(base_prompt, prompt_file(__name__, "rules"), rules)
