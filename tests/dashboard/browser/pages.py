"""What the browser tests ask of an open page."""

from axe_playwright_python.sync_playwright import Axe


def names(page):
    return page.locator("[data-row] .name")


def follow(link):
    """Playwright would go on before the scripts of the page that the link leads to have run."""
    with link.page.expect_navigation():
        link.click()


def refresh(page):
    """Makes the page fetch itself now, as it does when its tab comes to the front."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def serious_findings(page):
    found = Axe().run(page).response["violations"]
    serious = [one for one in found if one["impact"] in ("serious", "critical")]
    return [(page.url, one["id"], one["nodes"][0]["html"]) for one in serious]
