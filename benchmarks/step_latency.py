"""The latency of mode=train over that of a hand-written step, measured as in latency.py. The target is 0.98 to 1.02."""

from latency import compare
from side_by_side import arguments, by_hand

options = arguments(__doc__, repeats=10, backends=["eager", "inductor"])
compare("encoder", lambda backend, _: by_hand(backend, script="step_by_hand.py"), options, mode="train")
