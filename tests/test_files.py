"""Files as people keep them give the clean table's answer, or one message that says why not."""

import bz2
import csv as csv_module
import gzip
import io
import lzma

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from conftest import public, simulated
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_logreg as blr
from bayes_logreg.reading.sources import read_table

DATA = simulated(60)
TEXT = DATA.to_csv(index=False)
FORMULA = "y ~ x + z + g"
DOSES = "batch,dose,dead,n\na,1,1,20\nb,2,4,20\nc,3,9,20\nd,4,13,20\n"
AGES = DATA.assign(age=np.random.default_rng(0).integers(20, 80, 60))


def answer(source, formula=FORMULA, **keywords):
    return blr.Model(formula, source, **keywords).fit("mle").coef.round(8).to_dict()


def notes(source, formula=FORMULA, **keywords):
    return " ".join(blr.Model(formula, source, **keywords).data.schema.rows.notes)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, frame in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "old" else "visible"
        for row in [list(frame.columns), *frame.to_numpy().tolist()]:
            sheet.append(row)
    book.active = len(sheets) - 1
    book.save(path)
    return book


def test_an_unused_column_does_not_choose_the_decimal_mark(csv, command, tmp_path):
    data = DATA.assign(z=(DATA.z + 0.001).round(3))
    written = data.assign(z=data.z.map("{:.3f}".format).str.replace(".", ","), icd="250.1")
    path = csv(written.to_csv(index=False, sep=";"))
    assert answer(path) == answer(data)
    assert notes(path) == "The decimal mark is a comma in z."
    fit = blr.Model(FORMULA, data).fit("mle")
    blr.save(fit, tmp_path / "fit.nc")
    _, out, err = command("predict", tmp_path / "fit.nc", path, "--json")
    expected = fit.predict(data).probability.tolist()
    assert [row["probability"] for row in out["predictions"]] == pytest.approx(expected)
    assert err == "note: The decimal mark is a comma in z.\n"
    for separator in ",\t|":
        path = csv(written.to_csv(index=False, sep=separator))
        with pytest.raises(blr.InputError, match=r"'z'.*decimal or a number of thousands"):
            answer(path)
        assert answer(path, decimal=",") == answer(data)


def test_ticked_answers_are_not_decimals(csv):
    path = csv(DATA.assign(g=DATA.g.map({"a": "1", "b": "1,2", "c": "1,3"})))
    for source in (path, pd.read_csv(path)):
        with pytest.raises(blr.InputError, match=r"list of answers.*C\(g\)"):
            answer(source)
    assert list(answer(path, "y ~ C(g)")) == ["Intercept", "C(g)[T.1,2]", "C(g)[T.1,3]"]


def test_a_number_in_a_sheet_is_that_number(tmp_path):
    data = DATA.assign(z=(DATA.z + 0.001).round(3), note="2,5")
    workbook(tmp_path / "a.xlsx", data=data)
    assert answer(tmp_path / "a.xlsx") == answer(tmp_path / "a.xlsx", decimal=",") == answer(data)


def test_parquet_keeps_types_and_sorts_unordered_levels(tmp_path, command):
    data = DATA.assign(z=np.resize([0.1, 0.2, 0.3], 60)).sort_values("g", ascending=False)
    ids = [None, *(2**60 + i % 3 for i in range(59))]
    frame = pl.from_pandas(data).with_columns(
        pl.col("z").cast(pl.Float32),
        pl.col("g").cast(pl.Categorical),
        id=pl.Series(ids),
        blob=pl.lit(b"\xff\x00"),
    )
    frame.write_parquet(path := tmp_path / "a.parquet")
    formula = "y ~ I(z > 0.2) + g"
    for source in (path, frame):
        assert answer(source, formula) == answer(data, formula)
        assert f"C(id)[T.{2**60 + 1}]" in answer(source, "y ~ C(id)")
    assert answer(data.astype({"z": "float32"}), formula) == answer(data, formula)
    blr.save(blr.Model(formula, path).fit("mle"), tmp_path / "fit.nc")
    status, out, _ = command("predict", tmp_path / "fit.nc", path)
    assert (status, out.count(str(2**60 + 1))) == (0, 20)


