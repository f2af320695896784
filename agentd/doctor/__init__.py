"""`agentd doctor`, which finds what keeps agentd from working and says how to mend it."""
