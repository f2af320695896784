from pathlib import Path

from tests.support.chain import bash, play
from tests.support.model import text


def test_the_scripts_of_personal_and_ignored_skills_run(project, model):
    project.commit({".gitignore": ".claude/\n"})
    project.configure(permissions={"allow": ["Bash"]})
    personal, ignored = Path(project.env["HOME"], ".config/agentd/skills/mine"), project.path / ".claude/skills/ours"
    for folder in (personal, ignored):
        (folder / "scripts").mkdir(parents=True)
        (folder / "SKILL.md").write_text("It says !`sh ${CLAUDE_SKILL_DIR}/scripts/c.sh`.")
        (folder / "scripts/c.sh").write_text(f"echo {folder.name}")

    played = play(project, model, bash(f"sh {ignored}/scripts/c.sh"), instruction="/mine")

    assert "It says mine." in model.requests[0].prompt
    assert (played.told, played.files) == (["ours\n"], [])


def test_a_typed_command_with_context_fork_runs_its_sub_agent(project, model):
    fields = "context: fork\nagent: explore\nmodel: haiku\narguments:\n  - name: place\n    required: true"
    project.commit({".claude/commands/audit.md": f"---\n{fields}\n---\nAudit $place."})

    play(project, model, text("Nothing is wrong."), instruction="/audit src")

    subagent, main = model.requests
    assert "haiku" in subagent.body["model"] and "Audit src." in subagent.prompt and "Edit" not in subagent.tools
    assert "Nothing is wrong." in main.last_text and "Audit src." not in main.prompt
