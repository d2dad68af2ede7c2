"""The record of a run stands in `jitlap.record`, since importers and the history make and read it too."""

from jitlap.record.run import Run

RECORD = Run
