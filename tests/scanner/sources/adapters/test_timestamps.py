from io import StringIO

import pytest
import time_machine
from django.core.management import CommandError, call_command

from issues.models import HistoryEntry
from scanner.check import check_connection
from scanner.models import Connection, Timestamp
from tests.scanner.sources.gauges.stories import ORIGIN, Library, moment
from tests.support.admin import errors_of, submit
from tests.support.processes import free_port
from tests.support.scheduler import DAY, HOUR, MINUTE
from truant.catalog.models import Override, Task

library = Library()
M = MINUTE
NAME = "backup_last_success_seconds"


def publish(s, start, end, *successes, name=NAME, scale=1, **labels):
    def latest(at):
        return max(((ORIGIN + done) * scale for done in successes if done <= at), default=0)

    samples = [(ORIGIN + at, latest(at)) for at in range(start + 10, end, M)]
    s.history.add(name, {"story": s.name, "job": "db"} | labels, samples)


def declare(w, name="report", metric=f'{NAME}{{job="db"}}', **fields):
    fields = fields or {"schedule": "0 2 * * *"}
    return Timestamp.objects.create(
        service="shop", name=name, connection=w.connection, metric=metric, declared=ORIGIN, **fields
    )


@library.story
def skips_a_night(s):
    publish(s, 0, 2 * DAY + 4 * HOUR, 2 * HOUR + 20 * M, 2 * DAY + 2 * HOUR + 20 * M)
    publish(s, 0, 2 * DAY + 4 * HOUR, DAY + 2 * HOUR + M, job="another")


def test_it_has_an_hour_to_finish_and_is_then_missed_until_it_succeeds(watch):
    declare(w := watch(skips_a_night))
    assert (w.scan(HOUR, 2 * HOUR + 15 * M), w.health()) == (set(), "waiting")
    assert (w.scan(3 * HOUR + 5 * M, DAY + 3 * HOUR), w.health()) == (set(), "ok")
    assert w.scan(DAY + 3 * HOUR + M) == {"missed report"}
    assert w.issue("missed").since == moment(DAY + 2 * HOUR)
    assert w.scan(2 * DAY + 2 * HOUR + 21 * M) == set()


def test_once_unretired_it_is_judged_from_its_next_due_time(watch):
    declare(w := watch(skips_a_night), every=10 * HOUR)
    assert w.scan(14 * HOUR) == {"missed report"}
    w.retire_and_unretire(15 * HOUR, 16 * HOUR)
    assert (w.scan(26 * HOUR), w.scan(28 * HOUR)) == (set(), {"missed report"})


def test_a_missed_after_of_its_own_is_used_as_it_is(watch):
    Override.objects.create(task="report", thresholds={"missed_after": 10 * M})
    declare(w := watch(skips_a_night))
    assert w.scan(2 * HOUR + 11 * M) == {"missed report"}


def test_a_period_counts_from_the_last_success(watch):
    declare(w := watch(skips_a_night), every=10 * HOUR)
    assert w.scan(13 * HOUR + 19 * M) == set()
    assert w.scan(13 * HOUR + 21 * M) == {"missed report"}


@pytest.mark.parametrize(
    ("matchers", "missed"),
    [
        ("", False),
        ('{job=~"d.|ano.*"}', False),
        ("{ job != 'another' , absent=``, }", True),
        ('{job!~"a\\\\w+"}', True),
        ('{job=~"a"}', True),
    ],
)
def test_the_latest_of_the_series_that_match_counts(watch, matchers, missed):
    declare(w := watch(skips_a_night), metric=NAME + matchers)
    assert bool(w.scan(DAY + 4 * HOUR)) == missed


def test_one_that_never_appears_is_found(watch):
    declare(w := watch(skips_a_night), metric="misspelt")
    assert (w.scan(HOUR, 3 * HOUR), w.health()) == (set(), "waiting")
    assert w.scan(3 * HOUR + M) == {"missed report"}


def test_but_not_by_a_store_that_has_only_just_come_back(watch, store):
    declare(w := watch(skips_a_night, url=f"http://127.0.0.1:{free_port()}"), metric="misspelt")
    w.scan(4 * HOUR)
    Connection.objects.update(url=store.url)
    assert w.scan(4 * HOUR + M) == set()
    assert w.scan(4 * HOUR + 6 * M) == {"missed report"}


@library.story
def vanishes(s):
    publish(s, 0, 2 * HOUR + 58 * M, 5)
    publish(s, 0, 4 * HOUR, 5, job="missed first")
    publish(s, 0, 5 * HOUR, 5, job="milliseconds", scale=1000)


def test_a_series_that_is_gone_or_senseless_is_unknown_and_neither_missed_nor_clear(watch):
    w = watch(vanishes)
    for job in ("db", "missed first", "milliseconds"):
        declare(w, job, f'{NAME}{{job="{job}"}}')
    assert w.scan(HOUR, 3 * HOUR + M, 4 * HOUR + 10 * M, 4 * HOUR + 20 * M) == {
        "missed missed first"
    }
    assert sorted(w.blind()) == [
        "Cannot judge db (shop), missed first (shop): its series is gone.",
        "Cannot judge milliseconds (shop): its gauge is not a time in Unix seconds.",
    ]


@library.story
def many(s):
    for number in range(300):
        publish(s, 3 * HOUR, 3 * HOUR + 5 * M, number * 2 * HOUR % (4 * HOUR), name=f"g{number}")


