"""`agentd mcp`, through the SDK's own client."""

import asyncio

import mcp
import pytest

from tests.support.project import BUG, BUGGY_CART, reviewer_that_knows


@pytest.mark.long
def test_an_agent_reviews_its_work_and_reads_the_finding_but_decides_nothing(project, model):
    model.respond(reviewer_that_knows(BUG))
    project.write({"cart.py": BUGGY_CART})
    server = mcp.StdioServerParameters(command="agentd", args=["-C", str(project.path), "mcp"], env=project.env)

    async def story():
        async with mcp.Client(server) as client:

            async def use(tool, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == fails, result
                return result.content[0].text

            assert [tool.name for tool in (await client.list_tools()).tools] == ["status", "findings", "review"]
            assert "1 finding, 1 blocking" in await use("review")
            [finding] = project.json("findings")
            assert finding["id"] in await use("findings", path=str(project.path / "cart.py"))
            assert "No open findings match" in await use("findings", severity="critical")
            assert BUG["explanation"] in await use("findings", id=finding["id"])

            project.kill_daemon()
            project.commit()
            assert "stop" in await use("status")
            assert "no finding has the id" in await use("findings", fails=True, id="zz")
            assert "no commit is named" in await use("review", fails=True, revision="--output=x")
            await use("dismiss", fails=True, id=finding["id"])

    asyncio.run(story())
    assert project.json("findings")[0]["state"] == "open"
