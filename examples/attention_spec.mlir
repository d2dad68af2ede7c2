// An IREE tuning spec for fp16 attention on gfx90a (MI200). Pass it as opt.iree-codegen-tuning-spec-path.
//
// jitlap's ONNX export spells attention as two batched products around a softmax. This spec gives both the 32x32x8
// matrix instruction and a 64x64 tile for each workgroup. It has been compiled but never timed: it is a starting point
// for `jitlap ab`. A product whose sizes do not divide into these tiles keeps IREE's own choice.

module @attention_on_gfx90a attributes {
  transform.with_named_sequence, iree_codegen.tuning_spec_with_default_entrypoint
} {
  // The scores, Q times K transposed, and then their weighted sum of V: [heads, rows, columns], summed over depth.
  transform.named_sequence @product_per_head(%op: !transform.any_op {transform.readonly}) -> !transform.any_op {
    transform.iree.match.has_no_lowering_config %op : !transform.any_op
    %heads, %rows, %columns, %depth = transform.iree.match.contraction %op,
      lhs_type = f16, rhs_type = f16, output_type = f32 : !transform.any_op -> !transform.param<i64>
    // -1 is any size, so these ask for one axis of each kind.
    transform.iree.match.dims_equal %heads, [-1] : !transform.param<i64>
    transform.iree.match.dims_equal %rows, [-1] : !transform.param<i64>
    transform.iree.match.dims_equal %columns, [-1] : !transform.param<i64>
    transform.iree.match.dims_equal %depth, [-1] : !transform.param<i64>

    %left = transform.get_operand %op[0] : (!transform.any_op) -> !transform.any_value
    %result = transform.get_operand %op[2] : (!transform.any_op) -> !transform.any_value
    transform.iree.match.dim_is_multiple_of %left[1], 32 : !transform.any_value
    transform.iree.match.dim_is_multiple_of %left[2], 32 : !transform.any_value
    transform.iree.match.dim_is_multiple_of %result[1], 64 : !transform.any_value
    transform.iree.match.dim_is_multiple_of %result[2], 64 : !transform.any_value
    transform.yield %op : !transform.any_op
  }

  // Four wavefronts of 64 lanes take one 32x32 block each, and four instructions cover 32 of the depth.
  transform.named_sequence @use_wide_tiles(%op: !transform.any_op {transform.readonly}) {
    %tiles = transform.param.constant #iree_codegen.compilation_info<
      lowering_config = #iree_gpu.lowering_config<{
        mma_kind = #iree_gpu.mma_layout<MFMA_F32_32x32x8_F16>,
        workgroup = [1, 64, 64, 0], subgroup = [0, 1, 1, 0], reduction = [0, 0, 0, 4], promote_operands = [0, 1]
      }>,
      translation_info = #iree_codegen.translation_info<
        pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [256, 1, 1] subgroup_size = 64,
        {gpu_pipeline_options = #iree_gpu.pipeline_options<prefetch_num_stages = 2>}
      >
    > -> !transform.any_param
    transform.annotate %op "compilation_info" = %tiles : !transform.any_op, !transform.any_param
    transform.yield
  }

  transform.named_sequence @__kernel_config(%dispatch: !transform.any_op {transform.consumed}) -> !transform.any_op
      attributes {iree_codegen.tuning_spec_entrypoint} {
    %tuned = transform.foreach_match in %dispatch @product_per_head -> @use_wide_tiles
      : (!transform.any_op) -> !transform.any_op
    transform.yield %tuned : !transform.any_op
  }
}
