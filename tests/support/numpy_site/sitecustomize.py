"""Has jitlap's builder unpack a stored bundle, where it would import PyTorch or onnx to make one."""

import sys

if any(word.startswith("jitlap.bundle.") for word in sys.orig_argv):
    import stored_bundles

    stored_bundles.stand_in()
