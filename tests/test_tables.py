import io
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from conftest import simulated
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_logreg as blr

DATA = simulated(40).rename(columns={"z": "âge"}).replace({"g": {"a": "café", "b": "thé"}})
FORMULA = "y ~ x + âge + g"
TEXT = DATA.to_csv(index=False)


def answer(source, formula=FORMULA, **keywords):
    return blr.Model(formula, source, **keywords).fit("map").coef.round(9).to_dict()


def with_cell(column, value, row=2):
    data = DATA.astype({column: object})
    data.loc[row, column] = value
    return data


SPELLINGS = {
    "tabs": DATA.to_csv(index=False, sep="\t"),
    "spaces": DATA.to_csv(index=False, sep=" "),
    "decimal commas": DATA.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": DATA.to_csv(index=False, decimal=","),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "padding": TEXT.replace(",", " , "),
    "blank rows": TEXT.replace("\n", "\n\n,,,,\n", 9) + ",,,,\n\n",
    "a title": "Pilot study, 2026\n\n" + TEXT,
    "a padded title": "Pilot study,,,,\nExported,2026-01-05,,,\n" + TEXT,
    "a footnote": TEXT + "\nSource: the ward's records\n",
    "a padded footnote": TEXT + ",,,,\nFrom the ward's records,,,,\n",
    "a footnote with a comma": TEXT + "Source: the ward, 2026\n",
    "R's write.table": DATA.to_csv(sep=" ").lstrip(),
    "Excel's separator line": "sep=;\n" + DATA.to_csv(index=False, sep=";"),
    "a trailing separator": TEXT.replace("\n", ",\n"),
    "capital names": DATA.rename(columns=str.upper).to_csv(index=False),
    "row names": DATA.to_csv(),
    "typographic minus": TEXT.replace("-", "\u2212"),
    "decomposed accents": TEXT.replace("é", "e\u0301").replace("â", "a\u0302"),
    "a level in capitals": TEXT.replace("café", "CAFÉ", 1),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_files_as_people_save_them(name, csv):
    model = blr.Model(FORMULA, csv(SPELLINGS[name]))
    assert model.fit("map").coef.round(9).to_dict() == answer(DATA)
    assert model.data.schema.rows.dropped == {}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(encoding, csv):
    assert answer(csv(TEXT, encoding=encoding)) == answer(DATA)


def test_korean_code_page_and_a_named_one(csv):
    korean = (
        simulated(40).rename(columns={"y": "합격", "x": "시간"}).replace({"a": "서울", "b": "부산"})
    )
    assert answer(csv(korean, encoding="cp949"), "합격 ~ 시간 + g") == answer(
        korean, "합격 ~ 시간 + g"
    )
    polish = simulated(40).rename(columns={"x": "płeć"})
    assert answer(csv(polish, encoding="cp1250"), "y ~ płeć", encoding="cp1250") == answer(
        polish, "y ~ płeć"
    )


@pytest.mark.parametrize(
    "spoil", [lambda text: text, lambda text: "Title\n" + text.replace("\n", "\n\n", 3)]
)
def test_large_files_read_like_small_ones(spoil, csv):
    data = simulated(70_000)
    data.loc[69_000, "x"] = np.nan
    text = spoil(data.to_csv(index=False, na_rep="NA"))
    assert answer(csv(text), "y ~ x + z + g") == answer(data, "y ~ x + z + g")


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "dta", "sav"])
def test_other_formats(kind, tmp_path):
    path = tmp_path / f"data.{kind}"
    writers = {
        "xlsx": lambda: DATA.to_excel(path, index=False, startrow=2, startcol=1),
        "parquet": lambda: DATA.to_parquet(path),
        "dta": lambda: DATA.to_stata(path, version=118, write_index=False),
        "sav": lambda: pyreadstat.write_sav(DATA, path),
    }
    writers[kind]()
    assert answer(path) == answer(DATA)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(blr.InputError, match="damaged"):
        answer(path)


def test_polars_nullable_columns_and_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    for source in ("-", pl.from_pandas(DATA), DATA.convert_dtypes(), DATA.astype(object)):
        assert answer(source) == answer(DATA)


def test_a_categorical_keeps_its_order_and_loses_unused_levels():
    data = DATA.assign(g=pd.Categorical(DATA.g, ["thé", "unused", "c", "café"]))
    assert list(answer(data, "y ~ g")) == ["Intercept", "g[T.c]", "g[T.café]"]


def test_true_and_false_are_numbers_in_a_frame_and_in_a_file(csv):
    data = DATA.assign(d=DATA.d == 1)
    assert answer(data, "y ~ d") == answer(csv(data), "y ~ d") == answer(DATA, "y ~ d")


