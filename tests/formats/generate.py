"""Writes format-1.zip: a small, generated data folder with one of each thing that Fyke stores.

`python -m tests.formats.generate` is only for a format that was never released. After a release, the archive stands for
users' data: a new format gets a new archive, and the old one must still open.
"""

import tempfile
import zipfile
from pathlib import Path

from fyke_core.live.replica import compact_feed
from tests.scene import NOW, click, engine_at, event, exposure, item, ranked

ARCHIVE = Path(__file__).with_name("format-1.zip")
SETTINGS = {"last_n": 3, "channels": {"covisit": {"sources": 64, "targets": 4}}}
THEN = NOW - 3600

IN_THE_SNAPSHOT = [
    *(item(name, ts=THEN, title=name.title()) for name in ("tea", "jam", "bread", "milk", "salt", "rice", "recalled")),
    item("oats", ts=THEN, title="Oats", author="mill", features={"kind": ["grain"], "grams": 500}),
    item("hidden", ts=THEN, hidden=True),
    *(click(user, name, THEN + 1 + place) for user in "xyz" for place, name in enumerate(("tea", "oats", "recalled"))),
    *(click("ann", name, THEN + 10 + place) for place, name in enumerate(("jam", "bread", "milk"))),
    click("erased", "tea", THEN + 20),
    exposure("ann", ["salt"], THEN + 21),
    event("dislike", user="ann", item="rice", ts=THEN + 22),
    event("follow", user="ann", author="mill", ts=THEN + 23),
    event("search", user="ann", query="porridge", ts=THEN + 24),
    event("user", user="ann", city="Leeds", ts=THEN + 25),
    event("delete_user", user="erased", ts=THEN + 30),
    event("delete_item", item="recalled", ts=THEN + 30),
]
IN_THE_FEED = [
    item("figs", ts=THEN + 40, title="Figs"),
    event("like", user="ann", item="tea", ts=THEN + 41),
    event("delete_user", user="z", ts=THEN + 42),  # not compacted yet
]
IN_THE_JOURNAL = [ranked("ann", ["figs", "oats"], THEN + 50)]


def main():
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_LZMA) as archive:
        with engine_at(folder, **SETTINGS) as engine:
            engine.ingest(IN_THE_SNAPSHOT)
            engine.train()
            for second in (31, 32):  # the feed is trimmed up to the snapshot before the last
                engine.ingest(item("tea", ts=THEN + second, title="Tea"))
                compact_feed(engine.store, engine.settings, force=True)
            engine.ingest(IN_THE_FEED)
            engine.intake.tidy()
            engine.ingest(IN_THE_JOURNAL)
        for path in sorted(Path(folder).rglob("*")):
            if path.is_file() and not path.name.endswith("lock"):
                archive.write(path, path.relative_to(folder))


if __name__ == "__main__":
    main()
