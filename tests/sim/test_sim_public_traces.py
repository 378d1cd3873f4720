"""The published figures of real logs."""

import pytest

from shunter import simulate


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        (
            "KTH-SP2.swf.gz",
            {"strategy": "strict-fifo"},
            {"jobs": 28_481, "meanBoundedSlowdown": 6814.9733101762, "meanResponse": 362_636.335241},
        ),
        (
            "KTH-SP2.swf.gz",
            {"strategy": "backfill", "estimates": "exact"},
            {"meanBoundedSlowdown": 71.7223851124, "meanResponse": 15_187.607703},
        ),
        ("KTH-SP2.swf.gz", {"strategy": "backfill", "estimates": "user"}, {"meanBoundedSlowdown": 92.687654}),
        (
            "NASA-iPSC-1993-3.1-cln.swf.gz",
            {"strategy": "strict-fifo"},
            {"jobs": 18_066, "resourceSeconds": 474_238_015, "meanWait": 8.081313},
        ),
        ("philly.csv.gz", {"capacity": 640}, {"jobs": 82_247, "resourceSeconds": 3_521_082_502}),
        ("phillips.sacct.log.gz", {}, {"jobs": 4024, "resourceSeconds": 42_364_758}),
    ],
)
def test_figures(shared, name, options, expected):
    summary = simulate(shared / "traces" / name, **options).summary()
    assert {key: summary[key] for key in expected} == pytest.approx(expected, abs=1e-6, rel=0)


def test_alibaba(shared):
    traces = shared / "traces"
    result = simulate(traces / "openb_pod_list_default.csv.gz", nodes=traces / "openb_node_list_all_node.csv.gz")
    assert (result.capacity, len(result), result.summary()["skipped"]) == (6212, 7255, {"never started": 897})
