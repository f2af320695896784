"""The real CLI against a real llama-server, whose model is too small to call a tool. Run scripts/test-local-model."""

import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.project import BUGGY_CART, eventually

pytestmark = [pytest.mark.local_model, pytest.mark.timeout(900)]

FOLDER = Path(__file__).parents[2] / ".tools/local-model"
MODEL = "smollm2.gguf"
WINDOW = 4096
QUESTION = "What is the capital of France?"
# Digits take a token each, so this is far over the window and looks as if it were not.
DENSE = "".join(str(number) for number in range(1000, 2100))
# Left alone, the model goes on until the window is full. This makes a full stop or a line break end its turn.
BRIEF = ("--temp", "0", "--override-kv", "tokenizer.ggml.eot_token_id=int:30,tokenizer.ggml.eom_token_id=int:198")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    log = tmp_path_factory.mktemp("llama") / "server.log"
    command = [FOLDER / "llama/bin/llama-server", "--model", FOLDER / MODEL, "--jinja", "--offline", *BRIEF]
    command += ["--host", "127.0.0.1", "--port", "0", "--ctx-size", str(WINDOW), "--parallel", "1"]
    command += ["--threads", "1", "--flash-attn", "on"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env={"MKL_NUM_THREADS": "1"}) as server,
    ):

        def listening():
            assert server.poll() is None, log.read_text()
            return re.search(r"listening on (http://\S+)", log.read_text())

        try:
            url = eventually(listening, 120)[1]
            yield SimpleNamespace(url=url, key="unused", overflows=lambda: log.read_text().count("exceeds the"))
        finally:
            server.kill()


def test_run_streams_an_answer_and_counts_its_tokens(project):
    done = project.agentd("run", QUESTION, "--format", "stream-json")

    *events, last = (json.loads(line)["event"] for line in done.stdout.splitlines())
    result = last["value"]
    assert (done.returncode, result["status"]) == (0, "complete") and "Paris" in result["result"]
    assert [event["text"] for event in events if event["type"] == "text"] == [result["result"]]
    usage = result["usage"]
    assert 100 < usage["input_tokens"] + usage["cache_read_tokens"] < WINDOW and usage["output_tokens"] > 0
    assert list(project.json("cost")["models"]) == [MODEL]
    assert f"{MODEL} has no known price" in done.stdout


@pytest.mark.parametrize("depth", ["quick", "standard", "deep"])
def test_a_useless_answer_is_incomplete(project, depth):
    project.commit({"cart.py": BUGGY_CART})

    review = project.json("review", "--depth", depth, exit_code=3)

    assert review["status"] == "incomplete" and re.search("in prose|empty reply", review["reason"])
    assert [file["read"] for file in review["coverage"]] == ["none"]
    assert review["usage"]["requests"] >= 2 and review["usage"]["cache_read_tokens"] > 0
    assert "trying again" not in project.agentd("log", project.json("jobs")[0]["id"]).stdout


def test_a_push_is_told_that_the_review_is_incomplete_and_can_be_stopped_for_it(project):
    review = {"background": False, "waitSeconds": 600}
    project.configure(review=review | {"onIncomplete": "block"})
    project.agentd("init")
    project.commit({"cart.py": BUGGY_CART})

    stopped = project.push()
    project.configure(review=review)
    warned = project.push()

    assert (stopped.returncode, warned.returncode) == (1, 0)
    for push in (stopped, warned):
        assert "not reviewed: the model" in push.stderr and "no findings" not in push.stderr


def test_the_window_is_known_without_a_setting(project, model):
    before = model.overflows()

    done = project.agentd("run", QUESTION * 1000)

    assert done.returncode == 3 and "the window is 4,096" in " ".join((done.stdout + done.stderr).split())
    assert model.overflows() == before


@pytest.mark.parametrize("settings", [{}, {"contextWindow": "200k"}])
def test_an_overflow_names_the_real_window(project, model, settings):
    project.configure(**settings)
    before = model.overflows()

    done = project.agentd("run", DENSE)

    assert done.returncode == 3 and "4,096" in done.stdout + done.stderr
    assert model.overflows() > before


def test_a_review_that_overflows_is_sent_again_in_smaller_parts(project, model):
    project.configure(contextWindow="200k")
    project.commit({"rates.py": "".join(f"RATE_{number} = {number**5}\n" for number in range(100, 240))})
    before = model.overflows()

    review = project.json("review", "--depth", "quick", "--max-cost", "0.001", exit_code=3)

    assert model.overflows() > before
    assert review["status"] == "incomplete" and review["usage"]["requests"] > 0


def test_doctor_names_the_model_behind_the_alias(project):
    said = [diagnosis["detail"] for diagnosis in project.json("doctor") if diagnosis["check"] == "model"]
    assert said[0].startswith(f"{MODEL} answers") and "no known price" in said[1]