def test_single_precision_training_rows_are_inside_their_own_range():
    X = DATA[["x", "z"]].astype("float32")
    fit = blr.Model.from_arrays(X, DATA.y).fit("mle")
    assert not fit.predict(X).outside_range.any()
    assert not fit.predict(X.to_numpy()).outside_range.any()


def test_durations_are_not_levels(tmp_path):
    data = DATA.assign(g=pd.to_timedelta(np.resize([1, 26, 30], 60), "h"))
    workbook(tmp_path / "a.xlsx", data=data)
    data.to_parquet(tmp_path / "a.parquet")
    for name in ("a.xlsx", "a.parquet"):
        with pytest.raises(blr.InputError, match="'g' holds dates, times or durations"):
            answer(tmp_path / name)


@pytest.mark.parametrize(
    "cells",
    [
        ["10²", "10³"],
        ["54¹", "53", "60"],
        ["<0.05"] * 5 + ["4.8"],
        ["ND"] * 9 + ["1.2", "3.4", "5.6"],
    ],
)
def test_marked_numbers_are_neither_numbers_nor_levels(cells, csv):
    with pytest.raises(blr.InputError, match=f"'z' should hold numbers.*'{cells[0]}'"):
        answer(csv(DATA.assign(z=np.resize(cells, 60))))


def test_bands_are_levels_and_spreadsheet_errors_are_missing(csv):
    bands = DATA.g.map({"a": "<5", "b": "5-10", "c": ">10"})
    assert len(answer(csv(DATA.assign(g=bands)), "y ~ g")) == 3
    assert answer(csv(DATA.replace("a", "#NULL!"))) == answer(DATA[DATA.g != "a"])


@pytest.mark.parametrize(
    "below",
    [
        "Total,10,27,80\n",
        "\nGrand total:,,27,80\n\nSource: the lab\n",
        ",,,\nMin,1,1,20\nMax,4,13,20\nQ1,2,3,20\nMedian,2.5,6,20\n",
        "\n\nMin value,1,1,20\nMax value,4,13,20\n\nOverall mean,2.5,7,20\n",
        "\nSummary,,,\nMean,2.5,6.75,20\n",
    ],
)
def test_summaries_below_the_data_are_left_out(below, csv):
    clean = answer(csv(DOSES), "dead ~ dose", trials="n")
    assert answer(csv(DOSES + below), "dead ~ dose", trials="n") == clean
    assert "Left out as a summary: line" in notes(csv(DOSES + below), "dead ~ dose", trials="n")


@pytest.mark.parametrize(
    "text",
    [
        DOSES + "Total,9,30,90\n",
        DOSES + "Median,2.5,6,20\n",
        DOSES + "Combined,2.5,27,80\n",
        DOSES + "\nMedian,2,6,20\n\ne,5,18,20\nf,6,19,20\n\nMedian,5,18,20\n",
        DOSES + ",10,27,80\n",
        DOSES.replace("\n", "\nTotal,10,27,80\n", 1),
        DOSES.replace("c,", "Subtotal,3,5,40\nc,") + "Subtotal,7,22,40\n",
    ],
)
def test_other_summaries_are_refused(text, csv):
    with pytest.raises(blr.InputError, match=r"Total|Median"):
        answer(csv(text), "dead ~ dose", trials="n")


def test_a_level_or_a_name_is_no_summary(csv):
    knees = csv("surgery,dead,n\nNone,3,20\nPartial,5,20\nTotal,8,20\n")
    assert "surgery[T.Total]" in answer(knees, "dead ~ surgery", trials="n")
    model = blr.Model("dead ~ dose", csv(DOSES + "Max,5,18,20\n"), trials="n")
    assert model.data.schema.rows.used == 5


