import pytest

from fyke_core.errors import BadInput
from fyke_core.settings import load_settings


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_flags_beat_variables_which_beat_the_file(folder, monkeypatch):
    (folder / "fyke.toml").write_text('data = "file"\nlast_n = 5\nexposure_days = 7\n[serve]\nport = 1\nworkers = 3')
    monkeypatch.setenv("FYKE_DATA", "variable")
    monkeypatch.setenv("FYKE_LAST_N", "6")
    monkeypatch.setenv("FYKE_SERVE__PORT", "2")
    monkeypatch.setenv("FYKE_TRAIN__CHANNELS", '["swing"]')
    settings = load_settings(data="flag", kafka=None, serve={"workers": None})
    assert (settings.data, settings.last_n, settings.exposure_days) == ("flag", 6, 7)
    assert (settings.serve.port, settings.serve.workers, settings.train.channels) == (2, 3, ("swing",))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("lastn = 5", "lastn"),
        ("[channels.itemcf]\nneighbors = 5", "neighbors"),
        ("last_n = 0", "last_n"),
        ("last_n = ", "line 1|end of document"),
        ("[actions.exposure]\nweight = 1", "exposure"),
        ("[scenarios.home.split]\nmissing = 1", "missing"),
    ],
)
def test_a_bad_file_names_the_cause(folder, text, named):
    (folder / "fyke.toml").write_text(text)
    with pytest.raises(BadInput, match=named):
        load_settings()


def test_an_unknown_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("FYKE_KAFAK", "localhost:9092")
    with pytest.raises(BadInput, match="kafak"):
        load_settings()
