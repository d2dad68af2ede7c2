# What SHARK-Turbine's CI measures, through IREE. SD 3 is gated, so the full size needs HF_TOKEN.
sizes: [quick, full]
defaults:
  backend: iree
  precision: fp16
  timeout: {quick: 15m, full: 4h}

x-nightly: &nightly
  pip: {full: "--pre -f https://iree.dev/pip-release-links.html iree-base-compiler iree-base-runtime"}
x-gfx90a: &gfx90a  # the quick size only compiles for it
  <<: *nightly
  target: gfx90a
  device: {full: rocm}
  opt.iree-codegen-tuning-spec-path: attention_spec.mlir
x-llama: &llama
  workload: llama
  param: {size: {quick: tiny}, tokens: {quick: 3, full: 32}}
x-images: &images
  workload: [sd, sdxl, sd3]
  param: {size: {quick: tiny}, steps: 5, batch: {quick: 2, full: [1, 2]}}
  include:
    - {workload: sdxl, param.vae: {full: madebyollin/sdxl-vae-fp16-fix}}  # SDXL's own overflows in fp16
x-zoo: &zoo
  workload:
    quick: ["timm:resnet18.a1_in1k", "hf:sentence-transformers/all-MiniLM-L6-v2"]
    full: [resnet50, bert, vit, t5, "timm:mobilenetv3_large_100.ra_in1k", "timm:vgg16.tv_in1k", "hf:openai/whisper-tiny"]
  device: {quick: cpu, full: rocm}
  precision: {quick: fp32, full: fp16}

matrix:
  - {<<: [*llama, *nightly], device: [cpu, vulkan]}
  - {<<: [*llama, *gfx90a]}
  - {<<: [*images, *nightly], device: {quick: cpu, full: [cpu, vulkan]}}  # Vulkan in software is too slow for these
  - <<: [*images, *gfx90a]
    opt.iree-codegen-llvmgpu-use-tile-and-fuse-matmul: false  # or IREE 3.14 picks an instruction that gfx90a lacks

  # The table gives each model's speed-up over eager.
  - {<<: *zoo, backend: eager}
  - {<<: [*zoo, *nightly]}
