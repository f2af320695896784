"""Have the small model judge whether findings are about a known bug, for `agentd eval`."""

from __future__ import annotations

from agentd.agent.prompting import quoted
from agentd.errors import AgentdError
from agentd.jobs.session import ClientSession
from agentd.protocol import Answer, Outcome
from agentd.protocol.findings import CompareRequest, Comparison
from agentd.runner.job_agents import JobAgents
from agentd.runner.judges import Judges
from agentd.runner.start import job_result, start_job, wait_for_job


async def compare(client: ClientSession, request: CompareRequest) -> Answer[Comparison]:
    verdicts: list[bool] = []

    async def work(job_agents: JobAgents) -> Outcome | None:
        context = job_agents.context
        rows = ["The known bug:", *quoted(request.bug)]
        for finding in request.findings:
            rows += ["", "A finding:", *quoted(finding)]
        if judged := await Judges(context, context.job, "eval").judge("comparison", "\n".join(rows)):
            verdicts.append(judged[0])
        return None

    started = start_job(client, request, work, kind="eval", title="compare findings", with_servers=False)
    await wait_for_job(client, request, started.job)
    if not verdicts:
        raise AgentdError("the small model gave no judgement of the findings", "Check the setting `smallModel`.")
    return Answer(value=Comparison(**dict(job_result(started.job)), same=verdicts[0]))
