"""Models in transformers' format: one pretrained from the hub, and tiny ones from a folder."""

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
    assert "at most 32 tokens" in done.result("seq=64")["reason"]


def test_hf_makes_inputs_for_text_and_image_models(saved):
    done = saved.run("-w", "hf:tiny-gpt,hf:tiny-vit")
    shapes = [np.load(saved.bundle(done.ok(name)) / "reference" / "0-0.npy").shape for name in ("gpt", "vit")]
    assert shapes == [(1, 128, 100), (1, 2)]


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
