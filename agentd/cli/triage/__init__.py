"""`agentd triage`: a full-screen view in which findings are walked through and cleared."""
