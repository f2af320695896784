"""Answering agents from another command, `permissions check`, and the doctor's look at the sandbox."""

import json
from pathlib import Path

import pytest

from tests.support.chain import serve, write
from tests.support.model import call, text
from tests.support.project import eventually
from tests.support.sandbox import needs_sandbox


def test_requests_are_listed_and_answered_from_another_command(project, model):
    project.configure(permissions={"defaultMode": "default", "ask": ["Edit(b)"]})
    question = call("AskUserQuestion", question="Which indent?", choices=["tabs", "spaces"])
    model.script(write("a"), write("a", "y\n"), write("b"), question, text("Done."))
    assert project.agentd("approvals").stdout == "Nothing is waiting for you.\n"

    def waiting():
        [approval] = eventually(lambda: project.json("approvals"))
        return approval["id"]

    def refusal(*args):
        done = project.agentd(*args)
        assert done.returncode == 2
        return done.stderr

    job = project.start("agentd", "edit", "Tidy", "--format", "json")
    first = waiting()
    assert "  | +x\n" in project.agentd("approvals").stdout
    assert "waiting for your answer" in project.agentd("status").stdout
    assert "asks for permission" in refusal("answer", first, "yes")
    assert "saved Edit(/a)" in project.agentd("approve", first[:3], "--always").stdout
    second = waiting()
    assert "no waiting request" in refusal("approve", first) and "no waiting request" in refusal("deny", "")
    assert "no rule" in refusal("approve", second, "--always")
    project.json("deny", second, "--reason", "Leave b alone")
    third = waiting()
    assert "needs an answer" in refusal("approve", third)
    project.json("answer", third, "2")
    out, err = job.communicate(timeout=30)

    told = [request.results[0].text for request in model.requests[1:]]
    assert told[:2] == ["Created a.", "Changed a."] and "Leave b alone" in told[2] and told[3].endswith("spaces")
    assert f"agentd approve {first}" in err and f"agentd answer {third}" in err
    assert "allow Write (rule: Edit(/a))" in project.agentd("log", json.loads(out)["job"]).stdout


def test_check_names_the_decision_and_the_rule_and_runs_nothing(keyless):
    keyless.configure(permissions={"deny": ["Bash(git push *)"], "ask": ["Read(.env)"], "allow": ["Bash(touch *)"]})
    keyless.commit({".agentd/settings.json": json.dumps({"permissions": {"allow": ["Bash(make)"]}})})

    def check(tool, **input):
        value = keyless.json("permissions", "check", tool, json.dumps(input))
        return value["decision"], value["layer"], value["rule"]

    assert check("Bash", command="touch a && git push") == ("deny", "rule", "Bash(git push *)")
    assert check("Bash", command="touch a") == ("allow", "rule", "Bash(touch *)")
    assert check("Read", file_path=".env") == ("ask", "rule", "Read(.env)")
    assert check("Edit", file_path="cart.py") == ("allow", "mode", None)
    assert check("Write", file_path=".git/config") == check("Read", file_path="../x") == ("deny", "protected", None)
    assert check("ReportVerdict") == ("allow", "read-only", None)
    assert not (keyless.path / "a").exists()
    shown = keyless.agentd("permissions", "check", "Bash", '{"command": "make"}').stdout
    assert shown.startswith("ask (rule)\n") and "agentd trust" in shown
    assert "no tool named Bsh (Bash?)" in keyless.agentd("permissions", "check", "Bsh", "{}").stdout

    for bad in ("{", "[]", "{}", '{"command": 7}', "[" * 5000):
        done = keyless.agentd("permissions", "check", "Bash", bad)
        assert done.returncode == 2 and "For example" in done.stderr
    for odd in ('{"command": "make \\ud800\\u001b"}', '{"command": "make", "timeout": NaN}', '{"command": ""}'):
        done = keyless.agentd("permissions", "check", "Bash", odd)
        assert done.returncode in (0, 2) and "\x1b" not in done.stdout, done.stderr

    keyless.configure(permissions={"defaultMode": "dontAsk"}, sandbox={"enabled": False})
    assert check("Bash", command="ls") == check("AskUserQuestion") == ("deny", "mode", "dontAsk")


def diagnoses(project, check):
    return [diagnosis for diagnosis in serve(project, "doctor").value if diagnosis["check"] == check]


@needs_sandbox
def test_doctor_runs_the_checks_in_the_sandbox_and_names_what_they_lack(keyless):
    data = Path(keyless.env["HOME"], "rates.csv")
    data.touch()
    keyless.configure(checks=["touch litter", f"cat {data}", "no-such-linter", "false"])

    passing, hidden, missing, failing = diagnoses(keyless, "checks")

    assert passing["status"] == "ok" and not (keyless.path / "litter").exists()
    assert hidden["status"] == "fail" and str(data) in hidden["fix"] and "sandbox.read" in hidden["fix"]
    assert missing["status"] == "fail" and "command not found" in missing["detail"]
    assert failing["status"] == "warn"
    keyless.configure(checks=[f"cat {data}"], sandbox={"read": [str(data)]})
    assert [diagnosis["status"] for diagnosis in diagnoses(keyless, "checks")] == ["ok"]


def test_doctor_says_that_the_sandbox_is_off_and_runs_no_untrusted_check(keyless, tmp_path):
    keyless.configure(sandbox={"enabled": False})
    keyless.commit({".agentd/settings.json": json.dumps({"checks": [f"touch {tmp_path}/ran"]})})

    found = {diagnosis["check"]: diagnosis for diagnosis in serve(keyless, "doctor").value}

    assert found["sandbox"]["status"] == "warn" and "sandbox.enabled" in found["sandbox"]["fix"]
    assert "checks" in found["trust"]["detail"] and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("file", [".claude/settings.json", ".claude/settings.local.json"])
def test_doctor_reports_the_names_in_a_claude_file_that_agentd_does_not_have(keyless, file):
    settings = {"statusLine": {}, "permissions": {"deny": ["WebFetch"]}, "hooks": {"Notification": []}}
    keyless.commit({file: json.dumps(settings)})

    warnings = " ".join(
        diagnosis["detail"] for diagnosis in diagnoses(keyless, "settings") if diagnosis["status"] == "warn"
    )

    assert all(name in warnings for name in (file, "statusLine", "WebFetch", "Notification"))


def test_check_knows_the_tools_that_need_no_rule_and_the_agent_types_that_are_denied(project):
    project.configure(permissions={"deny": ["Agent(plan, general-purpose)"]})

    def decision(tool, **input):
        return serve(project, "permission", tool=tool, input=input).value["decision"]

    assert {decision(tool) for tool in ("Merge", "Skill", "Remember", "ToolSearch", "TaskList")} == {"allow"}
    assert (decision("Agent", subagent_type="explore"), decision("Agent")) == ("allow", "deny")
    assert decision("ReadMcpResource") == decision("mcp__shop__echo") == "ask"


@needs_sandbox
def test_doctor_advises_worktreeinclude_for_a_check_that_imports_an_ignored_module(keyless):
    keyless.commit({".gitignore": "_version.py\n", "app.py": "import _version\n"})
    keyless.write({"_version.py": ""})
    keyless.configure(checks=["python3 -S app.py"])

    [failing] = diagnoses(keyless, "checks")

    assert "ModuleNotFoundError" in failing["detail"]
    assert ".worktreeinclude" in failing["fix"] and "network" not in failing["fix"]
