import json
import re
from pathlib import Path

import yaml

from tests.support.project import CART

RECIPE = Path(__file__).parents[2] / "docs/ci.md"


def test_the_manuals_ci_step_fails_on_a_finding_and_leaves_sarif(keyless):
    workflow = yaml.safe_load(re.search(r"```yaml\n(.*?)```", RECIPE.read_text(), re.DOTALL)[1])
    _, _, review, upload = workflow["jobs"]["agentd"]["steps"]
    base = keyless.git("rev-parse", "HEAD")
    keyless.commit({"cart.py": CART.replace("sum(prices)", "sum(prices")})

    done = keyless.run("bash", "-ec", review["run"], BASE=base, ANTHROPIC_API_KEY="")

    [run] = json.loads((keyless.path / upload["with"]["sarif_file"]).read_text())["runs"]
    assert done.returncode == 1 and run["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"] == 2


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


def test_the_zsh_script_registers_and_calls_the_function_that_it_defines(keyless):
    script = keyless.agentd("completion", "zsh").stdout
    function = re.search(r"^(\w+)\(\) {", script, re.MULTILINE)[1]

    assert f"compdef {function} agentd" in script and f'then {function} "$@"' in script
