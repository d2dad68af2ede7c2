# See its cases with `jitlap list FILE`, and run them with `jitlap run FILE`.

# Settings for every case that does not give its own.
defaults:
  precision: fp32
  timeout: 10m

# Each combination is a case. Your own model is FILE.py:FUNCTION, hf:ORG/NAME, or a .onnx or .pt2 file.
matrix:
  workload: [resnet50, bert]
  backend: [eager, onnxruntime, openvino]
  param.batch: [1, 4]
  exclude:
    - {workload: bert, param.batch: 4}
  include:
    - {workload: bert, param.seq: 64}

# Single cases, or more matrices.
cases:
  - workload: resnet50
    backend: openvino
    threads: 1
    opt.ENABLE_CPU_PINNING: true

# A known failure is no finding, and jitlap tells you when it starts to pass.
# known_failures:
#   - match: {workload: bert, backend: openvino}
#     status: wrong
#     reason: the attention fusion drops the mask
