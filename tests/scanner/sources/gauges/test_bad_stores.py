"""A store that gives no answer, or part of one, changes no issue and is named as the cause."""

import base64
import contextlib
import json
import threading
import time
from urllib.parse import unquote

import pytest
import requests

from issues.models import Issue, Notice
from scanner.check import check_connection
from scanner.clients.http import ConnectionFailure
from scanner.models import Connection
from tests.scanner.sources.gauges.stories import ORIGIN, Library
from tests.support.processes import free_port, wait_until
from tests.support.scheduler import DAY, MINUTE
from tests.support.tls import self_signed

library = Library()
M = MINUTE


@library.story
def trouble_moves(s):
    """At 4 minutes `first` is failing. At 12, it has recovered and `second` is failing."""
    s.app.tick(0, 30 * M, first=DAY, second=DAY)
    s.app.run("second", 15)
    s.app.run("first", 2 * M, outcome="failed")
    s.app.run("first", 5 * M)
    s.app.run("second", 6 * M, outcome="failed")
    s.scrape(0, 30 * M)
    s.scrape(0, 30 * M, labels={"service_name": "billing", "story": "elsewhere"})


def ledger_rows():
    """Without `seen_until`, in which a store's fault does show."""
    return [row | {"seen_until": None} for row in Issue.objects.order_by("pk").values()]


def point(w, **fields):
    Connection.objects.filter(pk=w.connection.pk).update(**fields)


def forward(store, request):
    answer = requests.request(request.command, store.url + request.path, data=request.body)
    return answer.status_code, {}, answer.content


def answer_with(**extras):
    body = {"status": "success", "data": {"resultType": "vector", "result": []}} | extras
    return lambda request: (200, {}, json.dumps(body).encode())


def hang(request):
    threading.Event().wait(5)


def drip(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n")
    for _ in range(50):
        request.wfile.write(b" ")
        time.sleep(0.1)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "cannot be reached: Connection refused"),
        (hang, "timed out: no answer within 1s"),
        (drip, "timed out: no answer within 1s"),
        (lambda r: (401, {}, b"no"), "refused the credentials (HTTP 401 Unauthorized)"),
        (lambda r: (503, {}, b"starting"), "answered HTTP 503"),
        (lambda r: (404, {}, b"<html>"), "does not look like Prometheus"),
        (lambda r: (200, {}, b"<html>\xff\x00"), "does not look like Prometheus"),
        (lambda r: (200, {}, b'{"status": "ok"}'), "does not look like Prometheus"),
        (lambda r: (302, {"Location": "/login?state=secret"}, b""), "redirects to /login (HTTP"),
        (answer_with(warnings=["store 2\0 is away"]), "gave a partial answer: store 2  is away"),
        (answer_with(isPartial=True), "gave a partial answer"),
    ],
)
def test_the_cause_is_named_and_no_issue_changes(watch, listen, answer, cause):
    w = watch(trouble_moves)
    assert w.scan(4 * M) == {"failing first"}
    before = ledger_rows()
    port = listen(answer).port if answer else free_port()
    point(w, url=f"http://user:secret@127.0.0.1:{port}", timeout=1)
    w.scan(12 * M)
    assert ledger_rows() == before
    assert cause in w.result.errors[0]
    assert w.blind() == w.result.errors
    assert "secret" not in w.result.errors[0]
    assert w.health("second") == "unknown"


@pytest.mark.parametrize("kind", ["prometheus", "scrape"])
def test_no_error_shows_a_secret_in_the_url_even_if_the_server_repeats_it(db, listen, kind):
    answers = [
        lambda r: (308, {"Location": f"https://store.example{r.path}"}, b""),
        lambda r: (400, {}, json.dumps({"status": "error", "error": unquote(r.path)}).encode()),
        lambda r: answer_with(warnings=[r.path])(r) if kind != "scrape" else (500, {}, b""),
        lambda r: r.wfile.write(f"HTTP/1.1 404 No {r.path}\r\n\r\n".encode()) and None,
        lambda r: r.wfile.write(f"What is {r.path}\r\n".encode()) and None,
    ]
    for port in [free_port(), *(listen(answer).port for answer in answers)]:
        url = f"http://127.0.0.1:{port}/t/hush%2Bone/metrics?key=hush-two"
        with pytest.raises(ConnectionFailure) as failure:
            check_connection(Connection.objects.create(name=port, url=url, kind=kind))
        assert f"(http://127.0.0.1:{port})" in str(failure.value)
        assert "hush" not in str(failure.value)


