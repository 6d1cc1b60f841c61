"""JSON, folders of parts, survey exports, long cells and code pages."""

import json

import pandas
import pytest

import kb
from kb.grammar.model import Attribute
from support.commands import run
from support.files import bound, csv_text, learned, refused, saved

ROWS = [{"size": at % 7 + 0.5, "kind": "ab"[at % 2], "y": "pq"[at % 7 > 3]} for at in range(40)]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}
RULES = "target y: p, q\nattribute kind: a, b\ndecide by first\n  if kind = a then p\notherwise q\n"


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("content", [json.dumps(ROWS, indent=1), lines(ROWS), lines(ROWS).encode("utf-16")])
def test_json_reads_as_csv_does(tmp_path, content, monkeypatch):
    monkeypatch.setattr("kb.tables.formats.json_rows._BLOCK_CELLS", 20)
    assert learned(saved(tmp_path, content))[0] == COLUMNS


def test_json_keys_may_come_late_and_types_may_mix(tmp_path):
    path = saved(tmp_path, lines([{"a": 1, "extra": {"b": []}}, {"a": "2.5", "b": 0}, {"a": None, "b": 4}]))
    attributes = [Attribute("a", "number"), Attribute("b", "number")]
    assert bound(path, attributes)[0] == {"a": [1, 2.5, None], "b": [None, 0, 4]}


def test_kept_json_values_keep_their_types(tmp_path):
    row = {"id": 2**53 + 1, "new": False, "kind": "a", "note": None}
    rules = saved(tmp_path, RULES, "y.rules")
    result = json.loads(
        run("infer --keep-all --format jsonl --kb", rules, saved(tmp_path, lines([row]))).stdout
    )
    assert result["decision"] == "p" and row.items() <= result.items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1, "y": 2}\n\n{"a": {"b": 1}, "y": 2}\n', "line 3, column `a`: .* is nested"),
        ('[{"a": 1, "y": 2}, {"a": [1], "y": 2}]', "item 2, column `a`: `.1.` is nested"),
        ('{"a": 1}\n{"a": }\n', "line 2, character 7: bad JSON"),
        ('{\n"rows": []\n}', "no rows"),
        ('{"a": [{"x": 1}], "b": [{"x": 2}]}', "lists of objects under `a`, `b`"),
        ("[[1, 2]]", "item 1 is not an object"),
        ('{"a": 1, "a": 2}', "the key `a` twice"),
        ("[]", "no rows"),
    ],
)
def test_bad_json_names_its_place(tmp_path, text, message):
    with refused(message):
        learned(saved(tmp_path, text))


def test_a_partitioned_folder_has_its_columns(tmp_path):
    frame = pandas.DataFrame(COLUMNS).assign(town=["São Paulo/SP", "Oslo", "Oslo", None] * 10)
    frame.to_parquet(tmp_path / "parts", partition_cols=["kind", "town"])
    columns, _ = learned(tmp_path / "parts")
    assert list(columns) == ["kind", "town", "size", "y"]
    expected = frame.astype(object).where(frame.notna(), None)[list(columns)].values.tolist()
    assert sorted(map(list, zip(*columns.values(), strict=True)), key=str) == sorted(expected, key=str)
    result = kb.parse(RULES).infer(tmp_path / "parts", keep=["kind"]).to_pandas()
    assert list(zip(result.kind, result.decision, strict=True)) == [("a", "p")] * 20 + [("b", "q")] * 20


def test_parts_may_differ_in_format_but_not_in_columns(tmp_path):
    saved(tmp_path, lines(ROWS[:20]), "1.jsonl")
    second = saved(tmp_path, {name: cells[20:] for name, cells in COLUMNS.items()}, "2.csv")
    assert learned(tmp_path)[0] == COLUMNS
    second.write_text("size,kind,y\n1,a,p\nbig,a,p\n")
    with refused("2.csv, line 3, column `size`"):
        bound(tmp_path, [Attribute("size", "number")])
    second.write_text("size,y\n1,p\n")
    with refused("only one of them has `kind`"):
        learned(tmp_path)


ANSWERS = "".join(
    f"{900 + at * 7},{'Tea' * (at % 2)},{'Milk' * (at % 3 > 0)},{'ny'[at % 2]}\n" for at in range(12)
)


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("ID,Drinks?,,Happy?\n,Tea,Milk,Response\n", ["Drinks? - Tea", "Drinks? - Milk", "Happy?"]),
        ("ID,Q1,Q2,Q3\n,Answer,Answer,Answer\n", ["Q1", "Q2", "Q3"]),
        (
            "ID,Q1,Q2,Q3\nID,Tea?,Milk?,Happy?\n" + ",".join(['"{""ImportId"":1}"'] * 4) + "\n",
            ["Q1", "Q2", "Q3"],
        ),
    ],
)
def test_a_second_header_is_no_row(tmp_path, head, names):
    columns, notes = learned(saved(tmp_path, head + ANSWERS))
    assert list(columns)[-3:] == names and columns[names[-1]] == ["n", "y"] * 6
    assert "together as the header" in notes


def test_a_response_in_the_first_row_is_data(tmp_path):
    path = saved(tmp_path, "age,dose,outcome\n50,,Response\n61,2,Stable\n")
    assert bound(path, [Attribute("age", "number")])[0] == {"age": [50, 61]}


