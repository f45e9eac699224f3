import csv
import html
import io
import re

import pytest

from dashboard.views.runs import history
from dashboard.views.runs.spreadsheet import MOST_AT_ONCE
from tests.dashboard.callers import signed_in, user_in
from tests.support.reported_runs import days_ago, report, report_run
from truant.catalog.models import Override
from truant.runs.models import Attempt
from truant.runs.totals import counting

PERIOD = "since=2027-02-01&until=2027-03-01"


@pytest.fixture
def viewer(db):
    return signed_in(user_in("viewer"))


def table(answer):
    assert answer["Content-Disposition"].startswith("attachment")
    text = b"".join(answer.streaming_content).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def listed(answer):
    return [run.run_id for run in answer.context["runs"]]


def page_of(run_id):
    return f"/runs/{Attempt.objects.filter(run_id=run_id).first().pk}/"


def test_the_page_and_its_export_share_their_filters(viewer):
    report_run("a", days_ago(3), component="api")
    report_run("b", days_ago(2), "failed", task="mail", environment="staging")
    report_run("c", days_ago(1), service="crm", scheduled=False)
    for query, expected in {
        "": "cba",
        "service=crm": "c",
        "environment=staging": "b",
        "task=export": "ca",
        "component=api": "a",
        "kind=ad_hoc": "c",
        "kind=scheduled": "ba",
        "outcome=failed": "b",
        "since=2027-02-27&until=2027-02-27": "b",
        "task=nothing": "",
    }.items():
        assert listed(viewer.get(f"/runs/?{query}")) == list(expected), query
        exported = table(viewer.get(f"/runs/export.csv?{query}"))
        assert [row["run_id"] for row in exported] == list(expected), query


def test_days_are_the_viewers(viewer):
    report_run("noon in London", days_ago(0))
    viewer.cookies["zone"] = "Pacific/Auckland"
    assert listed(viewer.get("/runs/?since=2027-03-02")) == ["noon in London"]


def test_paging_repeats_no_run_while_new_ones_arrive(viewer, monkeypatch):
    monkeypatch.setattr(history, "PAGE_SIZE", 2)
    for number in range(5):
        report_run(str(number), days_ago(2))
    seen, link = [], [None, "?task=export"]
    while link:
        answer = viewer.get(f"/runs/{html.unescape(link[1])}")
        seen += listed(answer)
        report_run(f"new {len(seen)}", days_ago(1))
        link = re.search(r'rel="next" href="(.*?)"', answer.text)
    assert seen == list("43210")


@pytest.mark.parametrize(
    ("path", "query", "cause"),
    [
        ("runs", "since=yesterday", "Write a date like"),
        ("runs", "until=9999-12-31", "1970 to 2199"),
        ("runs", "since=2027-03-02&until=2027-03-01", "before the first day"),
        ("runs", "outcome=fine", "There is no outcome"),
        ("runs", "service=%00", "There is no service"),
        ("runs", "task=a%00", "Null characters"),
        ("costs", "until=0001-01-01", "1970 to 2199"),
        ("costs", "since=03/04/2027", "Write a date like"),
        ("costs", "by=colour", "There is no grouping"),
    ],
)
def test_a_nonsense_filter_gets_a_message_and_no_export(viewer, path, query, cause):
    for address, status in [(f"/{path}/", 200), (f"/{path}/export.csv", 400)]:
        answer = viewer.get(f"{address}?{query}")
        assert (answer.status_code, cause in answer.text) == (status, True)


@pytest.mark.parametrize("after", ["x", "nan_1", "1_" + "9" * 30, "%00"])
def test_a_nonsense_place_gets_a_message_and_the_newest_runs(viewer, after):
    report_run("a", days_ago(1))
    answer = viewer.get(f"/runs/?after={after}")
    assert (listed(answer), "not a place" in answer.text) == (["a"], True)


def test_the_export_has_the_figures_and_keeps_text_from_being_a_formula(viewer):
    at = days_ago(1)
    report_run("=1+1", at, "failed", task="@cmd", scheduled_for=at + 2)
    fields = {"error": " -2+3", "message": 'Zoë said "no",\r\ntwice', "host": "\uff1dA1"}
    counts = {"db_queries": 7, "items_processed": 9, "exit_code": -9}
    report_run("=1+1", at + 60, "failed", took=2.5, task="@cmd", attempt=2, **fields, **counts)
    [row] = table(viewer.get("/runs/export.csv"))
    assert (
        row.items()
        >= {
            "run_id": "'=1+1",
            "task": "'@cmd",
            "error": "' -2+3",
            "host": "'\uff1dA1",
            "message": fields["message"],
            "started_at": "2027-02-28T12:00:00Z",
            "finished_at": "2027-02-28T12:01:02Z",
            "delay_seconds": "-2",
            "duration_seconds": "12.5",
            "attempts": "2",
            **{name: str(count) for name, count in counts.items()},
        }.items()
    )


