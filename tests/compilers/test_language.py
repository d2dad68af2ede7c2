"""Language models: tiny ones in a folder, which transformers' own generation must agree with."""

import json
import re
import shutil
import string

import in_process
import numpy as np
import pytest
import sabotage
from backends import ALL, TINYGRAD

from jitlap.drivers.generate.tokens import judge_choice
from jitlap.worker.errors import Failed, Unsupported

PROMPT, TOKENS = "a b, c d e", 6
ASKED = ("--set", f"param.prompt={PROMPT}", "--set", f"param.tokens={TOKENS}")
LLAMA, DEEP = (
    ("-w", "llama", "--set", f"param.model={name}", "--set", "param.batch=2", *ASKED) for name in ("llama", "deep")
)


@pytest.fixture(scope="module")
def texts(regular):
    """Saves the models, and gives the text that transformers generates with each."""
    import torch
    import transformers

    words = {word: index for index, word in enumerate(["<|endoftext|>", "Ġ", ",", *string.ascii_lowercase])}
    tokenizer = transformers.GPT2Tokenizer(words, [])
    sizes = {"vocab_size": len(words), "hidden_size": 32, "num_attention_heads": 4}
    sizes |= {"max_position_embeddings": 24, "initializer_range": 0.2, "bos_token_id": 0, "eos_token_id": 0}
    llama = sizes | {"intermediate_size": 48, "num_key_value_heads": 2}
    configs = {
        "gpt2": transformers.GPT2Config(**sizes, num_hidden_layers=2),
        "llama": transformers.LlamaConfig(**llama, num_hidden_layers=1),  # a second would double each compile
        "deep": transformers.LlamaConfig(**llama, num_hidden_layers=2),
    }
    generated = {}
    for name, config in configs.items():
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        for part in (model, tokenizer):
            part.save_pretrained(regular.folder / name)
        made = model.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=TOKENS, do_sample=False)
        generated[name] = tokenizer.decode(made[0, len(PROMPT) :])
        assert len(generated[name]) == TOKENS
    return generated


@pytest.mark.parametrize("backend", ALL)
def test_the_text_is_that_of_transformers_and_the_latency_is_a_tokens(regular, texts, backend):
    done = regular.run(*LLAMA, "-b", backend)
    result = done.ok()
    assert result["output"] == texts["llama"]
    assert json.dumps(texts["llama"]) in done.out
    assert result["processes"][0]["recompiles"] == 0
    checked = {(output["stage"], output["name"]) for output in result["accuracy"]["outputs"]}
    assert checked >= {("prefill", "logits"), ("decode", "logits"), ("decode", "token"), ("decode", "cache.1")}
    figures = {name: metric["value"] for name, metric in result["metrics"].items()}
    weights = sum(np.load(path).nbytes for path in (regular.bundle(result) / "weights").iterdir())
    samples = {name: np.array(metric["samples"][0]) for name, metric in result["metrics"].items()}
    np.testing.assert_allclose(samples["tokens_per_second"] * samples["latency"], 2, rtol=1e-5)
    np.testing.assert_allclose(samples["weight_bandwidth"] * samples["latency"], weights, rtol=1e-5)
    assert figures["time_to_first_token"] > figures["prefill.latency"]
    assert figures["latency"] > figures["decode.latency"]


@pytest.mark.parametrize("backend", ["jax", TINYGRAD])
def test_with_its_weights_split_over_four_devices_the_text_is_the_same(regular, texts, backend):
    # A device's share of an MLP's weights, 48 by 32, has 384 elements.
    share = {"jax": r"f32\[12.32\]", "tinygrad": r"data\d+_384\b"}[backend]
    result = regular.run(*LLAMA, "-b", backend, "--set", "shard=4", "--set", f"expect_kernel={share}").ok()
    assert result["output"] == texts["llama"]
    assert result["processes"][0]["recompiles"] == 0
    assert re.search(r"[89]\d% of the weights' bytes are split over 4 devices", " ".join(result["notes"]))


def test_a_program_that_has_baked_in_the_prompt_is_wrong(regular, texts):
    result = regular.run(*LLAMA, "-b", "sabotage", "--set", "opt.bakes=prompt", env=sabotage.install(regular)).result()
    assert (result["status"], result["blame"]) == ("wrong", "compiler")
    assert "but on others output logits" in result["reason"]


@pytest.mark.parametrize("backend", ["onnxruntime", "jax"])
def test_each_layer_keeps_a_cache_of_its_own_through_both_exporters(regular, texts, backend):
    result = regular.run(*DEEP, "-b", backend).ok()
    assert result["output"] == texts["deep"]
    assert {f"cache.{index}" for index in range(4)} <= {output["name"] for output in result["accuracy"]["outputs"]}


def test_the_stages_graphs_share_one_file_of_weights(regular, texts):
    folder = regular.bundle(regular.run(*DEEP, "-b", "onnxruntime").ok())
    weights = sum(path.stat().st_size for path in (folder / "weights").iterdir())
    assert 0.8 * weights < (folder / "onnx" / "weights.data").stat().st_size < 1.2 * weights


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_gpt2_is_checked_along_the_tokens_of_transformers(regular, texts, precision):
    params = {"model": str(regular.folder / "gpt2"), "prompt": PROMPT, "tokens": TOKENS}
    built = in_process.bundle(regular.folder, "gpt2", precision, **params)
    assert (built.text, built.reference.unchecked, built.warnings) == (texts["gpt2"], None, [])
    assert built.reference.calls == ["prefill", *["decode"] * (TOKENS - 1)]


