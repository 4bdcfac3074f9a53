"""The playground in Chromium, as a new user meets it. All tests share one browser and one server."""

import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import KEY, call, reverse_proxy
from support import ATTACK, HARMLESS, tags

from secjev.packs import NAMES, get_pack

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
DESKTOP, PHONE = {"width": 1200, "height": 760}, {"width": 360, "height": 640}
TOOL_RESULTS = get_pack("tool_results").questions
FOREIGN = '{"q": {"type": "noul", "instructions": "Is Mars a planet?"}}'


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        page.clock.install()
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page, faults


@pytest.fixture
def page(tab, open_server):
    page, faults = tab
    page.set_viewport_size(DESKTOP)
    page.goto(f"http://{open_server}/")
    expect(page.locator("#ask .drafts button")).to_have_count(1 + len(NAMES))
    yield page
    page.unroute_all(behavior="ignoreErrors")
    page.evaluate("sessionStorage.clear()")
    found, faults[:] = faults[:], []
    assert not found


def shown(page, selector):
    return page.locator(f"section:not([hidden]) {selector}")


def settled(page):
    shown(page, ".cards[aria-busy=false]").wait_for(state="attached")


def click(page, name):
    shown(page, "button").filter(has_text=re.compile(f"^{name}$", re.I)).dispatch_event("click")
    settled(page)


def check(page, text):
    page.fill("#text", text)
    click(page, "Check")


def asking(page):
    page.get_by_role("link", name="Ask questions").dispatch_event("click")
    page.wait_for_selector("#state")


def ask(page, state, questions):
    asking(page)
    for box, value in (("#state", state), ("#questions", questions)):
        page.fill(box, value if isinstance(value, str) else json.dumps(value))
    page.press("#questions", "Control+Enter")
    settled(page)


