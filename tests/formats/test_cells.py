"""What a table's cells mean, in files and in DataFrames."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import zernike_gpu as zg
from zernike_gpu.formats.tables import frame_table, read_table


@pytest.fixture
def table_of(tmp_path):
    """From columns whose cells are separated by spaces."""

    def read(**columns):
        rows = zip(*([name, *cells.split()] for name, cells in columns.items()))
        (path := tmp_path / "t.csv").write_text("\n".join(map(";".join, rows)), "utf-8")
        return read_table(path, columns)

    return read


@pytest.mark.parametrize(
    ("cells", "expected", "is_numeric"),
    [
        ("+ - NA −", ["+", "-", None, "-"], False),
        ("AD - CN ?", ["AD", None, "CN", None], False),
        ("mild none n/a", ["mild", "none", None], False),
        ("1 None 2 -", ["1", None, "2", None], True),
        ("1,5 2 >1700", ["1,5", "2", ">1700"], True),
        ("01.02.2020 3.4.2021", ["01.02.2020", "3.4.2021"], False),
        ("NA NaN", [None, None], False),
    ],
)
def test_categories(table_of, cells, expected, is_numeric):
    table = table_of(x=cells)
    assert table.categories("x") == expected
    assert table.is_numeric("x") is is_numeric


@pytest.mark.parametrize(
    ("cells", "beside", "expected"),
    [
        ("1.020 980", "70.5 71", [1.02, 980]),
        ("1.020 0.125", "70,5 71", [1.02, 0.125]),
        ("1.020 1.980,5", "70,5 71", [1020, 1980.5]),
        ("1.020 1.500.000", "70,5 71", [1020, 1500000]),
        ("2,512 2,634", "70,5 71", [2.512, 2.634]),
        ("1.020 980", "a,b 1,2,3", [1.02, 980]),
        ("+5 −1e-999", "1 2", [5, 0]),
    ],
)
def test_numbers_beside_another_column(table_of, cells, beside, expected):
    assert_array_equal(table_of(x=cells, other=beside).numbers("x"), expected)


@pytest.mark.parametrize(
    ("cells", "beside", "message"),
    [
        ("980 1.020", "70,5 71", "line 3: x '1.020' is ambiguous beside the decimal commas"),
        ("980 1.020", "1.500,5 71", "'1.020' is ambiguous"),
        ("NA 1.020", "70,5 71", "'1.020' is ambiguous"),
        ("980,5 1.020", "70 71", "is ambiguous"),
        ("1,520 900", "70 71", "'1,520' is ambiguous"),
        ("1,520 900", "70.5 71", "'1,520' is ambiguous"),
        ("1,5 2.5", "70 71", "is ambiguous"),
        ("1 1e999", "70 71", "line 3: x '1e999' is not a number"),
        ("NA -1e999", "70 71", "'-1e999' is not a number"),
        ("1 inf", "70 71", "'inf' is not a number"),
        ("- +", "70 71", "'[+]' is not a number"),
        ("1 1,2,3", "70 71", "'1,2,3' is not a number"),
    ],
)
def test_numbers_that_are_refused(table_of, cells, beside, message):
    with pytest.raises(zg.FileError, match=message):
        table_of(x=cells, other=beside).matrix(["x"])


ADNI_IDS = " ".join(f"999_S_{9000 + number}" for number in range(6))


@pytest.mark.parametrize(
    ("name", "cells", "are_codes"),
    [
        ("education", "16 -4 12 -1 18 20", True),
        ("ICV", "1.5e6 -4.0 1.4e6 -1 1.6e6 1.3e6", True),
        ("unasked", "-4 -4 -4 -4 -4 -4", True),
        ("MHPSYCH", "0 1 0 -1 0 1", True),
        ("ADNI_MEM", "0.3 -4 -0.2 -1 1.1 0", False),
        ("memory_z", "0.3 0.4 0.2 -1 1.1 0", False),
        ("MMSE_change", "0 -4 2 -1 1 0", False),
        ("GROUP", "1 -1 1 1 1 1", False),
        ("reverted", "1 -1 0 0 0 1", False),
    ],
)
def test_adni_codes_are_missing_only_where_they_are_codes(table_of, name, cells, are_codes):
    written = np.array(cells.split(), float)
    is_missing = np.isin(written, [-4, -1]) & are_codes
    for signs in ({"PTID": ADNI_IDS}, {"RID": "1 2 3 4 5 6", "VISCODE": "bl " * 6}):
        table = table_of(**signs, **{name: cells})
        assert_array_equal(table.numbers(name), np.where(is_missing, nan, written))
        assert [cell is None for cell in table.categories(name)] == is_missing.tolist()
    assert_array_equal(table_of(PTID="a b c d e f", **{name: cells}).numbers(name), written)


def test_adni_codes_among_words_are_missing(table_of):
    table = table_of(PTID=ADNI_IDS, sex="Male -4 -4 -4 -1 Female")
    assert table.categories("sex") == ["Male", None, None, None, None, "Female"]
    assert not table.is_numeric("sex")


def test_a_frame_is_never_changed():
    frame = pd.DataFrame({"PTID": ADNI_IDS.split()[:2], "education": [16.0, -4.0]})
    frame.attrs["sidecar"] = "kept"
    before = frame.copy(deep=True)
    values = frame_table(frame, "frame").numbers("education")
    assert_array_equal(values, [16, nan])
    values[:] = 0
    pd.testing.assert_frame_equal(frame, before)
    assert frame.attrs == {"sidecar": "kept"}


def test_attrs_are_never_copied():
    class Large:
        def __deepcopy__(self, memo):
            raise AssertionError("copied")

    frame = pd.DataFrame({"x": [1.5]})
    frame.attrs["large"] = Large()
    assert_array_equal(frame_table(frame, "frame").numbers("x"), [1.5])


@pytest.fixture(params=["frame", "parquet"])
def typed(request, tmp_path):
    def read(frame):
        if request.param == "frame":
            return frame_table(frame, "frame")
        frame.to_parquet(path := tmp_path / "t.parquet")
        return read_table(path)

    return read


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([7, None], ["7", None]),
        ([12345678901.0, 0.5], ["12345678901", "0.5"]),
        (np.float32([0.1, 7]), ["0.1", "7"]),
        (pd.array([2**60 + 1, None], "Int64"), [str(2**60 + 1), None]),
        (pd.array([True, None], "boolean"), ["True", None]),
        ([True, False], ["True", "False"]),
        (pd.array(["007", None], "string"), ["007", None]),
        (pd.Categorical(["AD", None]), ["AD", None]),
        (pd.Categorical([1.0, None]), ["1", None]),
        (pd.to_datetime(["2020-01-31", None]), ["2020-01-31", None]),
        ([datetime.date(2020, 1, 31), None], ["2020-01-31", None]),
        ([None, None], [None, None]),
    ],
)
def test_every_type_of_column_reads_as_categories(typed, column, expected):
    assert typed(pd.DataFrame({"x": column})).categories("x") == expected


def test_typed_numbers_keep_every_bit(typed, rng):
    doubles = rng.normal(size=50) * 10.0 ** rng.integers(-300, 300, 50)
    singles = rng.normal(size=50).astype(np.float32)
    table = typed(pd.DataFrame({"a": doubles, "b": singles}))
    assert_array_equal(table.matrix(["a", "b"]), np.column_stack([doubles, singles]))
    with pytest.raises(zg.FileError, match="row 2: a 'inf' is not a number"):
        typed(pd.DataFrame({"a": [1, np.inf]})).numbers("a")


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.Index(["007", "b"], name="subject"), ["007", "b"]),
        (pd.RangeIndex(5, 7, name="subject"), ["5", "6"]),
        (pd.Index(["007", "b"]), ["007", "b"]),
        (pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["subject", "visit"]), ["a", "a"]),
        (pd.Index([9, 4]), None),
    ],
)
def test_ids_in_the_index(typed, index, ids):
    table = typed(pd.DataFrame({"x": [1.5, 2.5]}, index))
    assert (table.text("subject") if "subject" in table.columns else None) == ids


def test_mixed_columns_and_odd_names():
    frame = pd.DataFrame(
        {
            0: [7, "007", 8.0, pd.NA],
            1.5: [0.1 + 0.2, "NA", "3", None],
            "flag": [1, True, 2.5, None],
            "bins": pd.cut([1, 1, 3, 9], [0.5, 2.5, 4.5]),
            "groups": pd.Categorical([1, "AD", 1, None]),
        }
    )
    table = frame_table(frame, "frame")
    assert table.text("0") == ["7", "007", "8", ""]
    assert_array_equal(table.numbers("1.5"), [0.1 + 0.2, nan, 3, nan])
    assert table.text("flag") == ["1", "True", "2.5", ""]
    assert table.categories("bins") == ["(0.5, 2.5]", "(0.5, 2.5]", "(2.5, 4.5]", None]
    assert table.categories("groups") == ["1", "AD", "1", None]
    with pytest.raises(zg.FileError, match="frame: two columns are named '1'"):
        frame_table(pd.DataFrame([[1, 2]], columns=[1, "1"]), "frame")
