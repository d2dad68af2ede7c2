# What tinygrad's CI measures. In a clone of tinygrad:
#   jitlap ab THIS_FILE --size full --base git=master        is it slower?
#   jitlap replay THIS_FILE --size full --base git=master    process replay
sizes: [quick, full]
defaults:
  backend: tinygrad
  device: {quick: cpu, full: cuda}  # or: --set device=rocm, --set device=metal
  timeout: {quick: 15m, full: 2h}

x-text: &text
  workload: [llama, gpt2]
  param: {size: {quick: tiny}, tokens: {quick: 3, full: 10}}
x-cifar: &cifar
  workload: cifar
  param: {steps: 10, batch: {quick: 8, full: 512}, width: {quick: 4, full: 64}}
x-cores: &cores  # the quick size has tinygrad emulate them
  precision: fp16
  opt.DEV: {quick: ["PYTHON::sm_80", "PYTHON::gfx1100", "PYTHON::METAL"]}
  expect_kernel: WMMA

matrix:
  - {workload: "tinygrad_models.py:transformer", param: {width: {quick: 64, full: 768}, seq: {quick: 16, full: 128}}}
  - {workload: sd, precision: {full: fp16}, param: {size: {quick: tiny}, steps: {quick: 2, full: 6}}}

  - {<<: *text, opt.JIT: [0, 1]}
  - {<<: *text, precision: fp16}
  - {<<: *text, precision: fp16, opt.BEAM: {quick: 1, full: 2}}
  - {<<: *text, shard: 4}

  # All three compile the same ONNX export. Your own .onnx files go in the same list.
  - {workload: {quick: encoder, full: [resnet50, bert, vit]}, backend: [onnxruntime, openvino, tinygrad], device: cpu}
  - {workload: ops, backend: [eager, tinygrad], param.side: {quick: 256, full: 4096}}

  - {<<: *cores, workload: gemm, param: {m: &side {quick: 16, full: 4096}, n: *side, k: *side}}
  - {<<: *cores, workload: gemm_sweep, opt.TC_OPT: 2, param: {m: {quick: 15..17}, n: {quick: 17}, k: {quick: 31}}}

  - {workload: mnist, param.target: 94}  # with the full set: --set param.data=FOLDER --set param.target=97.3
  - {workload: {quick: encoder, full: [resnet50, bert]}, mode: train, param.batch: {full: 32}}  # MLPerf's two models
  - {<<: *cifar, precision: [fp32, fp16]}
  - {<<: *cifar, opt.WINO: 1}  # in fp16, Winograd loses more digits than the check allows
