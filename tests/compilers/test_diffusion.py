"""Diffusion pipelines: tiny ones as they are built in, and as diffusers saves them."""

import http.server
import threading

import in_process
import ldm
import numpy as np
import pytest
from PIL import Image

from jitlap.worker.errors import Failed

ASKED = {"prompt": "a red fox", "steps": 3, "batch": 2, "seed": 5}

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:diffusers")


def saved(family, folder, **scheduler):
    """Returns the pipeline, and the images that diffusers itself makes with it."""
    import torch

    from jitlap.workloads import pipelines

    torch.manual_seed(1)
    pipeline = pipelines.load(family, "tiny", None, None, None).pipeline
    pipeline.scheduler = type(pipeline.scheduler).from_config(pipeline.scheduler.config, **scheduler)
    for part in pipeline.components.values():
        if isinstance(part, torch.nn.Module):
            part.eval()
    pipeline.save_pretrained(folder)
    how = {"num_inference_steps": ASKED["steps"], "num_images_per_prompt": ASKED["batch"], "output_type": "pt"}
    images = pipeline(ASKED["prompt"], generator=torch.Generator().manual_seed(ASKED["seed"]), **how).images
    return pipeline, 2 * images.numpy() - 1


def assert_makes(images, folder, family, **params):
    built = in_process.bundle(folder, family, **ASKED, **params)
    assert (built.notes, built.warnings, built.reference.precision) == ([], [], "fp64")
    np.testing.assert_allclose(in_process.reference(built, "image").clip(-1, 1), images, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "scheduler"), [("sd", {"prediction_type": "v_prediction"}), ("sdxl", {}), ("sd3", {})]
)
def test_a_saved_pipeline_gives_the_images_of_diffusers(tmp_path, family, scheduler):
    _, images = saved(family, tmp_path / "saved", **scheduler)
    assert_makes(images, tmp_path, family, model=str(tmp_path / "saved"))
    with pytest.raises(Failed, match=f"Run it as the workload {family}$"):
        in_process.bundle(tmp_path, "sd3" if family == "sd" else "sd", model=str(tmp_path / "saved"))


def test_a_single_checkpoint_file_gives_them_too_unless_it_lacks_a_weight(tmp_path):
    from safetensors.torch import save_file

    pipeline, images = saved("sd", tmp_path / "config")
    for path in (tmp_path / "config").rglob("*.safetensors"):
        path.unlink()
    weights, file = ldm.weights(pipeline), tmp_path / "all.safetensors"
    params = {"model": str(file), "config": str(tmp_path / "config")}
    save_file(weights, file)
    assert_makes(images, tmp_path, "sd", **params)

    del weights["cond_stage_model.transformer.text_model.final_layer_norm.bias"]
    save_file(weights, file := tmp_path / "most.safetensors")
    with pytest.raises(Failed, match=r"most\.safetensors lacks the weight .*final_layer_norm\.bias"):
        in_process.bundle(tmp_path, "sd", **params | {"model": str(file)})
    file.write_bytes(b"cut")
    with pytest.raises(Failed, match="Check that it is whole"):
        in_process.bundle(tmp_path, "sd", **params | {"model": str(file)})


def test_a_folder_that_lacks_a_weight_or_a_vocabulary_is_refused(tmp_path):
    from safetensors.torch import load_file, save_file

    saved("sd", folder := tmp_path / "saved")
    (folder / "tokenizer" / "tokenizer.json").unlink()
    with pytest.raises(Failed, match="has no vocabulary"):
        in_process.bundle(tmp_path, "sd", model=str(folder))
    (name, _), *others = load_file(file := folder / "text_encoder" / "model.safetensors").items()
    save_file({key: weight.clone() for key, weight in others}, file)
    with pytest.raises(Failed, match=f"lacks the weight .*{name.split('.', 1)[1]} of its text_encoder"):
        in_process.bundle(tmp_path, "sd", model=str(folder))


def test_each_stage_and_the_loop_are_checked_and_timed_and_the_image_is_kept(user):
    params = [word for param in ("size=tiny", "steps=3", "batch=2") for word in ("--set", f"param.{param}")]
    done = user.run("-w", "sd3", "-b", "onnxruntime", *params, env={"HF_HUB_OFFLINE": "1"})
    result = done.ok()
    calls = dict.fromkeys(["text_encoder", "text_encoder_2", "text_encoder_3", "vae"], 1) | {"denoiser": 3}
    passes = len(result["metrics"]["latency"]["samples"][0])
    for stage, count in calls.items():
        assert len(result["metrics"][f"{stage}.latency"]["samples"][0]) == count * passes
    assert {output["stage"] for output in result["accuracy"]["outputs"]} == {*calls, "scheduler"}
    assert "tiny pipeline with seeded weights" in result["notes"][0]
    (path,) = result["artifacts"]
    assert path in done.out
    last = max((user.bundle(result) / "reference").iterdir(), key=lambda file: int(file.stem.split("-")[0]))
    expected = np.hstack(list(np.load(last).clip(-1, 1).transpose(0, 2, 3, 1))) * 127.5 + 127.5
    np.testing.assert_allclose(np.asarray(Image.open(user.folder / path)), expected, atol=0.51)


class GatedHub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD


def test_gated_weights_without_a_token_say_what_to_do(user):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), GatedHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(user.folder / "hf"), "HF_TOKEN": ""}
        result = user.run("-w", "sd3", env=env).result()
        hub.shutdown()
    assert result["status"] == "failed"
    assert "stable-diffusion-3-medium-diffusers is gated. Accept its licence" in result["reason"]
    assert "set HF_TOKEN" in result["reason"]
