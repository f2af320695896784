"""The editing commands as a script sees them."""

import json

from tests.support.desk import bash, write
from tests.support.direct import Direct
from tests.support.model import text
from tests.support.project import CART

AWKWARD = {
    "latin.txt": b"caf\xe9\n",
    "marked.txt": "\ufeffa\u00a0b\x0c\x1b[31m\r\nno final newline".encode(),
    "image.bin": bytes(range(256)),
    "with space é.txt": b"\n",
}


def test_a_proposal_from_edit_to_discard(project, model):
    direct = Direct.of(project)
    project.configure(permissions={"allow": ["Bash", "Edit"], "askSeconds": 0})
    project.commit({f"source/{name}": data for name, data in AWKWARD.items()} | {"latin.txt": b"th\xe9\n"})
    model.script(bash("cp source/* . && echo 0 > cart.py"), text("Copied."))

    made = direct.json("edit", "Copy the files")

    name = made["proposal"]
    assert made.keys() >= {"job", "status", "result", "proposal", "usage"}
    assert (made["status"], made["result"], made["usage"]["requests"]) == ("complete", "Copied.", 2)
    assert name in direct.agentd("proposals").stdout
    assert "+0\n" in direct.json("diff", name)["patch"]

    applied = project.run("sh", "-c", f"agentd diff {name} | git apply")
    assert applied.returncode == 0, applied.stderr
    assert {name: (project.path / name).read_bytes() for name in AWKWARD} == AWKWARD

    project.write({"cart.py": CART + "# Mine.\n"})
    conflict = direct.agentd("apply", name)
    assert conflict.returncode == 1 and "cart.py" in conflict.stderr
    assert [direct.agentd(*args).returncode for args in (["undo", name], ["diff", "zz"], ["fix"], ["edit", " "])] == [
        2
    ] * 4
    assert direct.json("discard", name)["state"] == "discarded"
    assert direct.json("fix", "--all")["proposal"] is None

    model.script(bash("echo a > a"), write("b", ""), text("Wrote a."))
    streamed = direct.agentd("run", "Write", "--allowed-tools", "Read,Bash(echo *)", "--format", "stream-json")
    result = json.loads(streamed.stdout.splitlines()[-1])["event"]["value"]
    assert {"Edit", "Write", "Bash"} & set(model.requests[-1].tools) == {"Bash"}
    assert [file["path"] for file in result["proposals"][0]["files"]] == ["a"]

    model.script(text("I wrote a."))
    assert direct.json("run", "What did you do?", "--resume", result["job"])["proposal"] == result["proposal"]