def test_many_cost_one_query(watch):
    w = watch(many)
    for number in range(300):
        declare(w, str(number), f"g{number}")
    assert w.scan(3 * HOUR + 4 * M) == {f"missed {number}" for number in range(0, 300, 2)}
    assert w.result.queries == 2  # The other looks for schedule gauges.


def test_a_metrics_url_serves_as_well_as_a_store(watch, listen):
    body = f'{NAME}{{job="db"}} {ORIGIN + 2 * HOUR + 9:.10e}\n'.encode()
    url = listen(lambda request: (200, {}, body)).url
    declare(w := watch("direct", kind="scrape", url=url, selector=""))
    declare(w, "absent", "misspelt")
    assert w.scan(4 * HOUR) == {"missed absent"}
    told = check_connection(w.connection)
    assert told == "It answers. Timestamps: 1 of 2 found. Nothing matches misspelt."


def test_a_removed_connection_leaves_its_tasks_visibly_unknown(watch):
    declare(w := watch(skips_a_night))
    w.connection.delete()
    assert w.scan(4 * HOUR, 5 * HOUR) == set()
    assert w.blind() == ["Cannot judge report (shop): its connection was removed."]


ENTRY = """
[[timestamps]]
service = "shop"
name = "report"
connection = "skips_a_night"
metric = 'backup_last_success_seconds{job="db"}'
schedule = "0 2 * * *"
"""


@pytest.fixture
def apply(tmp_path):
    def run(text, *options, at=0):
        (path := tmp_path / "truant.toml").write_text(text)
        with time_machine.travel(moment(at), tick=False):
            call_command("apply", str(path), *options, stdout=(output := StringIO()))
        return output.getvalue()

    return run


def test_a_file_declares_it_once_prunes_it_and_brings_it_back(watch, apply):
    w = watch(skips_a_night)
    assert "report in shop" in apply(ENTRY)
    assert "report" not in apply(ENTRY, at=DAY + 3 * HOUR)
    assert w.scan(DAY + 4 * HOUR) == {"missed report"}
    apply("", "--prune", at=DAY + 5 * HOUR)
    assert (w.scan(DAY + 5 * HOUR, DAY + 6 * HOUR), w.health()) == (set(), "retired")
    assert not HistoryEntry.objects.last().announce
    apply(ENTRY, at=DAY + 7 * HOUR)
    assert (w.scan(DAY + 8 * HOUR), w.health()) == (set(), "waiting")


def test_a_new_schedule_is_judged_from_its_next_due_time(watch, apply):
    w = watch(skips_a_night)
    apply(ENTRY)
    apply(ENTRY.replace("0 2", "0 14"), at=16 * HOUR)
    assert w.scan(17 * HOUR) == set()


def test_a_task_that_is_also_declared_is_not_missed_for_lack_of_reports(watch, apply):
    w = watch(skips_a_night)
    apply(ENTRY + '[[tasks]]\nservice = "shop"\nname = "report"\nschedule = "0 2 * * *"')
    w.scan(HOUR, 4 * HOUR)
    assert (w.history(), w.health()) == ([], "ok")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("skips_a_night", "skips_a_nite", 'connection: .*Did you mean "skips_a_night"'),
        ("0 2 * * *", "61 2 * * *", "schedule: "),
        ('schedule = "0 2 * * *"', "", "schedule: The schedule is empty"),
        ("'backup", "'time() - backup", "metric: Write a metric's name"),
        ('job="db"', "job=db", "metric: Write label matchers"),
        ('job="db"', 'job=~"(db"', "metric: The pattern for job cannot be read"),
    ],
)
def test_a_bad_entry_is_refused_with_its_key(watch, apply, old, new, message):
    watch(skips_a_night)
    with pytest.raises(CommandError, match=message):
        apply(ENTRY.replace(old, new))
    assert not Timestamp.objects.exists()


def test_the_admin_adds_renames_and_deletes_one(watch, admin_client):
    w, url = watch(skips_a_night), "/admin/scanner/timestamp/"
    typed = {"service": "shop", "name": "report", "connection": w.connection.pk, "metric": NAME}
    assert list(errors_of(submit(admin_client, f"{url}add/", **typed))) == ["schedule"]
    submit(admin_client, f"{url}add/", **typed, every="1h")
    row = Timestamp.objects.get()
    assert (row.every, row.declared > ORIGIN) == (HOUR, True)
    assert "Another timestamp of this service has this name." in str(
        errors_of(submit(admin_client, f"{url}add/", **typed, every="2h"))
    )
    submit(admin_client, f"{url}{row.pk}/change/")
    assert Timestamp.objects.get().declared == row.declared
    w.scan(HOUR)
    submit(admin_client, f"{url}{row.pk}/change/", name="renamed")
    w.scan(HOUR)
    assert (w.health(), w.health("renamed")) == ("retired", "waiting")
    admin_client.post(f"{url}{row.pk}/delete/", {"post": "yes"})
    assert not Task.objects.filter(retired_at=None).exists()


@pytest.mark.parametrize(("pattern", "health"), [("report", "unknown"), ("rep*", "ok")])
def test_a_limit_on_its_runs_is_a_blind_spot_if_it_was_set_for_this_task(watch, pattern, health):
    Override.objects.create(task=pattern, thresholds={"overrun_after": 60})
    declare(w := watch(skips_a_night))
    assert (w.scan(HOUR), w.health()) == (set(), "waiting")
    assert (w.scan(3 * HOUR), w.health()) == (set(), health)
