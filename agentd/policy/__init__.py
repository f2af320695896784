"""What an agent may do: rules, lifecycle hooks, the classifier, the user, and the sandbox."""
