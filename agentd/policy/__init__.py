"""What an agent may do: rules, lifecycle hooks and the sandbox. `runner.chain` applies them to each call."""
