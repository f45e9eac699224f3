from tests.support.processes import free_port


def test_only_a_good_pass_pings_the_outside_monitor(truant, listen):
    pings = []
    outside = listen(lambda request: pings.append(request.path) or (200, {}, b"OK"))
    truant.env["TRUANT_HEARTBEAT_URL"] = f"{outside.url}/ping/secret"
    truant.run("scan")
    truant.run("scan", expect=1, PROMETHEUS_URL=f"http://127.0.0.1:{free_port()}")
    assert pings == ["/ping/secret"]


def test_a_failed_ping_is_logged_without_its_url_and_fails_no_pass(truant):
    log = truant.run("scan", TRUANT_HEARTBEAT_URL=f"http://127.0.0.1:{free_port()}/secret").stderr
    assert "TRUANT_HEARTBEAT_URL failed: ConnectionError" in log
    assert "secret" not in log
