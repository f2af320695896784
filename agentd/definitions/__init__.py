"""What users write in Markdown for agents to follow: agent definitions, skills, commands and rules files."""
