"""Models from transformers and timm: two pretrained from the hub, and tiny ones from a folder."""

import in_process
import numpy as np
import pytest


@pytest.fixture(scope="module")
def saved(regular):
    regular.python(
        """
from transformers import BertConfig, BertModel, GPT2Config, GPT2LMHeadModel, ViTConfig, ViTForImageClassification
size = dict(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
BertModel(BertConfig(vocab_size=100, max_position_embeddings=32, **size)).save_pretrained("tiny-bert")
ViTForImageClassification(ViTConfig(image_size=32, **size)).save_pretrained("tiny-vit")
GPT2LMHeadModel(GPT2Config(vocab_size=100, n_embd=32, n_layer=1, n_head=2)).save_pretrained("tiny-gpt")
"""
    )
    return regular


def test_pretrained_resnet50_is_right_on_onnx_runtime(user):
    result = user.run("-w", "resnet50", "-b", "onnxruntime").ok()
    assert result["case"] == "resnet50[batch=1] onnxruntime cpu fp32"
    assert result["settings"]["param.model"] == "microsoft/resnet-50"
    assert result["notes"] == []
    assert np.load(user.bundle(result) / "reference" / "0-0.npy").shape == (1, 1000)


def test_bert_takes_its_model_batch_and_length_from_params(saved):
    params = ("--set", "param.model=tiny-bert", "--set", "param.batch=2", "--set", "param.seq=8,64")
    done = saved.run("-w", "bert", *params)
    result = done.ok("seq=8")
    assert result["case"] == "bert[batch=2,model=tiny-bert,seq=8] eager cpu fp32"
    assert [output["name"] for output in result["accuracy"]["outputs"]] == ["last_hidden_state", "pooler_output"]
    assert np.load(saved.bundle(result) / "reference" / "0-0.npy").shape == (2, 8, 32)
    assert done.ok("seq=64")["notes"] == ["the model has 32 positions, which are repeated to fill 64"]
    assert np.load(saved.bundle(done.ok("seq=64")) / "reference" / "0-0.npy").shape == (2, 64, 32)
    assert "at most 32 tokens" in saved.run("-w", "hf:tiny-bert", "--set", "param.seq=64").result()["reason"]


def test_hf_makes_inputs_for_text_and_image_models(saved):
    done = saved.run("-w", "hf:tiny-gpt,hf:tiny-vit")
    shapes = [np.load(saved.bundle(done.ok(name)) / "reference" / "0-0.npy").shape for name in ("gpt", "vit")]
    assert shapes == [(1, 128, 100), (1, 2)]


def tiny(name):
    import transformers

    text = {"vocab_size": 100, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "decoder_start_token_id": 1}
    layers = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    pair = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1}
    pair |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    settings = {
        "WhisperForConditionalGeneration": {**text, **pair, "max_source_positions": 10, "max_target_positions": 12},
        "Wav2Vec2ForCTC": {**layers, "conv_dim": [8] * 7},
        "RobertaForMaskedLM": {**layers, "vocab_size": 100, "max_position_embeddings": 22},
        "BartForSequenceClassification": {**text, **pair},
        "CLIPModel": {"text_config": text | layers, "vision_config": {**layers, "image_size": 32}},
        "T5ForConditionalGeneration": {**text, "d_model": 16, "d_ff": 16, "num_layers": 1},
    }[name]
    return (kind := getattr(transformers, name))(kind.config_class(**settings))


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("WhisperForConditionalGeneration", {"input_features": (2, 80, 20), "decoder_input_ids": (2, 12)}),
        ("Wav2Vec2ForCTC", {"input_values": (2, 80_000)}),
        ("RobertaForMaskedLM", {"input_ids": (2, 20)}),
        ("BartForSequenceClassification", {"input_ids": (2, 128), "decoder_input_ids": (2, 128)}),
        ("CLIPModel", {"input_ids": (2, 77), "pixel_values": (2, 3, 32, 32)}),
    ],
)
def test_hf_makes_inputs_from_the_config(tmp_path, name, shapes):
    tiny(name).save_pretrained(tmp_path / "model")
    built = in_process.bundle(tmp_path, f"hf:{tmp_path / 'model'}", batch=2)
    (stage,) = built.stages
    assert {key: built.input(stage, stage.inputs.index(key)).shape for key in shapes} == shapes
    assert (built.reference.precision, built.reference.unchecked, built.warnings) == ("fp64", None, [])


def test_the_two_stages_of_t5_give_the_logits_of_the_whole_model(tmp_path):
    import torch

    (model := tiny("T5ForConditionalGeneration").eval()).save_pretrained(tmp_path / "model")
    built = in_process.bundle(tmp_path, "t5", model=str(tmp_path / "model"), seq=8)
    given = {key: built.input(stage, index) for stage in built.stages for index, key in enumerate(stage.inputs)}
    logits = model(**{key: torch.tensor(given[key]) for key in ("input_ids", "decoder_input_ids")}).logits
    assert built.reference.calls == ["encoder", "decoder"]
    np.testing.assert_allclose(in_process.reference(built, "logits"), logits.detach(), atol=1e-4)


def test_timm_gives_a_pretrained_model_or_the_nearest_name(user):
    done = user.run("-w", "timm:resnet18.a1_in1k,timm:resnet18.a1_in1", "--set", "param.resolution=64")
    result, unknown = done.results
    assert (result["status"], result["notes"]) == ("ok", []), result["reason"]
    assert np.load(user.bundle(result) / "inputs" / "main-0.npy").shape == (1, 3, 64, 64)
    assert "Did you mean 'resnet18.a1_in1k'?" in unknown["reason"]


def test_a_program_saved_from_a_transformers_model_loads(saved):
    saved.python(
        "import torch, transformers; model = transformers.AutoModel.from_pretrained('tiny-bert', use_cache=False);"
        "torch.export.save(torch.export.export(model, (torch.ones(1, 8, dtype=int),)), 'bert.pt2')"
    )
    assert len(saved.run("-w", "bert.pt2").ok()["accuracy"]["outputs"]) == 2


def test_a_model_that_is_nowhere_says_what_to_check(user):
    result = user.run("-w", "hf:no-such/model", env={"HF_HUB_OFFLINE": "1"}).result()
    assert result["status"] == "failed"
    assert "Check the name and the network" in result["reason"]
