import re
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from dashboard.views.issues.snoozing import snooze_end
from issues.models import Issue
from tests.dashboard.views.scene import troubled
from tests.factories import holding, record
from truant.judge.kinds import Kind


def post(client, issues, **fields):
    seen = [f"{issue.pk}:{issue.episode}" for issue in issues]
    return client.post("/issues/triage/", {"issue": seen, **fields}, follow=True)


def undo(client, response, **fields):
    ticket = re.search(r'name="ticket" value="([^"]+)"', response.text)[1]
    return client.post("/issues/undo/", {"ticket": ticket, **fields}, follow=True)


def states():
    return list(Issue.objects.order_by("pk").values_list("status", "snoozed_until"))


def happen_again(issue):
    now = timezone.now()
    record([(issue.task, Kind.FAILING, holding(Kind.FAILING, now, now - timedelta(hours=1)))], now)


def test_a_bulk_action_is_recorded_and_undo_puts_each_issue_back(admin):
    issues = [troubled(name) for name in "abc"]
    post(admin, issues[:1], snooze="4h")
    post(admin, issues[1:2], action="ignored")
    before = states()
    response = post(admin, issues, action="resolved", note="Deployed\r\na fix")
    assert states() == [("resolved", None)] * 3
    assert (issues[0].history.last().by, issues[0].history.last().note) == (
        "admin",
        "Deployed\na fix",
    )
    assert "Put 3 issues back" in undo(admin, response).text
    assert states() == before


def test_undo_never_overwrites_what_happened_since(admin):
    issues = [troubled(name) for name in "ab"]
    response = post(admin, issues, action="resolved")
    post(admin, issues[1:], action="ignored")
    assert undo(admin, response).status_code == 409
    assert admin.post("/issues/undo/", {"ticket": "nonsense"}).status_code == 409
    assert states() == [("resolved", None), ("ignored", None)]


def test_a_rows_own_button_leaves_the_selection_alone(admin):
    one, other = troubled("a"), troubled("b")
    admin.post(f"/issues/triage/?only={one.pk}:1", {"issue": f"{other.pk}:1", "action": "ignored"})
    assert states() == [("ignored", None), ("open", None)]


def test_a_stale_form_changes_nothing_and_hands_the_note_back(admin):
    issues = [troubled(name) for name in "ab"]
    happen_again(issues[1])
    response = post(admin, issues, action="resolved", note="A long story")
    assert response.status_code == 409
    assert "has happened again since you looked" in response.text
    assert "A long story" in response.text
    assert states() == [("open", None)] * 2
    assert "Comment added" in post(admin, issues[1:], action="commented", note="Seen").text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"snooze": "until", "until": "soon"}, "is not a time"),
        ({"snooze": "until", "until": ""}, "Choose the date"),
        ({"snooze": "until", "until": "2020-01-01T00:00"}, "has passed"),
        ({"snooze": "until", "until": "9999-12-31T23:59"}, "out of range"),
        ({"snooze": "ever"}, "is not a duration"),
        ({"action": "woke"}, "choose an action"),
        ({"action": "resolved", "issue": []}, "Select at least one"),
        ({"action": "resolved", "issue": "1:x"}, "Select at least one"),
        ({"action": "resolved", "issue": "999999999999:1"}, "There is no issue"),
        ({"action": "commented", "note": " "}, "needs some text"),
    ],
)
def test_bad_input_is_refused_with_its_cause(admin, fields, message):
    response = post(admin, [troubled("a")], **fields)
    assert response.status_code in (400, 404, 409)
    assert message in response.text
    assert states() == [("open", None)]


@pytest.mark.parametrize(
    ("preset", "typed", "end"),
    [
        ("4h", "", "2027-03-27T05:00Z"),
        ("morning", "", "2027-03-27T08:00Z"),
        ("monday", "", "2027-03-29T07:00Z"),
        ("until", "2027-04-01T12:00", "2027-04-01T10:00Z"),
    ],
)
def test_a_snooze_ends_by_the_viewers_clock_across_its_change(preset, typed, end):
    saturday_night = datetime(2027, 3, 27, 1, tzinfo=UTC)
    with timezone.override("Europe/Berlin"):
        assert snooze_end(preset, typed, saturday_night) == datetime.fromisoformat(end)


@pytest.mark.parametrize(
    ("typed", "reason"), [("2027-03-28T02:30", "go forward"), ("2027-10-31T02:30", "go back")]
)
def test_a_snooze_refuses_a_time_that_a_clock_change_skips_or_repeats(typed, reason):
    with timezone.override("Europe/Berlin"), pytest.raises(ValueError, match=reason):
        snooze_end("until", typed, datetime(2027, 3, 27, tzinfo=UTC))


@pytest.mark.parametrize("path", ["/issues/triage/", "/issues/1/accept/", "/tasks/1/unretire/"])
def test_signing_in_again_in_the_middle_of_an_action_says_that_it_was_not_done(admin_client, path):
    assert "Nothing was changed" in admin_client.get(path, follow=True).text


@pytest.mark.parametrize(
    ("asked", "led_to"), [("/?q=a", "/?q=a"), ("//other.example/", "/"), ("login", "/")]
)
def test_an_action_leads_back_only_to_this_site(admin, asked, led_to):
    fields = {"issue": f"{troubled('a').pk}:1", "action": "resolved", "next": asked}
    assert admin.post("/issues/triage/", fields).url == led_to


@pytest.mark.parametrize(("role", "may_triage"), [("viewer", False), ("responder", True)])
def test_controls_are_hidden_from_and_refused_to_those_who_lack_the_role(sign_in, role, may_triage):
    client, issue = sign_in(role), troubled("a", Kind.OVERRUNNING)
    pages = ["/", issue.get_absolute_url(), f"/tasks/{issue.task_id}/", "/start/"]
    text = "".join(client.get(path).text for path in pages)
    triage = ["/issues/triage/", f"/tasks/{issue.task_id}/retire/"]
    triage += [f"/services/{issue.service_id}/retire/"]
    for path in [*triage, f"/issues/{issue.pk}/allow/", "/start/key/"]:
        allowed = may_triage and path in triage
        assert (path in text) == allowed
        assert (client.post(path).status_code != 403) == allowed
    assert (client.post("/issues/undo/").status_code != 403) == may_triage