def test_columns_of_one_name_are_told_apart(tmp_path):
    path = saved(tmp_path, "a,a,a_2,a\n1,2,3,4\n")
    columns, notes = bound(path, [Attribute(name, "number") for name in ("a", "a_2", "a_3", "a_4")])
    assert columns == {"a": [1], "a_2": [3], "a_3": [2], "a_4": [4]} and "`a_3`" in notes


@pytest.mark.parametrize(
    ("piece", "count", "at"), [("some, text\n", 400_000, 0), ("word\n", 2_500_000, 30), ("é", 4_300_000, 5)]
)
def test_a_cell_of_megabytes(tmp_path, piece, count, at):
    notes = [piece * count if row == at else "short" for row in range(40)]
    path = saved(tmp_path, {"note": notes} | COLUMNS)
    assert bound(path, [Attribute("size", "number")])[0] == {"size": COLUMNS["size"]}


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp1252", each) for each in ("café bar", "été hiver", "groß Größe")),
        *(("gbk", each) for each in ("是 否", "北京 上海", "高 中 低")),
        *(("cp932", each) for each in ("男 女", "はい いいえ", "東京 大阪")),
        *(("cp1251", each) for each in ("да нет", "м ж")),
        ("cp1253", "Αθήνα Πάτρα"),
        ("cp950", "臺北 高雄 臺中"),
    ],
)
def test_a_few_special_characters_show_the_code_page(tmp_path, encoding, words):
    cells = (words.split() * 20)[:40]
    path = saved(tmp_path, csv_text({"size": COLUMNS["size"], "y": cells}).encode(encoding))
    assert learned(path)[0]["y"] == cells


CITY = 'target y: no, yes\nattribute city: {}\nif city = "{}" then yes\notherwise no\n'


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [("cp1250", "Łódź Kraków Gdańsk"), ("cp1254", "Muğla İzmir"), ("cp1257", "Rīga Šiauliai")],
)
def test_the_rules_own_words_show_the_code_page(tmp_path, encoding, cities):
    first, *others = cities.split()
    path = saved(tmp_path, csv_text({"city": [first, *others]}).encode(encoding))
    assert kb.parse(CITY.format("text", first)).predict(path).tolist() == ["yes"] + ["no"] * len(others)


def test_a_degree_sign_is_no_chinese_character(tmp_path):
    path = saved(tmp_path, csv_text({"Temp °C": COLUMNS["size"], "y": COLUMNS["y"]}).encode("cp1252"))
    assert list(learned(path)[0]) == ["Temp °C", "y"]


@pytest.mark.parametrize("kind", ["text", '"Łódź", Oslo, ...'])
def test_an_unmatched_cell_in_a_guessed_encoding_is_an_error(tmp_path, kind):
    base, text = kb.parse(CITY.format(kind, "Łódź")), "city,n\nOslo,1\nŁÓDŹ,2\n"
    parts = [
        saved(tmp_path, "city,n\nZürich,1\n", "1.csv"),
        saved(tmp_path, text.encode("iso8859-2"), "2.csv"),
    ]
    for data in (parts, parts[1]):
        with refused("2.csv, line 3, column `city`: .* --encoding"):
            base.infer(data)
    assert base.predict(parts[1], options=kb.ReadOptions(encoding="iso8859-2")).tolist() == ["no", "yes"]
    assert base.predict(saved(tmp_path, "city\nZürich\n".encode("utf-16"))).tolist() == ["no"]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("whole", [{"rows": ROWS}, {"count": 40, "tags": ["a"], "result": {"records": ROWS}}])
def test_json_rows_may_be_wrapped(tmp_path, whole, indent):
    columns, notes = learned(saved(tmp_path, json.dumps(whole, indent=indent)))
    assert columns == COLUMNS and "Read the rows under" in notes


def test_the_rules_choose_among_wrapped_lists(tmp_path):
    size = [Attribute("size", "number")]
    whole = {"links": [{"next": 2}], "data": [{"size": 1}, {"size": 2}]}
    assert bound(saved(tmp_path, json.dumps(whole)), size)[0] == {"size": [1, 2]}
    assert bound(saved(tmp_path, json.dumps(whole | {"size": 9})), size)[0] == {"size": [9]}


def test_what_other_programs_leave_in_a_folder_is_no_part(tmp_path):
    saved(tmp_path, COLUMNS, "jan.csv")
    for name in ("~$jan.csv", "desktop.ini", "Thumbs.db", ".~lock.jan.csv#", "jan.csv~", "jan.csv.lock"):
        saved(tmp_path, b"\x00\x05junk", name)
    for data in (tmp_path, tmp_path / "*", tmp_path / "*.csv", sorted(tmp_path.iterdir())):
        assert learned(data)[0] == COLUMNS


def test_a_signed_nan_is_missing_beside_any_number(tmp_path):
    path = saved(tmp_path, {"x": ["1,000.5", "-nan", "-nan(ind)", "2"], "y": list("pqpq")})
    assert learned(path)[0]["x"] == bound(path, [Attribute("x", "number")])[0]["x"] == [1000.5, None, None, 2]
