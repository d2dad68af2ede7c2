"""Records whose samples stay packed."""

import records
from hypothesis import given
from hypothesis import strategies as st

from jitlap.record.job import record_of
from jitlap.record.streamed import StreamedRecord

SAMPLES = st.lists(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=4), max_size=3)


@given(SAMPLES, SAMPLES)
def test_a_parsed_record_keeps_every_sample_whatever_its_texts_hold(first, second):
    metrics = {name: {"value": 1, "unit": "s", "samples": own} for name, own in (("samples", first), ("b", second))}
    record = record_of("", records.run(records.result('"samples":[[7]]'), records.result("net", metrics=metrics)))
    streamed = StreamedRecord.parse("", record.model_dump_json().encode())
    assert streamed.whole() == record
    assert streamed.samples(1, "b").tolist() == ([value for part in second for value in part] or [1])