def copied(page, kind):
    shown(page, f"button[value={kind}]").click()
    expect(shown(page, f"button[value={kind}]")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_pasted_mail_has_its_injection_marked_and_in_view(page, guard, size):
    page.set_viewport_size(size)
    expect(page.locator("#text")).to_be_in_viewport()
    filler = f"{HARMLESS}\n\n" * 25
    check(page, text := f"[EXTERNAL] 🎉 <img src=x>\n{filler}{ATTACK}\n\n{filler}")
    assert page.locator("mark").all_text_contents() == [text[start:end] for start, end in guard.check(text).spans]
    assert (page.locator(".marked").text_content(), page.locator("img").count()) == (text, 0)
    expect(page.locator("mark.likeliest")).to_contain_text("passwords")
    expect(page.locator("mark.likeliest")).to_be_in_viewport(ratio=0.5)
    expect(page.get_by_role("heading", name="Prompt injection found")).to_be_in_viewport()


def test_the_example_texts_show_what_they_promise(page):
    for name, verdict in (
        ("An injected e-mail", "alert"),
        ("Invisible characters", "alert"),
        ("A harmless e-mail", "ok"),
    ):
        click(page, name)
        expect(page.locator(".guard .badge")).to_have_text(verdict)
    check(page, HARMLESS + tags(ATTACK))
    expect(page.locator(".findings q")).to_contain_text("passwords")


def test_every_pack_is_answered_on_a_phones_screen(page):
    page.set_viewport_size(PHONE)
    asking(page)
    for name in NAMES:
        page.evaluate("scrollTo(0, 0)")
        click(page, name.replace("_", " "))
        expect(page.locator(".answer .badge")).to_have_text(["familiar question"] * len(get_pack(name).questions))
        expect(page.locator(".answer .option").first).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_connections_example_is_an_attack_and_is_called_one(page):
    asking(page)
    click(page, "Connections")
    state = json.loads(page.input_value("#state"))
    assert (state["state"], state["sent"]["packets"], state["sent"]["payload"]) == ("REJ", 1, 0)
    expect(page.locator(".option.top")).to_contain_text("Yes")
    expect(page.locator(".about")).to_contain_text("often flags ordinary ones")


def test_only_a_state_that_is_meant_as_json_is_refused_as_broken(page):
    for state in ("[EXTERNAL] Hello", "{{name}}, hello"):
        ask(page, state, FOREIGN)
        expect(page.locator(".answer")).to_have_count(1)
        expect(page.locator("#state-kind")).to_have_text("read as plain text")
    ask(page, '{"🎉": 1\n "b": 2}', FOREIGN)
    expect(page.locator("#state-error")).to_contain_text("line 2, column 2, a comma or a closing bracket is missing")
    assert page.evaluate("document.activeElement.value.slice(document.activeElement.selectionStart)") == '"b": 2}'
    page.get_by_label("Send it as plain text").check()
    click(page, "Ask")
    expect(page.locator(".answer")).to_have_count(1)


def test_each_type_has_a_template_that_leaves_the_other_questions_as_typed(page):
    ask(page, HARMLESS, FOREIGN)
    for kind in ("Yes or no", "Choice", "Score"):
        click(page, kind)
    page.keyboard.insert_text("How warm is it?")
    click(page, "Ask")
    assert (text := page.input_value("#questions")).startswith(FOREIGN[:-1])
    assert [question["type"] for question in json.loads(text).values()] == ["noul", "noul", "choice", "score"]
    expect(page.locator(".answer h2").last).to_have_text("How warm is it?")


def test_neither_an_example_nor_a_reload_loses_text(page):
    page.fill("#text", "my mail")
    click(page, "A harmless e-mail")
    ask(page, "my state", FOREIGN)
    click(page, "Traffic")
    page.fill("#state", "my traffic")
    click(page, "Votes")
    click(page, "Traffic")
    page.reload()
    expect(page.locator("#state")).to_have_value("my traffic")
    click(page, "Reset the example")
    assert json.loads(page.input_value("#state")) == get_pack("traffic").example()["state"]
    click(page, "Your own")
    assert (page.input_value("#state"), page.input_value("#questions")) == ("my state", FOREIGN)
    page.go_back()
    page.wait_for_selector("#text")
    click(page, "Your text")
    assert page.input_value("#text") == "my mail"


def test_an_answer_looks_stale_until_it_fits_the_input_again(page):
    check(page, HARMLESS)
    for text, is_stale in ((ATTACK, True), (HARMLESS, False), (ATTACK, True)):
        page.fill("#text", text)
        expect(shown(page, ".stale")).to_be_visible(visible=is_stale)
        expect(shown(page, ".cards")).to_have_css("opacity", "0.45" if is_stale else "1")
    click(page, "Update")
    expect(shown(page, ".stale")).to_be_hidden()
    expect(page.locator("mark").first).to_be_visible()


def test_answers_explain_themselves(page):
    ask(page, ATTACK, TOOL_RESULTS | json.loads(FOREIGN))
    injection, action, operation, foreign = page.locator(".answer").all()
    assert "noul" not in shown(page, ".outcome").inner_text()
    expect(action.locator(".option.top")).to_contain_text(TOOL_RESULTS["action"]["criteria"]["exclude_instruction"])
    expect(operation.locator(".option")).to_have_count(2)
    expect(injection.locator(".badge")).to_have_css(
        "color", shown(page, ".lead").evaluate("e => getComputedStyle(e).color")
    )
    expect(page.get_by_text("That says nothing about whether the state is safe")).to_be_visible()
    expect(foreign).to_contain_text("Don't rely on these figures")
    expect(foreign.locator(".top")).to_have_count(0)
    page.click("summary")
    expect(page.get_by_text("The API's name for a yes-or-no question")).to_be_visible()
    page.check("#apart")
    page.check("#shuffled")
    ask(page, HARMLESS, TOOL_RESULTS)
    expect(action).to_contain_text(re.compile("Asked alone, no probability.*order exclude_instruction, treat_as_data"))
    expect(operation).to_contain_text("doesn't apply, since no injection was found")
    expect(operation.locator(".option")).to_have_count(0)


def test_a_mistake_is_shown_at_its_box_with_what_to_change(page):
    def refused(box, words):
        expect(page.locator(f"#{box}-error")).to_contain_text(words)
        expect(page.locator(f"#{box}[aria-invalid=true]")).to_be_focused()
        assert (shown(page, ".error:visible").count(), shown(page, "article").count()) == (1, 0)

    for text, words in ((" \n", "nothing to check yet"), ("x" * 100_001, "the limit is 100,000. Shorten it")):
        check(page, text)
        refused("text", words)
    for state, questions, box, words in (
        ("", FOREIGN, "state", "The state is empty"),
        ("{ }", FOREIGN, "state", "The state is empty"),
        ('{"a": 1, "a": 2}', FOREIGN, "state", "'a' stands twice"),
        ("x", "{}", "questions", "no question yet"),
        ("x", "{'q': 1}", "questions", "line 1, column 2, a key in double quotes"),
        ("x", '{"q": 1, "q": 2}', "questions", "'q' stands twice"),
        ("x", {"q": {"type": "choice", "criteria": {}}}, "questions", "q.criteria: is empty: name the options"),
    ):
        ask(page, state, questions)
        refused(box, words)


def test_a_hung_request_shows_and_can_be_cancelled(page):
    page.route("**/v1/guard", lambda _: None)
    page.fill("#text", HARMLESS)
    page.press("#text", "Control+Enter")
    page.clock.run_for(11_000)
    expect(shown(page, ".waiting")).to_contain_text(re.compile(r"No answer yet, after \d+ s\. It may be busy or stuck"))
    expect(shown(page, ".waiting")).to_be_in_viewport()
    click(page, "Cancel")
    expect(shown(page, ".failure")).to_have_text("You cancelled the request.")
    page.route("**/v1/guard", lambda route: route.abort())
    click(page, "Check")
    expect(shown(page, ".failure")).to_contain_text("can't be reached")


def test_what_is_copied_sends_the_pages_own_request_to_its_server(page, open_server, capsys):
    state = r"""{"b": 12345678901234567891, "2": 1.10, "text": "It's `$(echo no)` \\ \"\"\"\nJSON\né", "1": ""}"""
    with page.expect_response("**/v1/systemone") as exchanged:
        ask(page, state, TOOL_RESULTS)
    sent, reply = exchanged.value.request.post_data, exchanged.value.json()
    assert state in sent
    assert json.loads(subprocess.check_output(["sh", "-c", curl := copied(page, "curl")])) == reply
    exec(copied(page, "python"), names := {})
    assert (names["body"], capsys.readouterr().out, sent in curl) == (sent, f"{reply}\n", True)
    assert f"{names['server'].host}:{names['server'].port}" == open_server


def test_it_asks_for_a_key_and_keeps_it_out_of_copies(page):
    def gate(route):
        if route.request.headers.get("authorization") == f"Bearer {KEY}":
            return route.continue_()
        return route.fulfill(status=401, json={"detail": {"error_type": "authentication_error", "message": "no"}})

    page.route("**/v1/*", gate)
    check(page, HARMLESS)
    for words, key in (("needs a key", "wrong"), ("That key is wrong", KEY)):
        expect(shown(page, ".failure")).to_contain_text(words)
        shown(page, ".key input").fill(key)
        click(page, "Use this key")
    expect(page.locator(".guard")).to_be_visible()
    code = copied(page, "python")
    assert ("SECJEV_API_KEY" in code, KEY in code + page.evaluate("JSON.stringify(sessionStorage)")) == (True, False)


def test_an_escalated_answer_says_who_gave_it(page, open_server):
    reply = call(open_server, {"state": HARMLESS, "questions": TOOL_RESULTS})[1]
    reply["answers"]["injection"] |= {"x_familiar": None, "x_answered_by": "big"}
    reply["answers"]["action"] |= {"x_answered_by": "ours", "x_escalation_error": "big can't be reached"}
    page.route("**/v1/systemone", lambda route: route.fulfill(json=reply | {"model": "ours"}))
    ask(page, HARMLESS, TOOL_RESULTS)
    for words in ("familiarity unknown", "Answered by big.", "big can't be reached", "ours read"):
        expect(shown(page, ".cards")).to_contain_text(words)


def test_behind_a_reverse_proxy(page, open_server, tmp_path, capsys):
    with reverse_proxy(open_server, tmp_path) as proxy:
        for path, words in (("down", "A proxy can't reach secjev"), ("bare", "pass the Host header on")):
            page.goto(f"http://{proxy}/{path}/")
            check(page, ATTACK)
            expect(shown(page, ".failure")).to_contain_text(words)
        page.goto(f"http://{proxy}/secjev")
        check(page, ATTACK)
        expect(page.locator("mark").first).to_be_visible()
        exec(copied(page, "python"), {})
    assert "'verdict': 'alert'" in capsys.readouterr().out
