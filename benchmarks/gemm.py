"""`gemm` through jitlap over each compiler's bare call, measured as in latency.py. The target is 0.98 to 1.02."""

import latency
from side_by_side import EVERY_BACKEND, arguments, by_hand

if __name__ == "__main__":
    options = arguments(__doc__, repeats=10, backends=EVERY_BACKEND)
    latency.compare("gemm", lambda backend, _: by_hand(backend, "1024,1024,1024", script="gemm_by_hand.py"), options)
