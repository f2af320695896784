"""Teams, playbooks, workflows and fan-out, which put many agents to work, and what they share."""
