import json
import shutil

import pytest

pytestmark = pytest.mark.timeout(3600)


def test_calibrate_gate_offline_go_stale_and_go_red(example, llm):
    shutil.rmtree(example / "evals/baselines")
    (example / "evals/floors.toml").unlink()
    example.json("calibrate", "--live").expect(0)
    recorded = map(json.loads, example.read("evals/baselines/capitals.jsonl").splitlines())
    assert any(len({run["output"] for run in case["runs"]}) > 1 for case in recorded), "no sampling"
    example.commit()
    llm.stop()

    offline = example.json("gate").expect(0)
    measured = offline.metric("capitals", "pass_rate")
    assert offline.json["suites"]["capitals"]["source"] == "baseline"
    assert measured["basis"] == "noise" and 0.3 < measured["floor"] < measured["value"]

    example.write("prompts/capital.j2", example.read("prompts/terse.j2"))
    stale = example.json("gate").expect(3).finding("stale-baseline")
    assert "prompts/capital.j2" in str(stale)

    llm.start()
    example.json("record", "--live").expect(0)
    red = example.json("gate").expect(1)
    assert "below-floor" in red.codes
    print(f"calibrated: {measured}\nworse prompt: {red.metric('capitals', 'pass_rate')}")


def test_a_reply_that_runs_out_of_tokens_is_errored(example, llm):
    example.edit("floorline.toml", "max_tokens = 200", "max_tokens = 1")
    example.edit("floorline.toml", "temperature = 0.5", "temperature = 0")
    suite = example.json("run", "--live", "--case", "peru").expect(3).json["suites"]["capitals"]
    assert "cut off" in suite["cases"][0]["reason"]
    assert suite["spend"]["calls"] == 1 and suite["spend"]["tokens"] > 10


def test_a_model_too_small_to_judge_gives_no_score(box, llm):
    box.write("c.jsonl", [{"input": "Capital of Peru?", "expected": "Lima", "output": "Cusco"}])
    box.write(
        "floorline.toml",
        f"""
        [suites.s]
        cases = "c.jsonl"
        [suites.s.grader]
        name = "judge"
        model = "{llm.model}"
        criteria = ["It names the same city as the reference.", "It is one sentence."]
        base_url = "{llm.url}"
        api_key_env = false
        params = {{ temperature = 0, max_tokens = 80 }}
        """,
    )
    suite = box.json("run", "--live").expect(3).json["suites"]["s"]
    assert (suite["health"]["unscorable"], suite["spend"]["calls"]) == (1, 1)
    assert "SmolLM2" in suite["cases"][0]["extra"]["judge"]["model"]
