"""Text tables as people save them: each gives the clean result, or a message that names the cause."""

import bz2
import gzip
import json
import zipfile
from compression import zstd

import pytest

from fyke_core.errors import BadInput
from fyke_core.times import SECOND
from fyke_offline.importing import delimited, formats
from tests.data.reading import read, read_paths

CLEAN = "userId,movieId,rating,timestamp\n1,007,4.0,1706695200\n-2,é,3.5,1706794205\n"
EXPECTED = [("click", "1", "007", 1706695200 * SECOND), ("click", "-2", "é", 1706794205 * SECOND)]
BODY = CLEAN.partition("\n")[2]
POSITIONS = {"user": 1, "item": 2, "rating": 3, "ts": 4}

SAME = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "no final line end": CLEAN.strip(),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "double colons": CLEAN.replace(",", "::"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "space after commas": CLEAN.replace(",", ", "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "separator after the header only": CLEAN.replace("\n", ",\n", 1),
    "title rows": "sep=,\nUser ratings, by item\n\n" + CLEAN,
    "header in words": "USER ID,Item Id, Rating ,Event Time\n" + BODY,
    "typed header": "user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY,
    "a data frame's index": ",user,item,rating,ts\n0,1,007,4,1706695200\n1,-2,é,3.5,1706794205\n",
    "a row number called id": "id,user,item,rating,ts\n0,1,007,4,1706695200\n0,-2,é,3.5,1706794205\n",
    "IDs written as floats": CLEAN.replace("\n1,", "\n1.0,").replace("-2", "-2.0"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
}


def clicks(result):
    return result.fields("type", "user", "item", "ts")


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_gives_the_clean_result(tmp_path, variant):
    result = read(tmp_path, SAME[variant], min_rating=3.5)
    assert (clicks(result), result.bad) == (EXPECTED, [])
    assert result.fields("id") == [(None,), (None,)]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (BODY, {"mapping": POSITIONS}),
        ("who,what,how,since\n" + BODY, {"mapping": POSITIONS}),
        ("who,what,how,since\n" + BODY, {"mapping": {"user": "Who", "item": "what", "ts": "since"}}),
        ("a1,b2,c3,d4\n" + BODY, {"mapping": POSITIONS, "header": True}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    ],
)
def test_options_read_the_rest(tmp_path, content, options):
    assert clicks(read(tmp_path, content, **options)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        (BODY, {}, "--map user=COL.*1='1', 2='007'"),
        (BODY, {"mapping": {"user": 0, "item": 1}}, "positions count from 1"),
        (CLEAN.encode("cp1252"), {}, "--encoding"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        (CLEAN.replace("é", "e").encode("utf-16-le"), {}, "--encoding"),
        (CLEAN, {"encoding": "klingon"}, "--encoding klingon"),
        (CLEAN, {"mapping": {"user": "buyer"}}, "no column 'buyer'.*'userId'"),
        (CLEAN, {"mapping": {"colour": "rating"}}, "the fields of events are"),
        (CLEAN.replace("rating", "user"), {}, "'userId' and 'user' could each be `user`"),
        (CLEAN.replace("movieId", "film"), {}, "no column for item"),
        (CLEAN.replace("rating", "mood"), {"min_rating": 3}, "no column for rating"),
        (CLEAN.replace("007", '"007'), {}, "line 2: a quote opens"),
        ("user,item,ts\n1,2,soon\n", {}, "no row that can be loaded. Line 2: ts: 'soon'"),
        (gzip.compress(CLEAN.encode())[:-12], {}, "can't be read"),
        (zstd.compress(CLEAN.encode())[:4] + b"\xff" * 40, {}, "can't be read"),
        (b"PAR1 and then nothing", {}, "not Parquet"),
    ],
)
def test_what_cannot_be_read_is_explained(tmp_path, content, options, message):
    with pytest.raises(BadInput, match=f"(?s)(file.csv.*)?{message}"):
        read(tmp_path, content, **options)


def test_bad_rows_are_counted_and_written_out_with_line_and_reason(tmp_path):
    reasons = {
        "u,i": "has 2 cells",
        "u,i,5,more": "has 4 cells",
        "NULL,i,5": "has no user",
        "u,i,": "has no time",
        "u,i,-5": "before 1970",
        f"u,{'x' * 257},5": "up to 256 characters",
        "1.23457E+15,i,5": "not been rounded",
        '"u"x,i,5': "stray quote",
        "user,item,ts": "repeats the header",
    }
    result = read(tmp_path, 'user,item,ts\n"two\nlines",i,5\n' + "\n".join(reasons) + "\nu,last,6\n")
    [report] = result.reports
    written = [json.loads(line) for line in report.bad_file.read_text().splitlines()]
    assert result.fields("user", "item") == [("two\nlines", "i"), ("u", "last")]
    assert report.bad == len(reasons) and str(report.bad_file) in result.text
    assert [row["line"] for row in written] == list(range(4, 4 + len(reasons)))
    assert all(reason in row["reason"] for row, reason in zip(written, reasons.values(), strict=True))
    assert read(tmp_path, CLEAN).reports[0].bad_file is None and not report.bad_file.exists()


def test_rows_and_line_numbers_survive_the_cuts_between_chunks(tmp_path, monkeypatch):
    for module in (formats, delimited):
        monkeypatch.setattr(module, "CHUNK_CHARACTERS", 50)
    items = [f"a\n{'b' * 40}\n{n}" if n % 5 == 0 else str(n) for n in range(1, 41)]
    rows = [f'u,"{item}",{n}' if "\n" in item else f"u,{item},{n}" for n, item in enumerate(items)]
    content = "\n".join(["user,item,ts", *rows, "u,i,never"])
    result = read(tmp_path, content)
    assert result.fields("item") == [(item,) for item in items]
    assert [line for line, _ in result.bad] == [content.count("\n") + 1]


def test_archives_folders_and_globs(tmp_path):
    (folder := tmp_path / "in [1]").mkdir()
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("set/README.txt", "Not data")
        archive.writestr("set/ratings.csv.gz", gzip.compress(CLEAN.encode()))
    (folder / "_SUCCESS").touch()
    for paths in (folder, folder / "a.zip", f"{tmp_path}/*/*.zip"):
        assert clicks(read_paths(paths, tmp_path / "data")) == EXPECTED
    with pytest.raises(BadInput, match="no such file"):
        read_paths(f"{tmp_path}/*.tsv", tmp_path / "data")


def test_types_ratings_and_ignored_columns_are_reported(tmp_path):
    rows = ["View,,1", "AddToCart,,2", "bought,5,3", "bought,2,4", "impression,,5", "remove_from_cart,,6"]
    content = "user,item,title,event_type,rating,ts\n" + "".join(f"u,i,Tea,{row}\n" for row in rows)
    result = read(tmp_path, content, types={"bought": "purchase"}, min_rating=4)
    expected = [("click", "i", None), ("add_to_cart", "i", None), ("purchase", "i", None), ("exposure", None, ["i"])]
    assert result.fields("type", "item", "items") == expected
    for part in ("View as click", "ignored: title", "below --min-rating: 1", "line 7: the type 'remove_from_cart'"):
        assert part in result.text
    assert read(tmp_path, CLEAN, default_type="purchase").fields("type") == [("purchase",)] * 2


def test_a_catalogue_has_fields_and_typed_features(tmp_path):
    result = read(
        tmp_path,
        "SKU,Name,Price,Tags,zip,brand_id,size,latitude,longitude,hidden,published,embedding,notes\n"
        '01,"Tea, green",4.5,a|b,01234,7,38,40.5,-3,no,2024-01-31,"[0.5, 1]",x\n'
        "02,=1+1,n/a,c,98765,8,XL,,,TRUE,,,y\n"
        "03,Far,3,,,,,95,0,,,,\n",
        mapping={"ignore": "notes"},
    )
    assert result.fields("item", "title", "lat", "hidden", "published", "vector") == [
        ("01", "Tea, green", 40.5, False, 1706659200, [0.5, 1]),
        ("02", "=1+1", None, True, None, None),
    ]
    assert [event.features for event in result.events] == [
        {"price": 4.5, "tags": ["a", "b"], "zip": "01234", "brand_id": "7", "size": "38"},
        {"tags": ["c"], "zip": "98765", "brand_id": "8", "size": "XL"},
    ]
    assert "'XL' is not a plain number" in result.text and "line 4: field `lat`" in result.text


def test_the_mapping_names_features_and_sets_their_form(tmp_path):
    result = read(tmp_path, "7|24|a b\n8|x|c\n", mapping={"user": 1, "age:number": 2, "likes:words": 3})
    assert result.fields("type", "user", "features") == [("user", "7", {"age": 24, "likes": ["a", "b"]})]
    assert "'x' is not a plain number" in result.bad[0][1]


def test_a_quote_in_a_table_with_no_quoting_is_text(tmp_path):
    assert read(tmp_path, 'item\ttitle\n1\t"Heroes" live\n').fields("title") == [('"Heroes" live',)]


@pytest.mark.parametrize(
    ("separator", "prices", "expected"),
    [
        (",", ['"1,234.5"', '"2,000"', "3.25"], [1234.5, 2000, 3.25]),
        (";", ["1.234,5", "2.000", "3,25"], [1234.5, 2000, 3.25]),
        (";", ["1\xa0234,5", "2 000", "3,25"], [1234.5, 2000, 3.25]),
        (",", ['"1,234"', "2000", "3"], ["1,234", "2000", "3"]),
    ],
)
def test_thousands_are_read_where_the_column_leaves_no_doubt(tmp_path, separator, prices, expected):
    lines = [f"item{separator}price", *(f"i{row}{separator}{price}" for row, price in enumerate(prices))]
    features = read(tmp_path, "\n".join(lines)).fields("item", "features")
    assert [described["price"] for _, described in sorted(features)] == expected
