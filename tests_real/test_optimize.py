"""A real model proposes prompts for itself. Whether it finds a gain is printed, not required."""

ROUNDS = 4
PARAMS = (
    'params={"max_tokens": 400, "temperature": 0.8, "generation_config": "{\\"do_sample\\": true}"}'
)


def test_the_model_proposer(llm, example, capsys):
    example.commit()
    result = example.json(
        *("optimize", "capitals", "--edit", "prompts/capital.j2", "--metric", "pass_rate"),
        *("--model", llm.model, "--model-option", PARAMS, "--rounds", ROUNDS, "--live"),
    ).expect(0)
    with capsys.disabled():
        print("\n" + example.cli("report").out)
        print(*(candidate["diff"] for candidate in result.json["search"]["candidates"]))

    search = result.json["search"]
    assert 0 < search["start"] < 1
    assert any(candidate["diff"] for candidate in search["candidates"])
    assert 0 < search["spend"]["calls"] <= 400 and search["spend"]["tokens"] > 0
    assert not example.git("status", "--porcelain")
    if result.json["improved"]:
        assert search["final"]["low"] > 0
        example.git("apply", "--check", ".floorline/optimize/capitals/best.patch")
    else:
        assert result.json["summary"].startswith("No reliable improvement")
        assert search["patch"] is None
