import asyncio

import pytest

from agentd.agent.tool import ToolError
from agentd.definitions.skills import read_skills
from agentd.errors import UsageError
from agentd.tools.skill import Skill, SkillInput, command
from tests.support.repo import Repo

TOKEN = "ghp_" + "x7Kq2mVb9RtL4nZc8WsD1fGh5JpY3aEu6oNi"
FILES = {
    "user/skills/pdf/SKILL.md": "---\ndescription: Fills forms.\nargument-hint: <file>\npaths: '*.pdf'\n---\nFill $0.",
    "user/skills/pdf/docs/forms.md": f"Use {TOKEN}",
    "user/skills/pdf/.env": "PRIVATE",
    "user/settings.json": "PRIVATE",
    "root/.claude/skills/deploy/SKILL.md": "---\ndisable-model-invocation: true\n---\nDeploy !`git describe`.",
    "root/.claude/skills/deploy/steps.md": "Steps.",
    "root/.claude/skills/deploy/vault.txt": "PRIVATE",
    "root/.claude/commands/lore.md": "---\nuser-invocable: false\n---\nLore.",
    "root/.claude/commands/audit.md": "---\ncontext: fork\nagent: explore\nmodel: opus\n---\nAudit $ARGUMENTS.",
    "root/.claude/commands/wipe.md": "---\nallowed-tools: Bash(rm *)\n---\n!`rm x`",
    "root/.claude/commands/bad.md": "---\nuser-invocable: maybe\n---\nBad.",
}


async def shell(inline):
    if inline.startswith("rm"):
        raise ToolError("Denied by a rule.")
    return f"<{inline}>\n"


async def delegate(skill, prompt):
    return f"{skill.agent} on {skill.model} did: {prompt}"


@pytest.fixture
def skills(tmp_path):
    Repo(tmp_path, {}).write(FILES)
    (tmp_path / "user/skills/pdf/link.md").symlink_to("../../settings.json")
    return read_skills(tmp_path / "root", tmp_path / "user")


@pytest.fixture
def tool(skills):
    return Skill(skills, shell, delegate, lambda path: path == ".claude/skills/deploy/vault.txt")


def call(tool, skill, **more):
    return asyncio.run(tool.run(SkillInput(skill=skill, **more)))


def test_the_model_sees_only_a_line_for_each_skill_that_it_may_use(tool):
    listing = tool.describe()

    assert "\n- pdf <file> (for *.pdf): Fills forms.\n" in listing and "\n- lore: Lore." in listing
    assert "Fill $0" not in listing and "deploy" not in listing


def test_the_listing_of_many_skills_is_bounded_and_names_them_all(tmp_path):
    Repo(tmp_path, {}).write({f"commands/c{n}.md": "Word. " * 300 for n in range(100)})

    listing = Skill(read_skills(None, tmp_path), shell, delegate).describe()

    assert len(listing) < 18_000 and listing.count("\n- c") == 100


def test_a_skill_is_loaded_with_its_arguments(tool):
    assert call(tool, "pdf", args="a.pdf").startswith("Fill a.pdf.\n")


def test_a_forking_skill_gives_only_its_agents_result(tool):
    assert call(tool, "audit", args="src") == "explore on opus did: Audit src."


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("deploy", "Only the user can start deploy"),
        ("nothing", "The skills are: pdf, audit, lore, wipe."),
        ("wipe", "wipe.md needs the output of `rm x`: Denied by a rule."),
        ("bad", 'bad.md: "user-invocable" should be'),
    ],
)
def test_the_model_is_told_why_a_skill_was_not_loaded(tool, name, message):
    with pytest.raises(ToolError, match=message):
        call(tool, name)


def test_supporting_files_can_be_listed_and_read_masked(tool):
    assert call(tool, "pdf", file=".") == "SKILL.md\ndocs\nlink.md"
    assert call(tool, "pdf", file="docs/forms.md").startswith("Use [masked:")
    assert call(tool, "deploy", file="steps.md") == "Steps."


@pytest.mark.parametrize(
    ("skill", "file"),
    [
        *(("pdf", file) for file in ("../../settings.json", "link.md", ".env", "none.md", "a\0b")),
        ("deploy", "vault.txt"),
        ("deploy", "SKILL.md"),
        ("lore", "wipe.md"),
    ],
)
def test_no_other_file_can_be_read(tool, skill, file):
    with pytest.raises(ToolError):
        call(tool, skill, file=file)


def test_the_user_starts_a_skill_by_its_name(skills):
    assert asyncio.run(command("/deploy", skills, shell))[1].startswith("Deploy <git describe>.")
    assert asyncio.run(command("/pdf\na.pdf", skills, shell))[1].startswith("Fill a.pdf.")


@pytest.mark.parametrize("text", ["pdf", "/nothing", "/pdf/a.pdf is broken", "/lore", "/", "see /pdf"])
def test_other_text_is_no_command(skills, text):
    assert asyncio.run(command(text, skills, shell)) is None


def test_a_command_that_fails_says_why(skills):
    with pytest.raises(UsageError, match="user-invocable"):
        asyncio.run(command("/bad", skills, shell))
    with pytest.raises(UsageError, match="Denied by a rule"):
        asyncio.run(command("/wipe", skills, shell))
