# What IREE's comparative benchmarks measure: three models over batch sizes, on the compilers that IREE is held against.
sizes: [quick, full]
defaults:
  backend: [inductor, jax, tensorflow, xla]  # to add IREE itself: --set backend=iree
  device: {quick: cpu, full: [cpu, cuda]}
  timeout: {quick: 15m, full: 4h}

matrix:
  - workload: resnet50
    param.batch: {quick: [1, 2], full: [1, 8, 64, 128, 256]}

  - workload: bert
    param.model: {full: google-bert/bert-large-uncased}
    param.seq: {quick: 32, full: 384}
    param.batch: {quick: 2, full: [1, 16, 24, 32, 48, 64]}

  - workload: t5
    param.model: {full: google-t5/t5-large}
    param.seq: {quick: 32, full: 512}
    param.batch: {quick: 2, full: [1, 16, 24, 32, 48, 64]}
