# The cases of support.md. make_support.py turns the record of their run into that page.
defaults: {threads: 1, timeout: 20m}
x-backends: &all [eager, inductor, onnxruntime, openvino, jax, tensorflow, xla, iree, tinygrad, aotinductor, executorch, tvm]

matrix:
  - {backend: *all, workload: [probe, encoder, resnet50, bert, vit, t5, "hf:distilbert/distilgpt2", "timm:resnet18.a1_in1k"]}
  - {backend: *all, workload: [gpt2, llama], param.tokens: 4}
  - {backend: *all, workload: [sd, sdxl, sd3], param.size: tiny, param.steps: 2}
  - {backend: *all, workload: [gemm, ops, mnist, cifar]}
  - {backend: *all, workload: gemm_sweep, param: {m: 12..13, n: 14..15, k: 30..31}}
  - {backend: *all, workload: [encoder, resnet50, bert], precision: int8}
  - {backend: *all, workload: encoder, precision: [w8, w4]}
  - {backend: *all, workload: llama, param.tokens: 4, precision: [w8, w4]}
  - {backend: *all, workload: ["timm:resnet18.a1_in1k", resnet50, bert, gpt2], mode: train}
  - {backend: *all, workload: bert, vary.seq: 1+7+64+127+384}
