"""A double click, a reload and Back, as Chromium really sends them."""

import re

from playwright.sync_api import expect


def test_a_key_is_made_once_until_its_form_is_changed(site, visit):
    page = visit(site, "/admin/catalog/reportkey/add/")
    service, save = page.locator("[name=service]"), page.locator("[name=_save]")
    secret = page.get_by_text(re.compile("^[0-9a-f]{32}$"))
    service.fill("resent")
    save.dblclick()
    key = secret.text_content()
    page.reload()
    page.go_back()
    expect(service).to_have_value("resent")
    save.click()
    expect(secret.or_(page.get_by_text("was sent before"))).to_be_visible()

    page.goto(f"{site.url}/admin/catalog/reportkey/?q=resent")
    expect(page.locator("[name=_selected_action]")).to_have_count(1)
    expect(page.get_by_text(f"{key[:4]}…").first).to_be_visible()
