"""A real server and a signed-in Chromium. Any console error fails the test."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.views.scene import in_instance
from tests.support.instance import PASSWORD

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(make_shared_truant):
    truant = make_shared_truant()
    truant.create_admin()
    in_instance(truant, "seed(); seed_journeys()")
    truant.serve(timer=False)
    return truant


@pytest.fixture
def visit(browser):
    contexts, errors = [], []

    def open_page(truant, path, **options):
        contexts.append(browser.new_context(timezone_id="Europe/Berlin", **options))
        page = contexts[-1].new_page()
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(truant.url + path)
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(truant.url + path)
        return page

    open_page.errors = errors
    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
