"""`agentd status`: whether HEAD is reviewed, and what stands between the user and a push."""
