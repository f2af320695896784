import json
import re
import shutil
from pathlib import Path

import pexpect
import pytest
import yaml

from tests.support.project import CART

RECIPE = Path(__file__).parents[2] / "docs/ci.md"


def test_the_manuals_ci_step_fails_on_a_finding_and_leaves_sarif(keyless):
    workflow = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", RECIPE.read_text(), re.DOTALL)[-1])
    _, _, review, upload = workflow["jobs"]["agentd"]["steps"]
    base = keyless.git("rev-parse", "HEAD")
    keyless.commit({"cart.py": CART.replace("sum(prices)", "sum(prices")})

    done = keyless.run("bash", "-ec", review["run"], BASE=base, ANTHROPIC_API_KEY="")

    [run] = json.loads((keyless.path / upload["with"]["sarif_file"]).read_text())["runs"]
    assert done.returncode == 1 and run["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"] == 2
    assert workflow["permissions"]["actions"] == "read" and upload["uses"].endswith("/upload-sarif@v4")

    keyless.commit({"cart.py": CART + "RATE = 1\n"})
    assert keyless.run("bash", "-ec", review["run"], BASE=base, ANTHROPIC_API_KEY="", CI="true").returncode == 3


def test_bash_completes_commands_options_and_values(keyless):
    script = """
        eval "$(agentd completion bash)"
        function=$(complete -p agentd | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        for line in 'agentd rev' 'agentd team st' 'agentd review --dep' 'agentd review --depth de'; do
            COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_LINE=$line; COMP_POINT=${#line}
            $function; echo $(printf '%s\\n' "${COMPREPLY[@]}" | sort)
        done
    """
    done = keyless.run("bash", "-c", script)

    assert done.stdout.splitlines() == ["review revise", "status stop", "--depth", "deep"], done.stderr


INSTALL = {
    "bash": 'eval "$(agentd completion bash)"',
    "zsh": "mkdir fn; agentd completion zsh >fn/_agentd; fpath=($PWD/fn $fpath); autoload compinit; compinit -u -D",
    "fish": "agentd completion fish | source",
}
TABS = {
    "agentd revie": "review",
    "agentd review --dep": "review --depth",
    "agentd eval cart": "eval cart.py",
    "agentd fanout --items cart": "fanout --items cart.py",
    "agentd -C elsew": "-C elsewhere",
    "agentd -C elsewhere revie": "-C elsewhere review",
}


@pytest.mark.parametrize("shell", INSTALL)
def test_tab_completes_commands_options_and_files_in_a_real_shell(keyless, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    (keyless.path / "elsewhere").mkdir()
    stand_in = "function agentd; echo ran: $argv; end" if shell == "fish" else 'agentd() { echo ran: "$@"; }'
    arguments = {"bash": ["--norc"], "zsh": ["-f"], "fish": ["--no-config"]}[shell]
    environment = {**keyless.env, "TERM": "dumb"}

    with pexpect.spawn(shell, arguments, cwd=keyless.path, env=environment, encoding="utf-8") as terminal:
        terminal.sendline(f"{INSTALL[shell]}; {stand_in}; agentd")
        terminal.expect(r"ran:\r\n")
        for typed, completed in TABS.items():
            terminal.sendline(f"{typed}\t")
            terminal.expect(r"ran: (.*?)/?\r\n")
            assert terminal.match[1] == completed
