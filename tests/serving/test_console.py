"""The console in a real browser."""

import os
import shutil
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from fyke_stream.kafka.brokers import brokers_of
from fyke_stream.kafka.dead_letters import DeadLetter, DeadLetterWriter
from tests.cluster import Cluster

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("NOT TESTED in a browser: Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """Fails the test if a script does, or if anything is fetched from beyond loopback."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def inspect(page, user):
    page.get_by_role("link", name="Users").click()
    page.get_by_label("User ID").fill(user)
    page.get_by_role("button", name="Inspect").click()


def test_the_overview_shows_traffic_channels_and_bundles(page, server):
    result = server.client().recall("u1")
    page.goto(server.url)
    expect(page.locator("#state")).to_have_text("ready")
    expect(page.locator("#channels")).to_contain_text("itemcf")
    expect(page.locator("#bundles tr", has_text=result.model)).to_contain_text("serving")
    server.client().recall("u1")
    expect(page.locator("#latency .figure").first).to_contain_text("s")


def test_the_inspector_explains_a_recall_and_uses_up_nothing(page, server, engine):
    ranked = [item.id for item in engine.recall("u30", 3).items]
    engine.ingest({"type": "ranked", "user": "u30", "items": ranked})
    page.goto(server.url)
    for _ in range(12):  # more than the retrievals that a cached item lasts
        with page.expect_response("**/console/user"):
            inspect(page, "u30")
    cards = page.locator("#user .card")
    expect(cards.filter(has_text="History").last).to_contain_text(engine.user("u30").history[-1].item)
    expect(cards.filter(has_text="Ranked well")).to_contain_text(ranked[0])
    expect(cards.filter(has_text="Next recall")).to_contain_text("after ")
    assert engine.user("u30").cache == ranked
    first = engine.recall("u30", 20, fields=["title"]).items[0]
    expect(cards.filter(has_text="Next recall").locator("tbody tr").first).to_contain_text(first.fields["title"])


def test_a_click_in_the_playground_changes_the_feed_and_is_an_event_only_if_asked(page, server, engine):
    page.goto(f"{server.url}/#playground")
    with page.expect_response(lambda response: "player" in (response.request.post_data or "")):
        page.get_by_label("User", exact=True).fill("player")
        page.keyboard.press("Tab")
    titles = page.locator(".tile strong")
    expect(titles).to_have_count(20)
    clicked = titles.first.inner_text()
    titles.first.click()
    expect(page.locator(".tile.new").first).to_be_visible()
    expect(page.locator("#feed")).to_contain_text(f"after {clicked}")
    assert engine.user("player").history == []
    page.get_by_label("real events").check()
    with page.expect_response("**/v1/events"):
        titles.first.click()
    assert len(engine.user("player").history) == 1


def test_markup_in_titles_and_ids_stays_text(page, server, engine):
    engine.ingest(
        [
            {"type": "item", "item": MARKUP, "title": f"title {MARKUP}"},
            {"type": "item", "item": f"next {MARKUP}", "title": f"sequel {MARKUP}", "author": f"by {MARKUP}"},
            {"type": "click", "user": MARKUP, "item": MARKUP},
            {"type": "user", "user": MARKUP, "features": {"note": MARKUP}},
            {"type": "ranked", "user": MARKUP, "items": [f"next {MARKUP}"]},
        ]
    )
    page.goto(server.url)
    inspect(page, MARKUP)
    for text in ("title", "sequel", "note:"):
        expect(page.locator("#user")).to_contain_text(f"{text} {MARKUP}")
    page.get_by_role("link", name="Playground").click()
    page.get_by_label("User", exact=True).fill(MARKUP)
    page.keyboard.press("Tab")
    page.locator(".tile", has_text=f"sequel {MARKUP}").click()
    expect(page.locator("#clicked")).to_contain_text(MARKUP)
    assert page.locator("main img, main b").count() == 0


def test_lag_and_dead_letters_come_from_kafka(page, kafka_address, redis_url, tmp_path):
    with Cluster(tmp_path, kafka_address, redis_url) as cluster:
        with brokers_of(cluster.settings) as brokers:
            brokers.prepare()
        cluster.send({"type": "click", "user": "u", "item": "i"})
        with closing(DeadLetterWriter(cluster.settings)) as writer:
            writer.write([DeadLetter("not an event", cluster.topic, 0, 0, ts=1, value=MARKUP)])
        page.goto(cluster.start_server().url)
        expect(page.locator("#lag .figure").first).to_have_text("1")
        expect(page.locator("#dead-letters tr", has_text="not an event")).to_contain_text(MARKUP)


def test_the_console_asks_for_a_key(page, keyed_server, keys):
    page.goto(keyed_server.url)
    page.get_by_label("needs a key").fill(keys["console"])
    page.get_by_role("button", name="Use key").click()
    expect(page.locator("#summary")).to_contain_text("2 workers")
    inspect(page, "u1")
    expect(page.locator("#user")).to_contain_text("Next recall")


def test_a_page_from_another_origin_can_neither_write_nor_read(page, server, engine, tmp_path):
    script = """async (url) => {
        const body = JSON.stringify({type: "click", user: "cross-origin", item: "i1"});
        await fetch(`${url}/v1/events`, {method: "POST", mode: "no-cors", body}).catch(() => {});
        return fetch(`${url}/console/overview`).then(() => "read", () => "blocked");
    }"""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        threading.Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        assert page.evaluate(script, server.url) == "blocked"
        assert engine.user("cross-origin").history == []
        page.goto(server.url)
        assert page.evaluate(script, server.url) == "read"
        assert len(engine.user("cross-origin").history) == 1
        other.shutdown()
