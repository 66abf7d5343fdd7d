"""The dashboard in real Chromium. It needs `--group browser`, and `chromium` on the path.

To look at each page in both widths and both colour schemes, set SCREENSHOTS to a folder.
"""

import os
import shutil
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import product

import pytest

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield page
        assert errors == []


@pytest.fixture
def demo(here):
    process = here.start("demo", "--serve")
    process.link = process.stdout.readline().decode().split()[1]
    process.address = process.link.partition("/?")[0]
    return process


def test_a_person_decides_for_the_demos_agents(page, demo):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(demo.link)
    assert "token" not in page.url

    page.locator("#paused").get_by_role("link", name="fix-billing-test").click()
    expect(page.locator(".why")).to_contain_text("run_command returned the same failure")
    expect(page.locator("rect.repeat").first).to_be_visible()
    page.get_by_label("Message to the agent").focus()
    page.keyboard.type("Round the total ")
    for _ in range(2):  # a refresh must disturb neither the text nor the focus
        page.wait_for_event("response")
    page.keyboard.type("once")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1 .badge")).to_have_text("complete")

    page.get_by_role("link", name="Runs", exact=True).click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Kill crawl-docs", exact=True).click()
    expect(page.locator('[id="row/runs/crawl-docs"] .badge')).to_have_text("killed")

    page.get_by_role("link", name="Budgets").click()
    acme = page.locator(".budget", has_text="customer acme")
    expect(acme).to_contain_text("$0.50 of $0.50")
    acme.get_by_role("textbox").fill("9")
    acme.get_by_role("button", name="Set").click()
    expect(acme).to_contain_text("of $9.00")
    expect(acme).not_to_contain_text("$0.50 of")
    assert all(url.startswith(demo.address) for url in requested)

    demo.send_signal(signal.SIGINT)
    said, complaints = demo.communicate(timeout=30)
    assert b"fix-billing-test was told: Round the total once" in said
    assert (demo.returncode, complaints) == (0, b"")
    expect(page.get_by_text("This page is not being updated")).to_be_visible()


def test_each_page_fits_a_phone_and_a_desktop_in_light_and_dark(page, demo):
    page.goto(demo.link)
    expect(page.locator("#paused")).to_be_visible()
    for name, path in {"runs": "/", "run": "/runs/fix-billing-test", "budgets": "/budgets"}.items():
        page.goto(demo.address + path)
        backgrounds = set()
        for width, scheme in product((360, 1040), ("light", "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png")
        assert len(backgrounds) == 2


def test_on_a_phone_an_alerts_link_leads_to_one_tap_and_no_other_page_can_tap(page, demo):
    run = f"{demo.address}/runs/fix-billing-test"
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(run)
    page.get_by_label("Admin token").fill(demo.link.partition("token=")[2])
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Approve")).to_be_in_viewport(ratio=1)

    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(f'<form method="post" action="{run}/kill"><button>Go'.encode())

    with HTTPServer(("127.0.0.1", 0), OtherSite) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        page.get_by_role("button").click()
    expect(page.get_by_text("did not come from the dashboard")).to_be_visible()
    page.goto(run)
    expect(page.locator("h1 .badge")).to_have_text("paused")