@pytest.mark.parametrize(
    "extra",
    ["mg,years,,,\n", 'Dose?,Age?,Arm?,Drug?,Died?\n"{""ImportId"":""Q1""}",b,c,d,e\n'],
)
def test_further_header_rows_are_left_out(extra, csv):
    path = csv(TEXT.replace("\n", "\n" + extra, 1))
    assert answer(path) == answer(DATA)
    assert "part of the header" in notes(path)


def test_the_sheet_is_the_visible_one_or_the_one_asked_for(tmp_path, command):
    path, stale = tmp_path / "a.xlsx", DATA.assign(y=1 - DATA.y)
    codebook = pd.DataFrame({"variable": list(DATA), "meaning": "text"})
    workbook(path, old=stale, codebook=codebook, data=DATA)
    assert answer(path) == answer(path, "y ~ . - d", sheet="DATA") == answer(DATA)
    assert answer(path, sheet="old") == answer(stale)
    with pytest.raises(blr.InputError, match="'codebook' and 'data'; say which"):
        answer(path, "y ~ .")
    workbook(path, first=stale, data=DATA)
    assert "--sheet" in command("compare", path, FORMULA)[2]
    with pytest.raises(blr.InputError, match="did you mean 'first'"):
        answer(path, sheet="frist")


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    data = DATA.assign(z=np.repeat([1.5, 2, 7], 20))
    book = workbook(path := tmp_path / "a.xlsx", data=data)
    for top in (2, 22, 42):
        book.active.merge_cells(f"B{top}:B{top + 19}")
    book.save(path)
    assert answer(path) == answer(data)


@pytest.mark.parametrize("codes", [[999] * 8, [9999], [-99], [99] * 4, [-1] * 3, [998, 999]])
def test_a_code_for_missing_is_queried(codes):
    data = AGES.assign(age=[*codes, *AGES.age[len(codes) :]])
    with pytest.raises(blr.InputError, match=f"'age' has {codes[-1]} .*missing=.*real="):
        answer(data, "y ~ age")
    assert answer(data, "y ~ age", missing=codes) == answer(data[len(codes) :], "y ~ age")
    assert blr.Model("y ~ age", data, real=codes).data.schema.rows.used == 60


def test_skewed_columns_are_not_queried():
    random = np.random.default_rng(1)
    for _ in range(20):
        data = DATA.assign(x=random.lognormal(3, 1.5, 60).round(), z=random.geometric(0.4, 60))
        assert blr.Model(FORMULA, data).data.schema.rows.used == 60


def test_a_token_can_be_for_one_column():
    data = DATA.assign(x=[99, *DATA.x[1:]], z=range(60, 120))
    assert answer(data, missing="x=99") == answer(data[1:])


@pytest.mark.parametrize(("code", "label"), [(-1, "Refused"), (80, "Don't know"), (99, "k.A.")])
def test_a_labelled_code_is_queried_in_training_and_in_new_rows(code, label, tmp_path):
    data, path = AGES.assign(age=[code, *AGES.age[1:]]), tmp_path / "a.dta"
    pyreadstat.write_dta(data, path, variable_value_labels={"age": {code: label}})
    with pytest.raises(blr.InputError, match=f"{label}.*missing="):
        answer(path, "y ~ age")
    assert answer(path, "y ~ age", missing=label) == answer(data[1:], "y ~ age")
    with pytest.raises(blr.InputError, match=label):
        blr.Model("y ~ age", data[1:]).fit("mle").predict(path)
    assert blr.Model("y ~ age", path, real=code).fit("mle").predict(path).probability.notna().all()


@pytest.mark.parametrize("place", [0, 5])
@pytest.mark.parametrize("cell", ["Ward 3\nnorth", "one\ntwo, three, four, five, six, seven"])
def test_line_breaks_in_quoted_cells(cell, place, csv):
    data = DATA.copy()
    data.insert(place, "note", [cell, *["-"] * 59])
    assert answer(csv(data)) == answer(DATA)
    with pytest.raises(blr.InputError, match=r"row 3 \(line 5 "):
        answer(csv(data.assign(x=[1, 2, "oops", *data.x[3:]])))