@pytest.mark.parametrize("password", ["hush/hush", "{port}/hush"])
def test_a_password_with_a_slash_is_not_shown_and_its_error_says_what_to_do(db, listen, password):
    port = listen(lambda r: (404, {}, b"")).port
    url = f"http://127.0.0.1:{password.format(port=port)}@127.0.0.1:{port}"
    with pytest.raises(ConnectionFailure, match="percent-encode") as failure:
        check_connection(Connection.objects.create(name="default", url=url))
    assert "hush" not in str(failure.value)


def test_a_store_that_dies_at_any_query_of_a_pass_changes_no_issue(watch, listen, store):
    allowed = 99

    def until_dead(request):
        nonlocal allowed
        allowed -= 1
        return forward(store, request) if allowed >= 0 else (502, {}, b"")

    w = watch(trouble_moves, url=listen(until_dead).url)
    w.scan(4 * M)
    before = ledger_rows()
    for answered in range(20):
        allowed = answered
        w.scan(12 * M)
        if not w.result.errors:
            break
        assert ledger_rows() == before
    assert answered > 3
    assert w.open() == {"failing second"}


def test_other_connections_are_unaffected(watch):
    dead = watch(trouble_moves)
    w = watch("elsewhere")
    w.scan(4 * M)
    point(dead, url=f"http://127.0.0.1:{free_port()}")
    w.scan(12 * M)
    still_open = Issue.objects.filter(status="open").values_list("service__name", "task__name")
    assert set(still_open) == {("shop", "first"), ("billing", "second")}


def test_a_lasting_outage_makes_one_notice_and_one_more_when_it_ends(watch, store):
    w = watch(trouble_moves, name="prod")
    w.scan(4 * M)
    point(w, url=f"http://127.0.0.1:{free_port()}")
    w.scan(5 * M, 9 * M)
    assert not Notice.objects.exists()
    w.scan(10 * M, 11 * M, 20 * M)
    point(w, url=store.url)
    w.scan(21 * M, 22 * M)
    assert list(Notice.objects.values_list("severity", "title")) == [
        ("critical", "Truant is blind: connection prod is down"),
        ("info", "Connection prod is back"),
    ]
    assert w.blind() == []


def test_a_clock_far_ahead_of_the_stores_is_named_and_silences_nothing(watch):
    w = watch(trouble_moves)
    w.scan(M)
    tomorrow = time.time() + DAY - ORIGIN
    assert w.scan(tomorrow, tomorrow + 5 * M, tomorrow + 10 * M) == set()
    assert "minutes behind Truant's" in w.result.errors[0]


def test_a_warning_about_the_query_itself_is_not_a_partial_answer(listen):
    url = listen(answer_with(warnings=["PromQL warning: mixed types"])).url
    assert "has no schedule gauges" in check_connection(Connection(name="x", url=url))


@pytest.mark.parametrize(
    ("fields", "authorization"),
    [
        ({"bearer_token": "t0ken"}, "Bearer t0ken"),
        ({"username": "é", "password": "p"}, f"Basic {base64.b64encode('é:p'.encode()).decode()}"),
    ],
)
def test_credentials_and_headers_are_sent(watch, listen, store, fields, authorization):
    def guarded(request):
        sent = (request.headers["Authorization"], request.headers["X-CatalogSnapshot-OrgID"])
        return forward(store, request) if sent == (authorization, "team") else (401, {}, b"")

    w = watch(
        trouble_moves,
        url=listen(guarded).url,
        headers={"X-CatalogSnapshot-OrgID": "team"},
        **fields,
    )
    assert w.scan(4 * M) == {"failing first"}


def test_credentials_never_follow_a_redirect(listen):
    reached = []
    other = listen(reached.append)
    url = listen(lambda request: (307, {"Location": other.url}, b"")).url
    with pytest.raises(ConnectionFailure, match="redirects to"):
        check_connection(Connection(name="x", url=url, headers={"X-Key": "secret"}))
    assert reached == []


def test_a_private_certificate_is_trusted_only_through_the_ca_file(tmp_path, start_prometheus):
    certificate, key = self_signed(tmp_path)
    tls = {"tls_server_config": {"cert_file": str(certificate), "key_file": str(key)}}
    (tmp_path / "web.yml").write_text(json.dumps(tls))
    port = start_prometheus(flags=[f"--web.config.file={tmp_path}/web.yml"]).port
    connection = Connection(name="x", url=f"https://127.0.0.1:{port}")
    with pytest.raises(ConnectionFailure, match="failed the TLS check"):
        check_connection(connection)
    connection.ca_file = str(tmp_path / "missing.pem")
    with pytest.raises(ConnectionFailure, match=r"missing\.pem"):
        check_connection(connection)
    connection.ca_file = str(certificate)
    assert wait_until(lambda: _answers(connection)).startswith("It answers")


def _answers(connection):
    with contextlib.suppress(ConnectionFailure):
        return check_connection(connection)