@pytest.mark.parametrize(
    ("no", "yes"), [("No", "YES"), ("n", "Y"), (False, True), ("FALSE", "true"), (0.0, 1.0)]
)
def test_familiar_outcomes_need_no_option(no, yes, csv):
    data = DATA.assign(y=np.where(DATA.y, yes, no))
    assert answer(data) == answer(csv(data)) == answer(DATA)


@pytest.mark.parametrize(("no", "yes"), [(1, 2), ("alive", "dead"), (-1, 1)])
def test_other_outcomes_ask_for_the_event(no, yes, csv):
    path = csv(DATA.assign(y=np.where(DATA.y, yes, no)))
    with pytest.raises(blr.InputError, match="event="):
        answer(path)
    assert answer(path, event=str(yes).upper()) == answer(path, event=yes) == answer(DATA)
    with pytest.raises(blr.InputError, match="no value 'other'"):
        answer(path, event="other")


def test_three_outcome_values_are_listed():
    with pytest.raises(blr.InputError, match=r"3 values \('0', '1' and '9'\)"):
        answer(with_cell("y", 9))


@pytest.mark.parametrize("token", ["", "NA", "N/A", "NaN", "null", "."])
@pytest.mark.parametrize("column", ["x", "y"])
def test_missing_cells_drop_only_their_rows(column, token, csv):
    model = blr.Model(FORMULA, csv(with_cell(column, token).assign(d="")))
    assert model.data.schema.rows.dropped == {f"missing {column}": 1}
    assert model.fit("map").coef.round(9).to_dict() == answer(DATA.drop(index=2))


def test_none_is_a_level_and_na_depends_on_the_rest_of_the_file(csv):
    assert "g[T.c]" in answer(csv(DATA.replace("café", "None")))
    data = DATA.replace("café", "NA")
    with pytest.raises(blr.InputError, match=r"'g', 'NA' could be a level.*missing='NA'"):
        answer(csv(data))
    without = answer(DATA[DATA.g != "café"])
    assert blr.Model(FORMULA, csv(data), missing="").data.schema.rows.used == 40
    assert answer(csv(data), missing="NA") == without
    assert answer(csv(data.assign(d=["NA", *DATA.d[1:]]))) == without


def test_a_numeric_missing_code(csv):
    assert answer(csv(with_cell("x", "-99.0")), missing=[-99]) == answer(DATA.drop(index=2))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (with_cell("x", "1.o5"), r"'x'.*row 3 \(line 4.*'1.o5'"),
        (with_cell("x", "1,5"), r"'x'.*'1,5'"),
        (with_cell("x", "inf"), "'x' has an infinite"),
        (DATA.assign(g=[f"P{i}" for i in range(40)]), "'g'.*like an ID"),
        (DATA.assign(g=["2024-01-05", "2024-02-05"] * 20), "'g' holds dates"),
        (DATA.assign(g=["5/1/24", "12/2/24"] * 20), "'g' holds dates"),
        (DATA.assign(g=["5 Jan 2024", "March 3, 2024"] * 20), "'g' holds dates"),
        (DATA.assign(g=["AA", "Aa", "aa", "AA"] * 10), "differ only by case"),
        (DATA.assign(g=["01JAN2020:00:00:00", "Feb2020"] * 20), "'g' holds dates"),
        (DATA.assign(x=["1.125", "1.375", "2", "1,5"] * 10), "'x'.*'1,5'"),
        (DATA.assign(x=["980", "3.250"] * 20, âge=DATA.d).to_csv(sep=";"), "number of thousands"),
        (DATA.assign(note=["ok", "@"] * 20).to_csv().replace("@", '"'), "line 3 swallows"),
        (DATA.assign(g="one"), "g is constant"),
        (DATA.assign(x=[f"{i}%" for i in range(20)] * 2), "'x' should hold numbers"),
        (DATA.assign(x=""), "'x' has no values"),
        (DATA.rename(columns={"d": "x"}), "2 columns are named 'x'"),
        (DATA.head(0), "no rows"),
        ("", "empty"),
        (TEXT.replace("\n", ",7\n", 3).replace(",7\n", "\n", 2), "Line 3 has 6 cells"),
        (TEXT + "1,2\n1,2,c,0,1\n", "Line 42 has 2 cells"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_faults_in_a_table_are_named(data, message, csv):
    with pytest.raises(blr.InputError, match=message):
        answer(csv(data))


def test_an_unclosed_quote_does_not_swallow_rows(csv):
    data = DATA.assign(note="fine").to_csv(index=False).splitlines()
    data[20] = data[20].replace("fine", '"tall')
    with pytest.raises(blr.InputError, match="line 21 swallows"):
        answer(csv("\n".join(data)))


def test_real_dates_are_refused():
    with pytest.raises(blr.InputError, match="dates"):
        answer(DATA.assign(x=pd.date_range("2020", periods=40)))


def test_thousands_separators_need_the_columns_own_evidence(csv):
    data = DATA.assign(x=1000 + 37 * np.arange(40))
    path = csv(data.assign(x=data.x.map("{:,}".format)))
    with pytest.raises(blr.InputError, match=r"'x', '1,000' could be.*decimal='\.'"):
        answer(path)
    assert answer(path, decimal=".") == answer(data)
    for settled in (data.assign(x=data.x - 100), data.assign(x=data.x + 0.5)):
        assert answer(csv(settled.assign(x=settled.x.map("{:,}".format)))) == answer(settled)
    dotted = data.assign(x=data.x.map(lambda v: f"{v:,}".replace(",", ".")))
    with pytest.raises(blr.InputError, match="decimal or a number of thousands"):
        answer(csv(dotted.to_csv(index=False, sep=";", decimal=",")))


def test_zero_weights_and_trials_are_dropped_and_counted():
    data = DATA.assign(w=np.where(DATA.g == "c", 0, 1))
    rows = blr.Model(FORMULA, data, weights="w").data.schema.rows
    assert rows.dropped == {"zero weights": (DATA.g == "c").sum()}
    assert answer(data.assign(y=data.y * data.w), trials="w") == answer(DATA[DATA.g != "c"])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weights": "x"}, "must hold counts"),
        ({"trials": "d"}, "more than its 0 trials"),
        ({"offset": "g"}, "should hold numbers"),
    ],
)
def test_bad_counts_are_refused(keywords, message):
    with pytest.raises(blr.InputError, match=message):
        answer(DATA, "y ~ âge", **keywords)