def test_a_cache_that_is_never_written_is_wrong(regular, texts):
    done = regular.run(*LLAMA, "-b", "sabotage", "--set", "opt.fault=forgets", env=sabotage.install(regular))
    result = done.result()
    assert (result["status"], result["output"], result["metrics"]) == ("wrong", None, {})
    assert re.search(r"output logits of stage decode in call \d has a relative error", result["reason"])


def test_one_step_with_logits_off_by_a_fifth_of_a_percent_is_wrong(regular, texts):
    done = regular.run(*LLAMA, "-b", "sabotage", "--set", "opt.fault=fourth", env=sabotage.install(regular))
    assert re.search(r"output logits of stage decode in call 4 .* at \[3, ", done.result()["reason"])


@pytest.mark.parametrize(("chosen", "is_right"), [(1, True), (0, True), (2, False), (3, False)])
def test_only_a_near_tie_excuses_another_token(chosen, is_right):
    reference, logits = np.array([[4.99, 5.0, 4.9]]), np.array([[5.0, 4.99, 4.9]], np.float32)
    assert (judge_choice(np.array([[chosen]]), logits, reference).problem is None) == is_right


def test_ab_and_replay_take_a_language_model(regular, texts):
    case = (*LLAMA, "-b", "onnxruntime")
    change = ("--head", "opt.graph_optimization_level=ORT_DISABLE_ALL")
    done = regular.jitlap("ab", *case, *change, "--budget", "100ms")
    assert {"latency", "time_to_first_token"} <= {row["metric"] for row in done.json["comparisons"]}
    assert done.sides["head"]["output"] == texts["llama"]
    assert regular.jitlap("replay", *case, *change).case["verdict"] == "changed"


@pytest.mark.parametrize("backend", ["onnxruntime", "xla", "iree"])
def test_a_profile_has_both_stages(regular, texts, backend):
    done = regular.jitlap("profile", *LLAMA, "-b", backend)
    assert {op["stage"] for op in done.case["ops"]} == {"prefill", "decode"}, done.out


def test_a_prompt_of_one_token_and_dynamic_rope_are_exported(regular, texts):
    shutil.copytree(regular.folder / "llama", regular.folder / "dynamic")
    config = json.loads((regular.folder / "llama" / "config.json").read_text())
    config["rope_parameters"] |= {"rope_type": "dynamic", "factor": 2.0}
    regular.write("dynamic/config.json", json.dumps(config))
    params = [word for param in ("model=dynamic", "prompt=a", "tokens=3") for word in ("--set", f"param.{param}")]
    assert "the prompt takes 1 of" in regular.run("-w", "llama", "-b", "onnxruntime", *params).ok()["notes"][0]


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"cache": 12}, "needs a cache of 15, but the cache holds 12. Raise param.cache"),
        ({"prompt": "a" * 20}, "the prompt has 20 tokens.* holds at most 24"),
        ({"cache": 25}, "only 24 positions"),
        ({"prompt": ""}, "has no token"),
    ],
)
def test_a_text_that_does_not_fit_is_refused_before_the_weights_are_read(regular, texts, tmp_path, params, said):
    for path in (regular.folder / "llama").glob("*.json"):
        (tmp_path / path.name).symlink_to(path)
    with pytest.raises(Failed, match=said):
        in_process.bundle(tmp_path, "llama", **{"model": str(tmp_path), "prompt": PROMPT, "tokens": TOKENS} | params)


def test_a_model_that_cannot_generate_says_why(regular, texts, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    with pytest.raises(Unsupported, match="not a decoder with a KV cache"):
        in_process.bundle(tmp_path, "llama", model=str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(Failed, match="no tokenizer"):
        in_process.bundle(tmp_path, "gpt2", model=str(tmp_path))


def test_a_model_too_large_for_the_machine_is_out_of_memory_before_it_is_loaded(regular, texts):
    config = json.loads((regular.folder / "llama" / "config.json").read_text())
    regular.write(
        "huge/config.json",
        json.dumps(config | {"num_hidden_layers": 2, "hidden_size": 2**20, "intermediate_size": 2**22}),
    )
    for path in (regular.folder / "llama").glob("tokenizer*"):
        (regular.folder / "huge" / path.name).symlink_to(path)
    result = regular.run("-w", "llama", "--set", "param.model=huge", *ASKED).result()
    assert result["status"] == "out_of_memory"
    assert "huge in fp32 takes 105,554.2 GB" in result["reason"]


def test_tiny_models_need_no_download_and_say_what_they_are(regular):
    flags = ("--set", "param.size=tiny", "--set", "param.tokens=3", "--set", "param.prompt=é!")
    done = regular.run("-w", "gpt2,llama", *flags, env={"HF_HUB_OFFLINE": "1"})
    for name in ("gpt2", "llama"):
        prompt, seeded = done.ok(name)["notes"]
        assert "takes 3 of" in prompt and "seeded weights" in seeded