def test_exports_cannot_take_all_of_the_servers_threads(viewer):
    downloads = [viewer.get("/runs/export.csv").streaming_content for _ in range(MOST_AT_ONCE)]
    for download in downloads:
        next(download)
    refused = viewer.get("/runs/export.csv")
    for download in downloads:
        list(download)
    assert (refused.status_code, table(viewer.get("/runs/export.csv"))) == (429, [])


def test_a_runs_page_shows_each_attempt_with_its_text_as_text(viewer):
    report_run("a", days_ago(1), "failed", error="<b>boom</b>", output="<script>out</script>")
    fields = {
        "items_total": 10,
        "items_processed": 4,
        "usage": {"items": 1234},
        "metrics": {"items": 5678},
        "meta": {"k": "<i>"},
    }
    report_run("a", days_ago(1) + 60, attempt=2, **fields)
    text = viewer.get(page_of("a")).text
    assert text.index("Attempt 2") < text.index("Attempt 1")
    for shown in ["&lt;b&gt;boom", "&lt;script&gt;out", "&lt;i&gt;", "4 of 10 items", "1,234"]:
        assert shown in text
    assert "<dt>items</dt><dd>5,678</dd>" in text
    assert viewer.get(f"/runs/{'9' * 30}/").status_code == 404


@pytest.mark.parametrize(
    ("states", "label"),
    [
        (["succeeded", "committed"], "Complete."),
        (["committed"], "Output complete, notification missing."),
        ([], "Output unknown."),
        (["succeeded"], "Reported, not confirmed."),
    ],
)
def test_a_runs_page_says_how_it_reconciles(viewer, states, label):
    Override.objects.create(task="export", thresholds={"require_completion": True})
    for state in ["started", *states]:
        report("a", state, days_ago(1))
    assert f"<strong>{label}</strong>" in viewer.get(page_of("a")).text


def test_a_plain_success_is_not_called_unconfirmed(viewer):
    report_run("a", days_ago(1))
    assert "not confirmed" not in viewer.get(page_of("a")).text


def test_output_is_clean_and_says_where_it_was_cut(viewer):
    error, output = "\x1b[31mboom\x1b[0m", "x" * 20_000 + "\n10%\r100%"
    report_run("a", days_ago(1), "failed", error=error, message=error, output=output)
    listing, page = viewer.get("/runs/").text, viewer.get(page_of("a")).text
    assert ">boom<" in listing and "\x1b" not in listing + page
    assert page.count("start is cut off") == 1
    assert page.index("start is cut off") < page.index("xxx\n100%</pre>")


def test_costs_do_not_wait_for_the_first_count_of_a_long_history(viewer, monkeypatch):
    monkeypatch.setattr(counting, "_MOST_ATTEMPTS_FOR_A_PAGE", 1)
    for run_id in "ab":
        report_run(run_id, days_ago(1))
    text = viewer.get(f"/costs/?{PERIOD}").text
    assert "incomplete" in text and "No run began" not in text
    refused = viewer.get(f"/costs/export.csv?{PERIOD}")
    assert (refused.status_code, "not finished" in refused.text) == (503, True)
    counting.bring_up_to_date(days_ago(0))
    assert "incomplete" not in viewer.get(f"/costs/?{PERIOD}").text
    assert table(viewer.get(f"/costs/export.csv?{PERIOD}"))[0]["total"] == "2"


def test_costs_are_shown_and_exported_with_unlabelled_cost_apart(viewer):
    report_run("a", days_ago(1), "failed", took=60, cost_center="=ops", usage={"rows": 5})
    report_run("a", days_ago(1), took=30, attempt=2, usage={"rows": 2})
    report_run("b", days_ago(1), took=1, partition="eu")
    text = viewer.get(f"/costs/?{PERIOD}").text
    assert all(shown in text for shown in ["=ops", "+ 30s in retries", "= 1m 30s", "Unlabelled"])
    assert [list(row.values()) for row in table(viewer.get(f"/costs/export.csv?{PERIOD}"))] == [
        ["'=ops", "attempts", "1", "1", "2"],
        ["'=ops", "duration_seconds", "60", "30", "90"],
        ["'=ops", "usage.rows", "5", "2", "7"],
        ["(unlabelled)", "attempts", "1", "0", "1"],
        ["(unlabelled)", "duration_seconds", "1", "0", "1"],
    ]
    last = table(viewer.get(f"/costs/export.csv?{PERIOD}&by=all"))[-1]
    assert (last["task"], last["partition"]) == ("export", "eu")
    assert 'title="eu"' in viewer.get(f"/costs/?{PERIOD}&by=partition").text


@pytest.mark.parametrize(
    ("amounts", "total"),
    [
        ([0.1, 0.2], "0.3"),
        ([4e-7] * 3, "0.0000012"),
        ([0.1 + 0.2], "0.3"),
        ([1e15] * 10 + [1], f"1{1:016}"),
    ],
)
def test_costs_are_current_and_exported_with_their_decimals(viewer, amounts, total):
    for count, amount in enumerate(amounts, 1):
        report_run(str(count), days_ago(1), usage={"usd": amount})
        assert viewer.get(f"/costs/?{PERIOD}").context["sum"].attempts.total == count
    assert table(viewer.get(f"/costs/export.csv?{PERIOD}"))[-1]["total"] == total
