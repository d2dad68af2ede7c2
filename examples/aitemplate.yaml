# What AITemplate's CI measures, beside the same sweep on other compilers. For those, the op profile and the graph dump:
#   jitlap profile THIS_FILE -b inductor,onnxruntime
# AITemplate needs a GPU, so only the full size has it. That takes a clone of it in ./AITemplate, and its image `ait`.
sizes: [quick, full]
defaults:
  device: {quick: cpu, full: cuda}
  precision: {quick: fp32, full: fp16}
  timeout: {quick: 15m, full: 4h}

x-others: &others {backend: {quick: [eager, onnxruntime], full: [eager, inductor, onnxruntime, iree]}}
x-batch: &batch {quick: [1, 2], full: [1, 2, 4, 8, 16, 32, 64, 128, 256]}
x-seq: &seq {quick: [64, 1024], full: [64, 128, 384, 512, 1024]}
x-ait: &ait
  size: full
  backend: aitemplate
  launcher: docker run --rm --gpus all -v .:/host -v ./../../../ait_profile.py:/ait_profile.py -w /host ait
  env.LOGLEVEL: DEBUG  # which dumps the graph after each pass
  artifacts: "tmp/**/*_graph.txt"
x-model: &model
  <<: *ait
  command: python3 /ait_profile.py benchmark_ait.py --batch-size {batch}
  param.batch: *batch
  metric.latency: "latency: {}"
  unit.latency: ms
  artifacts: ["tmp/**/*_graph.txt", op_profile.json]

matrix:
  - {<<: *others, workload: [resnet50, vit], param.batch: *batch}
  - {<<: *others, workload: bert, param.seq: *seq, param.batch: {full: [1, 2, 4, 8, 16, 32, 64, 128, 256]}}
  - {<<: *others, workload: {quick: encoder, full: bert}, vary.seq: 64+128+384+512}  # one program for all lengths
  - {<<: *others, workload: sd, param: {size: {quick: tiny}, steps: {quick: 2, full: 50}}}

  - <<: *model
    name: resnet50
    cwd: AITemplate/examples/01_resnet-50
    setup: python3 -c "import benchmark_ait as b; b.compile_module('resnet50', {batch}, use_fp16_acc=True)"
  - <<: *model
    name: vit
    cwd: AITemplate/examples/04_vit
    setup: python3 -c "import benchmark_ait as b; b.compile_vit('vit_base_patch16_224', {batch})"
  - <<: *model
    name: bert
    cwd: AITemplate/examples/03_bert
    param.seq: *seq
    command: python3 /ait_profile.py benchmark_ait.py --batch-size {batch} --seq-length {seq}
  - <<: *ait
    name: sd
    cwd: AITemplate/examples/05_stable_diffusion
    setup: python3 scripts/download_pipeline.py && python3 scripts/compile.py && rm -f sd_ait_benchmark.txt
    command: python3 src/benchmark.py && cat sd_ait_benchmark.txt
    metric:
      text_encoder.latency: "clip {*} latency: {} ms"
      denoiser.latency: "unet {*} latency: {} ms"
      vae.latency: "vae {*} latency: {} ms"