@settings(max_examples=300)
@given(st.text('01,;\t\n\r" .xyNA-e', max_size=40))
def test_the_reader_raises_only_our_error(text):
    with suppress(blr.InputError):
        assert blr.Model("y ~ x", io.StringIO("y,x\n" + text)).data.schema.rows.used > 0


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels(kind, tmp_path):
    path, data = tmp_path / f"data.{kind}", simulated(40)
    data = data.assign(
        g=data.g.map({"a": 1, "b": 2, "c": 3}), pain=np.arange(40) % 11, age=np.arange(40) + 20
    )
    data.loc[0, "age"] = 999
    labels = {
        "y": {0: "Alive", 1: "Dead"},
        "g": {1: "white", 2: "black", 3: "black", 9: "Refused"},
        "pain": {0: "none", 10: "worst"},
        "x": {999: "Unknown"},
        "age": {999: "Unknown"},
    }
    getattr(pyreadstat, f"write_{kind}")(data, path, variable_value_labels=labels)
    found = answer(path, "y ~ x + pain + g", event=1)
    assert list(found) == ["Intercept", "x", "pain", "g[T.black]"]
    assert list(found.values()) == list(answer(data, "y ~ x + pain + I(g > 1)").values())
    with pytest.raises(blr.InputError, match=r"'age'.*'Unknown'"):
        answer(path, "y ~ age", event="dead")
    for token in (999, "unknown"):
        assert answer(path, "y ~ age", event="dead", missing=token) == answer(data[1:], "y ~ age")


def test_single_precision_stata_numbers_are_what_was_typed(tmp_path):
    data = DATA.assign(x=np.resize([0.1, 0.2, 0.3], 40))[["y", "x"]]
    data.astype({"x": "float32"}).to_stata(tmp_path / "data.dta")
    assert answer(tmp_path / "data.dta", "y ~ I(x > 0.2)") == answer(data, "y ~ I(x > 0.2)")


@pytest.mark.parametrize(
    ("term", "levels"),
    [("C(g)", ["38.9", "250.1", "250.10"]), ("g", ["Decile 1", "Mayo 2"]), ("g", ["1:16", "1:32"])],
)
def test_codes_that_look_like_numbers_or_dates_stay_levels(term, levels, csv):
    model = blr.Model(f"y ~ {term}", csv(DATA.assign(g=np.resize(levels, 40))))
    assert model.data.schema.encoder.levels[term] == levels


def test_missing_tokens_match_by_value_and_an_idle_one_is_noted():
    data = DATA.assign(g=pd.Categorical(np.resize([1.0, 2.0, -99.0], 40)))
    assert blr.Model("y ~ g", data, missing=-99).data.schema.rows.dropped == {"missing g": 13}
    assert blr.Model("y ~ g", data, missing="98,99").data.schema.rows.notes == [
        "No cell in use is '98,99'."
    ]


def test_a_polars_categorical_has_the_sorted_reference():
    data = DATA.sort_values("g", ascending=False)
    assert answer(pl.from_pandas(data).with_columns(pl.col("g").cast(pl.Categorical))) == answer(
        DATA
    )
