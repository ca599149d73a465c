import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpdask.data.ids import match_ids
from gpdask.data.tables import read_table
from gpdask.errors import InputError

IDS = ["007", "276000811476506", "B12"]


@pytest.fixture
def table_of(tmp_path):
    def read(text, **options):
        (tmp_path / "pheno.csv").write_bytes(text.encode())
        return read_table(tmp_path / "pheno.csv", **options)

    return read


@pytest.fixture
def column_of(table_of):
    return lambda *cells, mark="\t": table_of(
        "\n".join(f"a{i}{mark}{c}" for i, c in enumerate(["y", *cells])).replace("a0", "id", 1)
    )


def assert_is_the_clean_table(table):
    assert table.ids(table.id_column(None)).tolist() == IDS
    np.testing.assert_array_equal(table.numbers("milk"), [1234.5, np.nan, -0.25])


@pytest.mark.parametrize(
    "text",
    [
        "id,milk\n007,1234.5\n276000811476506,NA\nB12,-0.25\n",
        "id\tmilk\r007\t1234.5\r276000811476506\rB12\t-.25",
        "  cow   milk\n007\t1234.5\n\n276000811476506  .\n B12 −0.25 \n",
        "cow milk\n007 1234,5\n276000811476506 n/a\nB12 -0,25\n",
        "\ufeffID;Milk\r\n007;1.234,5\r\n;\r\n276000811476506;\r\nB12;-0,25\r\n;\r\n",
        'sep=,\n"id", "milk ",\n"007", "1,234.5",\n276000811476506, #N/A,\nB12, -2.5E-1,\n',
        "Milk yields, spring 2024\nExported by,me\n\ncow,milk\n007,1234.5\n276000811476506,\nB12,-0.25\n",
        "Milk yield\n# a note\ncow milk\n007 1234.5\n276000811476506 NaN\n# another\nB12 -0.25\n",
        "id,kind,milk\n007,sample,1234.5\n276000811476506,,\nB12,animal,-0.25\nTotal,,1234.25\n",
        "#FID IID milk\nf 007 1234.5\nf 276000811476506 NA\nf B12 -0.25\n",
        '"","animal","milk"\n"1","007",1234.5\n"2","276000811476506",NA\n"3","B12",-0.25\n',
        '"milk"\n"007" 1234.5\n"276000811476506" NA\n"B12" -0.25\n',
        'id,note,milk\n007,"a;\nb",1234.5\nid,note,milk\n276000811476506,5" tall,\nB12,,-0.25\n',
    ],
)
@pytest.mark.parametrize("expect", [(), ("milk",)])
def test_tables_as_people_save_them(table_of, text, expect):
    assert_is_the_clean_table(table_of(text, expect=expect))


def test_excel_with_a_cover_sheet_a_title_and_formatted_ids(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet, born = book.create_sheet(), datetime.datetime(2020, 3, 4)
    for row in (["Yields"], [], ["id", "milk", "born"], [7, 1234.5, born], [276000811476506], ["B12", -0.25]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "pheno.xlsx")
    table = read_table(tmp_path / "pheno.xlsx", ["milk"])
    assert_is_the_clean_table(table)
    assert table.dates("born").tolist() == [born.date(), None, None]
    assert table.place(1).endswith("pheno.xlsx, row 5")


def test_a_data_frame_with_its_ids_in_a_column_or_the_index():
    frame = pd.DataFrame({"cow": IDS, "milk": [1234.5, None, -0.25]})
    for source in (frame, frame.set_index("cow"), frame.convert_dtypes()):
        assert_is_the_clean_table(read_table(source))


@settings(deadline=None, derandomize=True, max_examples=50)
@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=5), st.sampled_from([",.", ";,", "\t.", " ."]))
def test_numbers_survive_any_separator(tmp_path_factory, values, marks):
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    pd.DataFrame({"id": "a", "y": values}).to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    assert read_table(path).numbers("y").tolist() == values


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        (" A1  0  0\r\n A2  A1  0\r\n", ["1", "2", "3"], 2),
        ("Bella,Max,Rosa\nLuna,Otto,Bella\n", ["1", "2", "3"], 2),
        ("calf,father,mother\nBella,Max,Rosa\nMax,0,Ida\nRosa,Otto,0\n", ["calf", "father", "mother"], 3),
        ("calf,par1,par2\nA1,0,0\n", ["calf", "par1", "par2"], 1),
    ],
)
def test_a_header_may_be_absent(table_of, text, columns, rows):
    table = table_of(text, header=None)
    assert (table.columns, len(table)) == (columns, rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,milk\n", "no rows"),
        ("id,mlk\na,1\n", "no column 'milk'. Did you mean 'mlk'"),
        ("id,milk,milk\na,1,2\n", "2 columns named 'milk'"),
        ("id,milk\n\na,1\nb,dry\n", "line 4, column 'milk': 'dry' is not a number"),
        ("id,milk\na,1\nb,inf\n", "'inf' is not a number"),
        ("id;milk\na;1,5\nb;2.5\n", "another decimal mark"),
        ('id,milk\na,"1,234"\n', "decimals or thousands"),
        ("id;milk;fat\na;1.234;1.5\nb;2.345;1,5\n", "decimals or thousands"),
        ("id,milk\na,1\nb,2,5\nc,3\n", "line 3: 3 cells"),
        ("id,milk\na,1,5\nb,2,5\n", "3 cells"),
        ("id milk\nDE 01 5\nDE 02 6\n", "3 cells"),
        ("id fat milk\na 1 2\nb 2\nc 1 2\n", "line 3: 2 cells"),
        ('id,milk,note\na,1,"big\nb,2,x\nc,3,x\n', "line 2: a quotation mark"),
        ("id,milk\na,1\nb,2\na,3\n", r"line 4: the ID 'a' is repeated \(first at .*line 2"),
        ("id,milk\na,1\n,2\n", "line 3: the ID is missing"),
        ("id;milk\n2,76001E+14;1\n", "scientific notation"),
    ],
)
def test_a_mistake_is_named_with_its_place(table_of, text, message):
    with pytest.raises(InputError, match=r"pheno\.csv.*" + message):
        table = table_of(text, expect=["milk"])
        table.ids("id"), table.numbers("milk")