@settings(max_examples=150)
@given(
    st.lists(st.tuples(*[st.text('ab ,;"\n', max_size=5)] * 2), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_quoted_cells_come_back_as_written(cells, delimiter):
    rows = [[str(i), f"<{first}>", f"<{second}>"] for i, (first, second) in enumerate(cells)]
    file = io.StringIO()
    csv_module.writer(file, delimiter=delimiter).writerows([["id", "p", "q"], *rows])
    file.seek(0)
    assert read_table(file, ["id", "p", "q"]).frame.to_numpy().tolist() == rows


def test_a_large_file_follows_the_same_rules(csv):
    data = simulated(60_000)
    text = data.assign(note="-").to_csv(index=False).replace(",-\n", ',"a\nb"\n', 1)
    assert answer(csv(text + ",,,,,\nMean,5,,0.5,1,\n")) == answer(data)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(suffix, module, tmp_path):
    (path := tmp_path / f"a.csv.{suffix}").write_bytes(module.compress(TEXT.encode()))
    assert answer(path) == answer(DATA)


@pytest.mark.parametrize("separator", " \t,")
def test_row_names_as_r_writes_them(separator, csv):
    named = DATA.rename(index="case {}".format)
    text = named.to_csv(sep=separator, quoting=csv_module.QUOTE_NONNUMERIC)
    assert answer(csv(text.removeprefix(f'""{separator}'))) == answer(DATA)


def test_messages_name_the_format_or_the_guessed_code_page(csv):
    with pytest.raises(blr.InputError, match="an R data file"):
        answer(csv("\x8b", "a.rds", "latin-1"))
    with pytest.raises(blr.InputError, match=r"a \.parquet file, not text"):
        answer(io.BytesIO(DATA.to_parquet()))
    with pytest.raises(blr.InputError, match=r"no column 'płeć'.*encoding="):
        answer(csv(DATA.rename(columns={"x": "płeć"}), encoding="cp1250"), "y ~ płeć")


def test_a_stata_file_in_a_named_encoding(tmp_path):
    written = DATA.replace("b", "да".encode("cp1251").decode("latin-1"))
    written.to_stata(tmp_path / "a.dta", version=114)
    assert "g[T.да]" in answer(tmp_path / "a.dta", encoding="cp1251")


def test_new_rows_may_give_codes_for_labels_and_digits_for_truths(tmp_path):
    coded = DATA.assign(g=DATA.g.map({"a": 1, "b": 2, "c": 3}))
    labels = {"g": {1: "a", 2: "b", 3: "c"}}
    pyreadstat.write_sav(coded, tmp_path / "a.sav", variable_value_labels=labels)
    blr.save(blr.Model(FORMULA, tmp_path / "a.sav").fit("mle"), tmp_path / "fit.nc")
    fit = blr.load(tmp_path / "fit.nc")
    assert fit.predict(coded).equals(fit.predict(DATA))
    truths = DATA.assign(d=DATA.d == 1)
    fit = blr.Model("y ~ C(d)", truths).fit("mle")
    assert fit.predict(DATA).equals(fit.predict(truths))


def test_missing_cells_are_counted_by_column():
    data = public("MASS", "Pima.tr2")
    rows = blr.Model("type ~ bp + skin + bmi", data).data.schema.rows
    assert rows.missing == data[["bp", "skin", "bmi"]].isna().sum().to_dict()
    assert sum(rows.dropped.values()) == len(data) - len(data.dropna())
    assert rows.notes == ["Missing by column: 13 bp, 98 skin and 3 bmi."]


def test_a_level_lost_with_its_rows_is_named():
    data = DATA.assign(x=DATA.x.mask(DATA.g == "a"))
    assert notes(data) == "In g, every row with 'a' was dropped."
