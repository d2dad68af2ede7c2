"""Has jitlap's builder unpack a stored bundle, where it would import PyTorch or onnx to make one."""

import os
import sys

# The stored tensors are too small for BLAS's threads, which would only spin.
if any(word.startswith("jitlap.") for word in sys.orig_argv):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
if any(word.startswith("jitlap.bundle.") for word in sys.orig_argv):
    import stored_bundles

    stored_bundles.stand_in()
