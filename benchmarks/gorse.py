"""Recall and feedback over HTTP, beside Gorse v0.5.11: `python -m benchmarks.gorse --url URL`. Needs Linux and wrk.

The URL, also read from `GORSE_URL`, is that of an empty `gorse-in-one` on loopback with no keys, which this fills.
Start it and its databases on the first core (`taskset -c 0`), with `click` as positive feedback, `cache_size` at least
100, `ranker.type = "none"`, and an item-to-item recommender of type `users` as the only one in `ranker.recommenders`.
It is faster and more accurate here with a `context_size` below the default; 10 is enough to fill its lists.

Fyke serves ItemCF on that same core, from its embedded store, and the load comes from another. So a rate, which is by
the clock, includes the work of storage. Each engine gets the number of connections that suits it best.
"""

import argparse
import http.client
import json
import os
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx
import polars as pl

from benchmarks import load
from benchmarks.quality import DATA
from fyke import Engine
from fyke.cli.tables import print_table
from fyke_core.settings import Settings
from fyke_offline.dataset import load_dataset
from fyke_offline.holdout import from_the_end, split_off
from fyke_offline.importing import read_log_rows
from tests.services import NotInstalled, program
from tests.serving.server import Server, eventually

MOVIELENS = DATA / "movielens-100k" / "events.parquet"
K, JUDGED = 100, 20
RECALL_SECONDS, INGEST_SECONDS = 5, 3
CONNECTIONS, BATCHES = (1, 4, load.CONNECTIONS), (1, 100, 1000)
RECALL_TARGET, INGEST_TARGET = 2, 5
CHECKED, AGREEMENT = 10, 0.95  # Gorse breaks ties at random


class Click(NamedTuple):
    user: str
    item: str
    ts: int  # epoch nanoseconds


class Fyke:
    intake = "/v1/events"

    def __init__(self, url: str) -> None:
        self.url, self.client = url, httpx.Client(base_url=url, timeout=120)

    def request(self, user: str) -> str:
        return f"POST /v1/recall {json.dumps(self._body(user))}"

    def recall(self, user: str) -> list[str]:
        answer = self.client.post("/v1/recall", json=self._body(user)).raise_for_status().json()
        return [item["id"] for item in answer["items"]]

    def event(self, click: Click) -> dict[str, Any]:
        return {"type": "click", "user": click.user, "item": click.item, "ts": _iso(click.ts)}

    def _body(self, user: str) -> dict[str, Any]:
        return {"user": user, "k": K, "channels": ["itemcf"]}


class Gorse:
    intake = "/api/feedback"

    def __init__(self, url: str) -> None:
        self.url, self.client = url, httpx.Client(base_url=url, timeout=120)

    def request(self, user: str) -> str:
        return f"GET /api/recommend/{user}?n={K}"

    def recall(self, user: str) -> list[str]:
        return self._get(f"/api/recommend/{user}?n={K}")

    def event(self, click: Click) -> dict[str, Any]:
        return {"FeedbackType": "click", "UserId": click.user, "ItemId": click.item, "Timestamp": _iso(click.ts)}

    def describe(self) -> str:
        """Its stores and settings. Exits unless they make a fair comparison."""
        config = self._get("/api/dashboard/config")
        recommend = config["recommend"]
        by_users = [
            [f"item-to-item/{one['name']}"] for one in recommend["item-to-item"] or () if one["type"] == "users"
        ]
        needs = {
            "no feedback yet": not self._get("/api/feedback?n=1")["Feedback"],
            "one core": "\ngo_sched_gomaxprocs_threads 1\n" in self.client.get("/metrics").text,
            'ranker.type = "none"': recommend["ranker"]["type"] == "none",
            f"cache_size of at least {K}": recommend["cache_size"] >= K,
            "one recommender, item-to-item of type users": recommend["ranker"]["recommenders"] in by_users,
        }
        if lacking := [need for need, is_met in needs.items() if not is_met]:
            raise SystemExit(f"Gorse must have {'; '.join(lacking)}")
        data, cache = (urlsplit(config["database"][store]).scheme for store in ("data_store", "cache_store"))
        return f"Gorse: data in {data}, cache in {cache}, context_size {recommend['context_size']}"

    def train(self, clicks: list[Click]) -> None:
        """A bulk import starts a round of its tasks, of which garbage collection is the last."""
        lines = "\n".join(json.dumps(self.event(click)) for click in clicks)
        self.client.post("/api/bulk/feedback", files={"file": lines.encode()}).raise_for_status()
        imported = datetime.now(UTC)

        def is_idle() -> bool:
            time.sleep(1)
            last = self._get("/api/dashboard/tasks")[-1]
            is_done = (last["Name"], last["Status"]) == ("Collect Garbage in Cache", "Complete")
            return is_done and datetime.fromisoformat(last["StartTime"]) > imported

        eventually(is_idle, 1800)

    def _get(self, path: str) -> Any:
        return self.client.get(path).raise_for_status().json()


Side = Fyke | Gorse


def _iso(ts: int) -> str:
    return datetime.fromtimestamp(ts / 1e9, UTC).isoformat()


def clicks_of(rows: pl.DataFrame) -> list[Click]:
    return [Click(*row) for row in rows.select(Click._fields).iter_rows()]


