"""The rows of a history, as a data frame."""

import pandas
from results_files import FILES

import jitlap


def test_rows_are_ready_for_pandas(user, history):
    jitlap.import_files([user.write(name, FILES[name][0]) for name in ("data.js", "dynamo.csv")], db=history.url)
    frame = pandas.DataFrame(jitlap.rows(db=history.url, metrics="latency"))
    assert frame[frame.workload == "vgg"].set_index("param.batch").value.to_dict() == {64: 0.011, 8: 0.0025}
    assert frame[frame.workload == "fib"].time.dt.day.tolist() == [1, 2]
    assert frame[frame.status == "failed"].value.isna().tolist() == [True]