def test_text_that_looks_the_same_is_the_same(column_of):
    assert set(column_of("Mu\u0308ller Hof", "Müller\u00a0Hof", "Müller Hof\u200b").text("y")) == {
        "Müller Hof"
    }


def test_levels_spelled_nearly_alike_are_pointed_out(column_of, caplog):
    assert column_of("North", "NORTH", "none").text("y").tolist() == ["North", "NORTH", "none"]
    assert "'North' and 'NORTH' are taken to be different" in caplog.text


def test_other_encodings_are_refused_with_the_mend(tmp_path):
    (tmp_path / "pheno.csv").write_text("id,höhe\na,1\n", encoding="cp1252")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_table(tmp_path / "pheno.csv")


def test_minus_nine_and_zero_are_data_unless_declared(column_of, caplog):
    assert column_of(-9, 0, -8, 4).numbers("y").tolist() == [-9, 0, -8, 4]
    assert not caplog.records
    piled = column_of(-9, "-9.0", -9, 0, 1.5)
    assert piled.numbers("y").tolist() == [-9, -9, -9, 0, 1.5]
    assert "-9 stands in 3 of 5 rows" in caplog.text
    assert np.isnan(piled.numbers("y", missing=["-9"])).tolist() == [True, True, True, False, False]


@pytest.mark.parametrize(
    "cells", [(-999, 12, 30, 25), (*[-999] * 10, -1500, -40, 800)], ids=["apart", "piled"]
)
def test_an_undeclared_code_is_refused_and_not_fitted(column_of, cells):
    table = column_of(*cells)
    with pytest.raises(InputError, match="--missing -999"):
        table.numbers("y")
    assert np.isnan(table.numbers("y", missing=["-999"])).tolist() == [cell == -999 for cell in cells]
    assert column_of(-999, -1500, -40, 800).numbers("y")[0] == -999


@pytest.mark.parametrize(
    "cells",
    [
        ("2020-03-04", "2021-12-31 14:30:00"),
        ("20200304", "2021/12/31"),
        ("4/3/2020", "31/12/2021"),
        ("3/4/20", "12/31/21"),
        ("04.03.2020", "31.12.2021"),
        ("4-Mar-20", "December 31st, 2021"),
    ],
)
def test_spellings_of_dates(column_of, cells):
    assert column_of(*cells, "NA", 2019).dates("y").astype(str).tolist() == [
        "2020-03-04",
        "2021-12-31",
        "NaT",
        "2019-01-01",
    ]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("01/02/2024", "03/04/2024"), "day or the month first"),
        (("13/02/2024", "02/13/2024"), "not a date"),
        (("2024-02-30",), "not a date"),
        (("43894",), "not a date"),
    ],
)
def test_unclear_dates_are_refused(column_of, cells, message):
    with pytest.raises(InputError, match=message):
        column_of(*cells).dates("y")


def test_ids_are_matched_as_text_and_near_misses_pointed_out(caplog):
    assert match_ids(np.array(["B12", "7", "x"]), np.array(IDS), "pheno", "geno").tolist() == [2, -1, -1]
    assert "'7' and '007' differ only in leading zeros" in caplog.text


@pytest.mark.parametrize(
    ("id", "hint"), [("b12", "letter case"), ("0_B12", "family ID"), ("x", "right column")]
)
def test_no_id_in_common_shows_both_sides(id, hint):
    with pytest.raises(InputError, match=rf"pheno \('{id}'\) is in geno \('007'.*{hint}"):
        match_ids(np.array([id]), np.array(IDS), "pheno", "geno")


@pytest.mark.parametrize("mark", [" ", ","])
@pytest.mark.parametrize("title", ["", "# a b\n", "Pedigree\n"])
def test_rows_of_text_above_numbers_are_not_titles_in_a_table_with_no_header(tmp_path, mark, title):
    rows = "ID7 ID5 ID6\nID5 ID1 ID2\nID6 ID1 ID3\nID1 0 0\nID2 0 0\n".replace(" ", mark)
    (tmp_path / "table.txt").write_text(title + rows)
    assert list(read_table(tmp_path / "table.txt", header=None).text("1")) == [
        "ID7",
        "ID5",
        "ID6",
        "ID1",
        "ID2",
    ]
