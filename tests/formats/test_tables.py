"""Tables in files, however they were saved."""

import csv
import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import zernike_gpu as zg
from zernike_gpu.formats.export import write_table
from zernike_gpu.formats.files import TABLE_SUFFIXES, suffix_of
from zernike_gpu.formats.label_tables import read_label_table
from zernike_gpu.formats.tables import read_table


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(name, data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return file.getvalue()


def saved(folder, data, name="t.csv"):
    path = folder / name
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


CLEAN = "subject,site,volume\n007,Zürich,1520.5\n010,Köln,\nb-1,Oslo,-3e2\n"
SEMI = CLEAN.replace(",", ";")
SPACED = CLEAN.replace("Köln,", "Köln,NA").replace(",", " ")
ROWS = [["subject", "site", "volume"], ["007", "Zürich", 1520.5], ["010", "Köln"]]
ROWS.append(["b-1", "Oslo", -300])
SAVED = {
    "clean": CLEAN,
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "crlf written twice": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 2),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": SEMI.replace(".", ","),
    "thousands commas": SEMI.replace("1520", "1,520"),
    "thousands points": SEMI.replace("1520.", "1.520,"),
    "thousands spaces": SEMI.replace("1520.", "1\u00a0520,"),
    "sep line": f"sep=;\n{SEMI}",
    "titles": f"Our cohort, by subject\nSubject:,all\n,,\n\n{CLEAN}",
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "spaces and case": CLEAN.replace(",", " , ").replace("subject", " SUBJECT"),
    "spaces before quotes": CLEAN.replace(",Zürich", ', "Zürich" '),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "one long row": CLEAN.replace("1520.5", "1520.5,,"),
    "short row": CLEAN.replace("Köln,", "Köln"),
    "missing word": CLEAN.replace("Köln,", "Köln,N/A"),
    "missing dash": CLEAN.replace("Köln,", "Köln,-"),
    "header again": CLEAN.replace("b-1", "subject,site,volume\nb-1"),
    "comments": f"# made by hand\n{CLEAN}# the end\n# a, b, c, d\n",
    "units and totals": CLEAN.replace("\n", "\n,,mm3\n", 1) + "Total,,1220.5\nMean,,610\n",
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n"
        for line in CLEAN.replace("\n", "\n---,:--,--:\n", 1).splitlines()
    ),
    "R": '"subject","site","volume"\n"1","007","Zürich",1520.5\n"2","010","Köln",NA\n'
    '"3","b-1","Oslo",-300',
    "R with ids as row names": '"site" "volume"\n"007" "Zürich" 1520.5\n"010" "Köln" NA\n'
    '"b-1" "Oslo" -300\n',
    "row numbers": ",subject,site,volume\n0,007,Zürich,1520.5\n4,010,Köln,\n2,b-1,Oslo,-300",
    "unnamed ids": CLEAN.replace("subject", ""),
    "unnamed ids, saved again": CLEAN.replace("subject", "Unnamed: 0"),
    "asegstats2table": CLEAN.replace("subject", "Measure:volume").replace(",", "\t"),
    "aparcstats2table": SPACED.replace("subject", "lh.aparc.a2009s.thickness"),
    "spaces": SPACED,
    "spaces and decimal commas": f"Our cohort, by site\n{SPACED.replace('.', ',')}",
    "aligned": "  " + SPACED.replace(" ", "   \t").replace("\n", " \r\n  "),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two parts": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "excel": workbook(data=ROWS),
    "excel with notes": workbook(notes=[["Read me"]], data=[["Cohort"], [], *ROWS, [], ROWS[0]]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name):
    table = read_table(saved(tmp_path, SAVED[name]), ["subject"])
    assert len(table.columns) == 3
    assert table.text(table.require("subject")) == ["007", "010", "b-1"]
    assert table.text(table.require("Site")) == ["Zürich", "Köln", "Oslo"]
    np.testing.assert_array_equal(table.numbers("volume"), [1520.5, np.nan, -300])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "it is empty"),
        (workbook(data=[]), "it is empty"),
        ("name,volume\na,1\n", "no column 'subject'.* It has: name, volume"),
        ("subject,volume,volume\na,1,2\n", "two columns are named 'volume'"),
        ("Subject,SUBJECT,volume\na,b,2\n", "all read as 'subject'"),
        ("subject,volume\na,1\nb,1,5\nc,2\n", "line 3: it has 3 cells"),
        ("subject,volume\na,1,5\nb,1,5\n", "line 2: it has 3 cells"),
        ("subject age volume\na 70 1\nb 2\nc 71 3\n", "line 3: it has 2 cells.*write NA"),
        ("subject,volume\n\na,1\nb,big\n", "line 4: volume 'big' is not a number"),
        ('subject,volume\n"a\nb",1\n\nc\nd,big\n', "line 6: volume 'big' is not a number"),
        (workbook(a=[["Title"], *ROWS, ["c", "", "big"]]), "row 6: volume 'big' is not a number"),
        ('subject,volume\n"a,1\nb,2\nc,3\n', "line 2: a quotation mark"),
        ('volume,subject\n1,a\n2,"b\n3,c\n', "line 3: a quotation mark"),
        ('subject,volume\n"a,1\n"b,2\nc,3\n', "line 2: a quotation mark"),
        (",volume\n0,3.5\n1,4.5\n", "no column 'subject'"),
        (",patient,volume\n1,a,3\n2,a,4\n", "no column 'subject'"),
        (workbook(first=ROWS, second=ROWS), "sheets 'first', 'second'"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated"),
        (workbook(data=ROWS)[:-50], "corrupt"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "binary",
)
def test_what_cannot_be_read_is_named(tmp_path, data, message):
    def read():
        table = read_table(saved(tmp_path, data), ["subject"])
        table.require("subject")
        table.numbers("volume")

    with pytest.raises(zg.FileError, match=f"t.csv.*{message}"):
        read()


@pytest.mark.parametrize(
    ("text", "expected", "names"),
    [
        (",left hippocampus\na,1\nb,2\n", "subject", ["subject", "left hippocampus"]),
        (",volume\n1004,1\n1007,2\n", "subject", ["subject", "volume"]),
        (",Unnamed: 0,volume\n0,a,1\n1,b,2\n", "subject", ["subject", "volume"]),
        (",code,volume\n1,a,1\n2,b,2\n", "code", ["code", "volume"]),
        ("Measure:volume\tCSF\na\t1\n", "Measure:volume", ["Measure:volume", "CSF"]),
        ("Subject ID\na\nb\n", "subject", ["Subject ID"]),
        ("group,patient id\nAD,a 1\nCN,b 2\n", "id", ["group", "patient id"]),
        ("subject,volume\n", "subject", ["subject", "volume"]),
    ],
)
def test_the_columns_that_a_header_gives(tmp_path, text, expected, names):
    assert list(read_table(saved(tmp_path, text), [expected]).columns) == names


@pytest.mark.parametrize("seed", range(20))
def test_any_cells_that_the_csv_module_writes_are_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    pieces = ["a", "é", "7", " ", ",", ";", "\t", '"', "\n", ', "']
    writer = csv.writer(
        text := io.StringIO(),
        delimiter=",;\t"[seed % 3],
        quoting=csv.QUOTE_ALL if seed % 2 else csv.QUOTE_MINIMAL,
    )
    writer.writerow(["subject", "a", "b", "c"])
    rows, lines = [], []
    for number in range(100):
        width = rng.choice(4, p=[0.05, 0.05, 0.05, 0.85])
        row = [f"s{number}", *("".join(rng.choice(pieces, 3)) for _ in range(width))]
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
        rows.append([cell.strip() for cell in row] + [""] * (3 - width))
    table = read_table(saved(tmp_path, text.getvalue()), ["subject"])
    assert [list(row) for row in zip(*map(table.text, table.columns))] == rows
    assert table.lines == lines


def test_a_table_of_many_blocks_keeps_its_order_and_every_bit(tmp_path, rng, monkeypatch):
    monkeypatch.setattr("zernike_gpu.formats.delimited._BYTES_PER_BLOCK", 1 << 12)
    monkeypatch.setattr("zernike_gpu.formats.tables._FEWEST_CELLS_FOR_THREADS", 1)
    values = rng.normal(size=(2000, 4)) * 10.0 ** rng.integers(-20, 20, (2000, 4))
    values[[700, 1500], -1] = np.nan
    text = pd.DataFrame(values, columns=list("abcd")).to_csv(index=False, lineterminator="\n")
    for form in (text, text.replace(",\n", "\n"), text.replace(",", ";").replace(".", ",")):
        table = read_table(saved(tmp_path, form))
        np.testing.assert_array_equal(table.matrix(list("dcba")), values[:, ::-1])


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Excel 97-2003.*save it as .xlsx"),
        ("t.ods", zipped("content.xml", ""), "OpenDocument.*save it as .xlsx"),
        ("t.sav", b"$FL2@(#) IBM", "SPSS.*read_spss"),
        ("t.dta", b"<stata_dta><header>", "Stata.*read_stata"),
        ("renamed.csv", b"<stata_dta><header>", "Stata"),
        ("t.rds", gzip.compress(b"X\n\0\0\0\3"), "R object.*write.csv"),
        ("t.csv", zipped("t.csv", CLEAN), "zip archive.*unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, data, message):
    assert suffix_of(name, TABLE_SUFFIXES)
    with pytest.raises(zg.FileError, match=message) as caught:
        read_table(saved(tmp_path, data, name))
    assert "corrupt" not in str(caught.value)


def test_small_files_that_stand_for_huge_tables_are_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "subject", 1
    book.save(far := io.BytesIO())
    for data, message in [
        (gzip.compress(bytes(1 << 20)) * 100, "unpacks to over"),
        (zipped("xl/workbook.xml", bytes(40 << 20)), "unpacks to over"),
        (far.getvalue(), "1,048,576 rows and 16,384 columns"),
        (",".join(f"c{n}" for n in range(5000)) + "\n" * 100_000, "5,000 columns"),
    ]:
        with pytest.raises(zg.FileError, match=message):
            read_table(saved(tmp_path, data))


def test_a_row_with_no_id_is_kept_for_its_caller_to_refuse(tmp_path):
    for row in (",a.nii,1", ",a.nii,"):
        table = read_table(saved(tmp_path, f"subject,file,icv\n{row}\nb,b.nii,2\n"), ["subject"])
        assert table.text("subject") == ["", "b"]


def test_a_manifest_is_read_without_pandas(tmp_path):
    path = saved(tmp_path, "subject,segmentation,icv_mm3\na,a.nii,1500000\nb,b.nii,\n")
    program = (
        "import sys, pathlib; from zernike_gpu.formats.tables import read_table; "
        "table = read_table(pathlib.Path(sys.argv[1]), ['subject']); "
        "table.categories('subject'); table.numbers('icv_mm3'); sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, path], check=True)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_written_tables_keep_every_bit_and_all_text(tmp_path, rng, suffix):
    names = ["007", "=1+1", "@x", "-3.5", "'=a", 'a,"b"\tc', "two\nlines", "é", "+cmd"]
    numbers = np.append(rng.normal(size=8) * 10.0 ** rng.integers(-300, 300, 8), np.nan)
    parts = [{"subject": names[rows], "=x": numbers[rows]} for rows in (slice(4), slice(4, None))]
    write_table(path := tmp_path / f"t{suffix}", suffix, parts)
    table = read_table(path, ["subject"])
    assert table.text("subject") == names
    np.testing.assert_array_equal(table.numbers("=x"), numbers)
    if suffix == ".parquet":
        assert pd.read_parquet(path).subject.tolist() == names
    else:
        frame = pd.read_csv(path, sep={".csv": ",", ".tsv": "\t"}[suffix], dtype=str)
        assert frame.columns.tolist() == ["subject", "'=x"]
        assert frame.subject.tolist()[:5] == ["007", "'=1+1", "'@x", "-3.5", "''=a"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dseg.tsv", "index\tname\tcolor\n0\tnone\t#000\n4\tLeft-CA1\t#f00\n9\tfornix\t#0f0\n"),
        ("names.csv", "Name;Index\nLeft-CA1;4\nfornix;9\n"),
        (
            "LUT.txt",
            "#No. Name R G B A\n0 Unknown 0 0 0 0\n4  Left-CA1  1 2 3 0\r\n9 fornix 1 2 3 0",
        ),
        ("a.ctbl", "# Slicer\n4 Left-CA1 1 2 3 255\n\n9 fornix 1 2 3 255\n"),
        (
            "snap.label",
            '# IDX -R- -G- -B- -A-- VIS MSH LABEL\n    0  0 0 0  0  0 0  "Clear Label"\n'
            '    4  255 0 0  0.5  1 1  "Left-CA1"\n    9  0 255 0  1  1 1  "fornix"\n',
        ),
        ("no_header.csv", "4,Left-CA1\n9,fornix\n"),
        ("no_header.txt", "# names\n4\tLeft-CA1\t#f00\n9\tfornix\t#0f0\n"),
        ("spaces.txt", "4 Left-CA1\n9 fornix\n"),
        ("label_is_the_name.csv", "index,label\n4,Left-CA1\n9,fornix\n"),
    ],
)
def test_tables_of_label_names(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_label_table(tmp_path / name) == {4: "Left-CA1", 9: "fornix"}


def test_label_names_may_hold_spaces(tmp_path):
    for text in ('4 1 2 3 1 1 1 "left head 2"', "4 left head 2", "4,left head 2"):
        assert read_label_table(saved(tmp_path, text, "names.txt")) == {4: "left head 2"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("4,head\n4,tail\n", "line 2: label 4 has two names"),
        ("index,name\n4.5,head\n", "line 2: index '4.5' is not a whole number"),
        ("1 a 0 0 0 0\n2 b 0 0 0 0\n3 c d 0 0\n", "line 3: '3 c d 0 0' is not written as"),
        ("index,name\n4,\n", "names no labels"),
    ],
)
def test_faulty_label_names_are_refused(tmp_path, text, message):
    with pytest.raises(zg.FileError, match=message):
        read_label_table(saved(tmp_path, text, "names.txt"))
