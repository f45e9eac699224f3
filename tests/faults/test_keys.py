"""What a report key cannot do."""


def test_a_report_key_reads_nothing_and_writes_only_for_its_own_service(truant, make_site):
    site = make_site(truant)
    other = truant.run("key", "create", "bank").stdout.strip()
    truant.serve(timer=False)
    event = {"task": "payroll", "run_id": "1", "state": "failed"}
    assert truant.post(f"/events/{other}", json=event).ok

    claims = {"service": "bank", "service_name": "bank", "state": "succeeded", "queue": "payroll"}
    for protocol in ("events", "queues"):
        assert truant.post(f"/{protocol}/{site.key}?service=bank", json=event | claims).ok
        assert truant.get(f"/{protocol}/{site.key}").status_code == 405
    truant.run("scan")
    runs = {(run["service"], run["state"]) for run in site.api("runs").json()["items"]}
    assert runs == {("bank", "failed"), ("shop", "succeeded")}
    assert site.issues() == [("payroll", "failing", "open")]
    assert site.api("tasks?service=bank").json()["count"] == 1

    assert "payroll" in site.api("issues").text
    as_key = {"headers": {"Authorization": f"Bearer {other}"}, "allow_redirects": False}
    closed = {"/": 302, "/metrics": 401, "/api/v1/issues": 401, "/api/v1/runs": 401}
    for path, status in closed.items():
        assert truant.get(path, **as_key).status_code == status
    assert truant.post("/api/v1/issues/1/resolve", **as_key).status_code == 401
    assert truant.get(f"/health/schedule?token={other}").json() == {"ok": False}
    site.assert_clean_log(other)
