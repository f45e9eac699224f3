"""Email channels against a real SMTP server."""

import pytest
from aiosmtpd.smtp import AuthResult

from issues.models import Issue
from notifications import jobs
from notifications.delivery.stuck import stuck_deliveries
from notifications.models import Delivery
from notifications.routing.audience import who_was_told
from tests.factories import ServiceFactory, TaskFactory
from tests.notifications.conftest import channel
from tests.support.smtp import MailServer, body
from truant.accounts.access import EVERYTHING

pytestmark = pytest.mark.django_db(transaction=True)
OPS, DEV = "ops@example.com", "dev@example.com"


@pytest.fixture(autouse=True)
def mail():
    return channel("mail", "email", to=[OPS, DEV, OPS.upper().lower()])


def test_one_email_says_what_was_expected_and_seen_in_html_and_text(world, smtp):
    world.fail(TaskFactory(name="sync:größe"), runbook="https://wiki.example/sync")
    jobs.send_due()
    (email,) = smtp.messages
    assert email.recipients == [OPS, DEV]
    assert email["Subject"] == "Failing: sync:größe in shop"
    for part in (body(email), body(email, "html")):
        assert "Expected: Each run succeeds" in part
        assert "Failed 3 times in a row; last succeeded 1 minute 30 seconds ago" in part
        assert Issue.objects.get().url in part and "https://wiki.example/sync" in part


def test_emails_are_threaded_by_service(world, smtp):
    world.fail(TaskFactory())
    world.fail(TaskFactory())
    world.fail(TaskFactory(service=ServiceFactory(name="billing")))
    jobs.send_due()
    first, second, other = (email["References"] for email in smtp.messages)
    assert first == second != other
    assert len({email["Message-ID"] for email in smtp.messages}) == 3


@pytest.mark.parametrize(
    "name",
    ["x\r\nBcc: spy@example.com\r\n\r\n<b>y", "=?utf-8?q?x=0ABcc:_spy?= <b>y", "x\u2028<b>y"],
)
def test_a_name_injects_no_header_and_no_markup(world, smtp, name):
    world.fail(TaskFactory(name=name))
    jobs.send_due()
    (email,) = smtp.messages
    assert email.recipients == [OPS, DEV] and "Bcc" not in email
    assert email["Subject"].isprintable() and email["Subject"].endswith("<b>y in shop")
    assert "<b>" not in body(email, "html")


def test_a_refused_address_fails_alone(world, smtp):
    smtp.refuse[OPS] = "550 No such user"
    world.fail(TaskFactory())
    jobs.send_due()
    assert [email.recipients for email in smtp.messages] == [[DEV]]
    told = who_was_told(Issue.objects.get(), access=EVERYTHING).told
    assert [(one.channel, one.state) for one in told] == [
        *((f"mail ({OPS})", "failed"), ("mail", "sent"))
    ]
    assert "550 No such user" in told[0].error
    assert stuck_deliveries(world.now, EVERYTHING) == []


def test_an_address_that_is_put_off_catches_up_in_order_and_delays_nobody(world, smtp):
    smtp.refuse[OPS] = "451 Try later"
    world.fail(task := TaskFactory())
    jobs.send_due()
    smtp.refuse.clear()
    world.clear(task)
    jobs.send_due()
    assert (len(smtp.to(DEV)), len(smtp.to(OPS))) == (2, 0)
    world.at(1)
    jobs.send_due()
    subjects = [[email["Subject"] for email in smtp.to(address)] for address in (OPS, DEV)]
    assert subjects[0] == subjects[1] and len(subjects[0]) == 2


def test_an_email_that_is_too_large_goes_as_a_title_and_a_link(world, smtp):
    smtp.on_data = lambda email: "552 Too large" if "Expected" in body(email) else None
    world.fail(TaskFactory())
    jobs.send_due()
    assert body(smtp.messages[0]).startswith(f"Details: {Issue.objects.get().url}")


def test_mail_waits_for_a_server_and_says_why(world, smtp, settings):
    world.fail(TaskFactory())
    for minute, host, port, words in [
        (0, "", smtp.port, "EMAIL_URL"),
        (1, "127.0.0.1", 1, "connection was refused"),
    ]:
        settings.EMAIL_HOST, settings.EMAIL_PORT = host, port
        world.at(minute)
        jobs.send_due()
        assert words in Delivery.objects.get(state="pending").error
    settings.EMAIL_PORT = smtp.port
    world.at(2)
    jobs.send_due()
    assert len(smtp.messages) == 1


def test_a_wrong_password_is_named_but_not_shown(world, settings, request):
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == b"right", handled=False)

    server = MailServer(authenticator=check, auth_require_tls=False)
    request.addfinalizer(server.stop)
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
    settings.EMAIL_HOST_USER, settings.EMAIL_HOST_PASSWORD = "truant", "SECRET"
    world.fail(TaskFactory())
    jobs.send_due()
    error = Delivery.objects.get().error
    assert "user and password" in error and "SECRET" not in error
    settings.EMAIL_HOST_PASSWORD = "right"
    world.at(1)
    jobs.send_due()
    assert len(server.messages) == 1
