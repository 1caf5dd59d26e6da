import pytest

from fyke_core.errors import BadInput
from fyke_core.settings import load_settings
from fyke_core.stores import open_store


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
        ("exposure_days = inf", "exposure_days"),
        ("[actions.click]\nweight = inf", "weight"),
        ("[channels.two_tower]\ntemperature = nan", "temperature"),
        ("[channels.item2vec]\nnegative_power = 75", "negative_power"),
        ("[channels.cache]\ndays = 999999", "days"),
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


def test_a_variable_that_only_starts_like_a_list_is_text(monkeypatch):
    monkeypatch.setenv("FYKE_KAFKA", "[::1]:9092")
    monkeypatch.setenv("FYKE_SERVE__API_KEY", "{x7")
    settings = load_settings()
    assert (settings.kafka, settings.serve.api_key) == ("[::1]:9092", "{x7")
    monkeypatch.setenv("FYKE_TRAIN__CHANNELS", '["swing"')
    with pytest.raises(BadInput, match=r"train\.channels"):
        load_settings()


def test_kafka_without_redis_does_not_fall_back_to_embedded_state(folder):
    with pytest.raises(BadInput, match="give --redis URL too"):
        open_store(load_settings(kafka="127.0.0.1:1"))
    assert not (folder / "data").exists()


@pytest.mark.parametrize("scheme", ["redis", "redis+cluster"])
@pytest.mark.parametrize("option", ["ssl", "ssl_ca_certs"])
def test_an_option_that_a_redis_url_cannot_have_is_named(scheme, option):
    with pytest.raises(BadInput, match=f"'{option}'") as raised:
        open_store(load_settings(redis=f"{scheme}://:secret@127.0.0.1:1?{option}=true"))
    assert "secret" not in str(raised.value)


def test_a_redis_url_cannot_change_the_form_of_replies(redis_url):
    store = open_store(load_settings(redis=f"{redis_url}?decode_responses=true&protocol=3"))
    assert store.call("EVAL", "return {map = {a = ARGV[1]}}", 0, b"\xff") == [b"a", b"\xff"]
    store.close()
