"""Guess a project's test command from the files at its root, for `agentd init` to propose."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from pathlib import Path

_NODE_COMMANDS = {"pnpm-lock.yaml": "pnpm test", "yarn.lock": "yarn test", "bun.lock": "bun run test"}
_PYTEST_CONFIGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt")
_PYTEST_FILES = ("pytest.ini", "conftest.py", "test_*.py", "tests/**/test_*.py")
_COMMAND_BY_FILE = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "mvnw": "./mvnw test",
    "pom.xml": "mvn test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
    "phpunit.xml*": "vendor/bin/phpunit",
    "*.sln": "dotnet test",
}


def guess_test_command(root: Path) -> str | None:
    def has(pattern: str) -> bool:
        return any(root.glob(pattern))

    def text(name: str) -> str:
        return (root / name).read_text("utf-8-sig", "replace") if (root / name).is_file() else ""

    with suppress(ValueError, LookupError, TypeError):
        if "no test specified" not in json.loads(text("package.json"))["scripts"]["test"]:
            return next((command for lock, command in _NODE_COMMANDS.items() if has(lock)), "npm test")
    if command := next((command for pattern, command in _COMMAND_BY_FILE.items() if has(pattern)), None):
        return command
    if any("pytest" in text(name) for name in _PYTEST_CONFIGS):
        return "python -m pytest"
    if re.search(r"(?m)^test\s*:(?!=)", text("Makefile")):
        return "make test"
    if has("manage.py"):
        return "python manage.py test"
    return "python -m pytest" if any(map(has, _PYTEST_FILES)) else None
