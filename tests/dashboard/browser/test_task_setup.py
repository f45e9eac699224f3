"""Adding a task and tuning it, with scripts and without."""

from playwright.sync_api import expect

from tests.dashboard.browser.pages import follow, serious_findings


def test_the_previews_follow_what_is_typed(site, visit):
    page = visit(site, "/tasks/new/?service=shop")
    expect(page.get_by_role("heading", name="Add a task")).to_be_visible()
    preview = page.locator("#schedule-preview")
    page.get_by_label("Schedule", exact=True).fill("61 2 * * *")
    expect(preview.locator(".error")).to_contain_text("61")
    page.get_by_label("Schedule", exact=True).fill("30 2 * * *")
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    expect(preview.get_by_role("listitem")).to_contain_text(["02:30 JST"] * 5)
    assert serious_findings(page) == []
    page.get_by_label("Name").fill("added-in-a-browser")
    page.keyboard.press("Enter")
    page.get_by_label("Your job's command").fill("/srv/backup --all")
    expect(page.locator("#curl-line")).to_contain_text("; /srv/backup --all; ")
    assert serious_findings(page) == []


def test_a_form_works_if_typed_before_its_scripts_ran_and_after_a_new_sign_in(site, visit):
    page = visit(site, "/accounts/")
    page.add_init_script("""document.addEventListener("readystatechange", () => {
        for (const input of document.getElementsByName("every")) input.value = "20m";
    }, { once: true })""")
    page.goto(f"{site.url}/tasks/new/?service=shop")
    expect(page.locator("#schedule-preview")).to_contain_text("Every 20 minutes")
    page.get_by_label("Name").fill("added-after-a-sign-in")
    expect(page.locator("#schedule-preview")).to_have_attribute("aria-busy", "false")
    token = page.locator("[data-previews] [name=csrfmiddlewaretoken]")
    old = token.input_value()
    page.context.add_cookies([{"name": "csrftoken", "value": "n" * 32, "url": site.url}])
    expect(token).not_to_have_value(old)
    page.get_by_label("Name").press("Enter")
    expect(page.get_by_label("Your job's command")).to_be_visible()


def test_a_threshold_is_tuned_and_put_back(site, visit):
    page = visit(site, "/tasks/1/thresholds/")
    preview = page.locator("#threshold-preview")
    page.get_by_label("Failure threshold").fill("50")
    expect(preview).to_contain_text("Failing: sync:orders")
    assert serious_findings(page) == []
    page.keyboard.press("Enter")
    follow(page.get_by_role("link", name="Tune"))
    page.get_by_role("button", name="Inherit Failure threshold").click()
    expect(preview).to_contain_text("50 → 1 (inherited)")


def test_without_scripts_a_button_previews(site, visit):
    page = visit(site, "/tasks/new/", java_script_enabled=False)
    page.get_by_label("Or a period").fill("20m")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#schedule-preview")).to_contain_text("Every 20 minutes")
