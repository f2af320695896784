"""Results as text for people, and as SARIF. Every piece of foreign text is made visible on its way through."""
