"""`agentd chat`, a front end that talks with an agent in the terminal."""
