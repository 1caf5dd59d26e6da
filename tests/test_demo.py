"""`fyke demo`, as a new user runs it."""

import os
import subprocess
import sys


def test_clicks_change_the_page_and_nothing_is_left_behind(tmp_path):
    (tmp_path / "fyke.toml").write_text('data = "real"\nnot_a_setting = 1\n')  # which the demo must not read
    command, environment = [sys.executable, "-m", "fyke", "demo"], os.environ | {"TMPDIR": str(tmp_path)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", timeout=900)
    assert run.returncode == 0, run.stderr
    for step, topic in (("2", "Baking"), ("3", "Astronomy")):
        page = run.stdout.partition(f"\n{step}. ")[2].split("\n\n")[1]
        assert sum(topic in line and "*" in line for line in page.splitlines()) >= 3
    assert "none that was shown or clicked" in run.stdout
    assert not [*tmp_path.glob("fyke-*"), *tmp_path.glob("real")]
