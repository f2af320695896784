import json
from pathlib import Path

import pytest


@pytest.fixture
def shelve(desk):
    """Put a playbook among the user's own. JSON is YAML too."""

    def put(*waves, name="job", **more):
        file = Path(desk.project.env["HOME"], ".config/agentd/playbooks", f"{name}.yaml")
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"waves": waves, **more}, indent=1))
        return file

    return put