def checked_answers(side: Side, clicks: list[Click], users: list[str]) -> dict[str, list[str]]:
    """None is empty, or holds an item twice, or holds one that its user clicked."""
    clicked = defaultdict(set)
    for click in clicks:
        clicked[click.user].add(click.item)
    answers = {user: side.recall(user) for user in users}
    for user, items in answers.items():
        assert 0 < len(items) == len(set(items) - clicked[user]), f"{side.url} gave {user} {items}"
    return answers


def recall_rate(side: Side, answers: dict[str, list[str]], connections: int) -> float:
    """Answers sampled under the load must agree with the quiet ones."""
    requests, sampled = list(map(side.request, answers)), list(answers)[:CHECKED]
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load.cycle, side.url, requests, RECALL_SECONDS, connections)
        time.sleep(0.5)
        common = sum(len({*side.recall(user)} & {*answers[user]}) for user in sampled)
        answered = loading.result()
    assert common >= AGREEMENT * sum(len(answers[user]) for user in sampled), f"only {common} of the expected items"
    return (answered + CHECKED) / RECALL_SECONDS


def ingest_rate(side: Side, log: list[Click], size: int, connections: int) -> float:
    """New users repeat the log's clicks. The clock stops once one more click has changed a recall."""
    start = time.time_ns() - 60 * 10**9  # Gorse ignores feedback from the future
    clicks = [Click(f"{size}-{connections}-{user}", item, start + 1000 * i) for i, (user, item, _) in enumerate(log)]
    batches = [clicks[i : i + size] for i in range(0, len(clicks), size)]
    upcoming = iter([(batch, json.dumps(list(map(side.event, batch))).encode()) for batch in batches])
    sent: list[Click] = []

    def keep_sending(_: int) -> None:
        with closing(http.client.HTTPConnection(urlsplit(side.url).netloc)) as connection:  # lighter than httpx
            for batch, body in upcoming:
                connection.request("POST", side.intake, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                text = response.read()
                if response.status == 200:
                    sent.extend(batch)
                else:  # Gorse's concurrent batches can deadlock in PostgreSQL
                    assert isinstance(side, Gorse) and b"deadlock" in text, text
                if time.perf_counter() > started + INGEST_SECONDS:
                    return

    started = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(keep_sending, range(connections)))
    probe = sent[-1]._replace(item=side.recall(sent[-1].user)[0])
    side.client.post(side.intake, json=[side.event(probe)]).raise_for_status()
    assert probe.item not in side.recall(probe.user), "an accepted click wasn't visible"
    seconds = time.perf_counter() - started
    checked_answers(side, sent, [click.user for click in sent[-CHECKED:]])
    return len(sent) / seconds


def compared(work: str, ours: float, theirs: float, target: float) -> tuple[str, ...]:
    verdict = "met" if ours >= target * theirs else "MISSED"
    return work, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x", f"{target}x: {verdict}"


def compare(sides: tuple[Fyke, Gorse], clicks: list[Click], held_out: list[Click]) -> list[tuple[str, ...]]:
    answers = {side: checked_answers(side, clicks, [click.user for click in held_out]) for side in sides}
    ours, theirs = (sum(c.item in answers[side][c.user][:JUDGED] for c in held_out) / len(held_out) for side in sides)
    verdict = "met" if ours >= theirs else "MISSED"
    lengths = (f"{sum(map(len, answers[side].values())) / len(held_out):.1f}" for side in sides)
    rates = (max(recall_rate(side, answers[side], count) for count in CONNECTIONS) for side in sides)
    rows = [
        (f"Recall@{JUDGED}", f"{ours:.4f}", f"{theirs:.4f}", "", f"no worse: {verdict}"),
        ("items an answer", *lengths, "", ""),
        compared(f"recalls/s, top {K}", *rates, RECALL_TARGET),
    ]
    for size in BATCHES:
        rates = (max(ingest_rate(side, clicks, size, count) for count in CONNECTIONS) for side in sides)
        rows.append(compared(f"events/s, {size} a request", *rates, INGEST_TARGET))
    return rows


def run(gorse: Gorse) -> None:
    setup, settings = gorse.describe(), Settings()
    data = load_dataset(read_log_rows(MOVIELENS, settings).lazy(), settings)
    # Shuffled, so that a batch mixes users as live traffic does.
    known, last = (
        rows.sort("user", "item").collect().sample(fraction=1, shuffle=True, seed=0)
        for rows in split_off(data, from_the_end(data) == 0)
    )
    with tempfile.TemporaryDirectory() as folder:
        with Engine(folder, train={"learn_blend": False}) as engine:
            engine.load(known)
            engine.train("itemcf")
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[-1:])
        gorse.train(clicks_of(known))
        with Server(folder, prefix=(program("taskset"), "-c", cores[0])) as server:
            rows = compare((Fyke(server.url), gorse), clicks_of(known), clicks_of(last))
    print(f"MovieLens 100K, with each user's last rating held out. {setup}")
    print_table(("", "Fyke", "Gorse", "ratio", "target"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default=os.environ.get("GORSE_URL"), help="such as http://127.0.0.1:8088")
    url = parser.parse_args().url
    try:
        if not url:
            raise NotInstalled("give the URL of a running one as --url or GORSE_URL")
        if not MOVIELENS.exists():
            raise NotInstalled(f"there is no {MOVIELENS}")
        program("wrk"), program("taskset")
    except NotInstalled as error:
        print(f"Skipped Gorse: {error}")
        return
    run(Gorse(url))


if __name__ == "__main__":
    main()
