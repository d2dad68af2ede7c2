"""Which way a metric is better."""

from jitlap.record.metrics import Better, better

__all__ = ["Better", "better"]
