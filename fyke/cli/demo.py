"""`fyke demo`."""

import signal
import sys
from contextlib import suppress
from typing import Annotated

from typer import Option


def demo(
    serve: Annotated[bool, Option("--serve", help="Stay up, with generated traffic, and open the console")] = False,
    port: Annotated[int, Option(metavar="PORT", help="On loopback; 0 picks a free one")] = 0,
    data: Annotated[str | None, Option(metavar="DIR", help="Keep the generated data in this empty folder")] = None,
) -> None:
    """Generate a catalogue and users, train, serve, and show a click changing the results."""
    import webbrowser

    from fyke.cli import story
    from fyke.client import Client
    from fyke.demo import stage
    from fyke.engine import Engine

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server and the folder go too
    with stage.demo_folder(data) as folder, Engine(settings=stage.demo_settings(folder)) as engine:
        sizes = f"{stage.ITEMS:,} articles, {stage.USERS:,} readers and {stage.EVENTS:,} events"
        print(f"Generating {sizes}. The first run after installing also compiles, and takes longer.", flush=True)
        world = stage.generate(engine)
        with stage.server(folder, port, retrains=serve) as process:  # which warms up during the training
            url = stage.url_when_ready(process, folder, engine.train(progress=True).version, world)
            print(f"Serving at {url}")
            with Client(url, timeout=60) as client:
                story.tell(client, world)
                if not serve:
                    print("\nNext: `fyke demo --serve` opens the console, and `fyke import FILE` loads your own data.")
                    return
                with suppress(KeyboardInterrupt):
                    print(f"\nThe console is at {url}/ and generated traffic is running. Ctrl-C stops.", flush=True)
                    if sys.stdout.isatty():
                        webbrowser.open(url)
                    story.keep_busy(client, world)
