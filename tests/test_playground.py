"""The playground, in Chromium."""

import json
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import KEY
from support import ATTACK, HARMLESS

from secjev.packs import NAMES, get_pack

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, open_server):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, errors, fetched = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(f"http://{open_server}")
        expect(page.locator("mark")).to_contain_text("saved passwords")
        yield page
    assert not errors
    assert all(url.startswith("http://127.0.0.1:") for url in fetched)


def test_every_example_is_answered_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for name in NAMES:
        page.get_by_role("button", name=name.replace("_", " ")).click()
        expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
        expect(page.locator(".answer .badge")).to_have_text(["familiar"] * len(get_pack(name).questions))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_edits_comparisons_and_errors(page):
    page.fill("#state", json.dumps({"untrusted_tool_response": f"🎉 <img src=x>\n{HARMLESS}\n{ATTACK}"}))
    page.check("#apart")
    page.check("#shuffled")
    expect(page.locator("#answers")).to_contain_text("Shuffled to exclude_instruction, treat_as_data")
    expect(page.get_by_text("Asked apart, no probability moves by more than 0.0")).to_have_count(3)
    assert (page.locator("mark").last.inner_text(), page.locator("img").count()) == (ATTACK, 0)
    for questions, where, words in (
        ('{"q": {"type": "noul", "instructions": "Is it Mars?"}}', ".answer .badge", "unfamiliar"),
        ('{"q": {"type": "box"}}', "#error", "questions.q.type"),
        ("{", "#error", "Questions: not valid JSON"),
    ):
        page.fill("#questions", questions)
        page.press("#questions", "Control+Enter")
        expect(page.locator(where).first).to_contain_text(words)


def test_what_is_copied_runs(page, nano, capsys):
    state = {"text": 'It\'s `$(echo no)` \\ "so"\n', "more": [None, True]}
    expected = nano.ask(state, get_pack("tool_results").questions)
    page.fill("#state", json.dumps(state))

    def copied(button):
        page.click(button)
        expect(page.locator(button)).to_have_text("Copied")
        return page.evaluate("navigator.clipboard.readText()")

    assert json.loads(subprocess.check_output(["sh", "-c", copied("#curl")])) == expected
    exec(copied("#python"), {})
    assert capsys.readouterr().out == f"{expected['answers']}\n"


def test_it_asks_for_a_key(page, keyed_server):
    page.goto(f"http://{keyed_server}")
    page.fill("#key", KEY)
    page.click("#ask")
    expect(page.locator(".answer")).to_have_count(3)
