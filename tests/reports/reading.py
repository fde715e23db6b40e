"""A synthetic cohort, and a report as its reader sees it."""

import re
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd

TAG, FORMULA, DOLLARS, LONG = "<script>alert(1)</script>", "=1+1", "_$\\x$\x07海", "W" * 200


def cohort(groups=("CTR", "AD"), size=18, seed=0, first_id=0, sites=3):
    """Descriptor (3, 1) and age rise with the group, and volume falls."""
    rng, level = np.random.default_rng(seed), np.repeat(range(len(groups)), size)
    frame = pd.DataFrame({"subject": [f"s{first_id + i}" for i in range(len(level))]})
    frame["group"] = np.array(groups)[level]
    for n, ell in [(2, 0), (2, 2), (3, 1), (3, 3)]:
        signal = 2.5 * level * ((n, ell) == (3, 1))
        frame[f"left_hippocampus_zernike_{n}_{ell}"] = rng.normal(size=len(level)) + signal
    frame["left_hippocampus_volume_mm3"] = rng.normal(3000 - 250 * level, 300)
    frame["age"] = rng.normal(70 + 3 * level, 5)
    frame["site"] = [f"clinic {i % sites}" for i in range(len(level))]
    return frame


def words(page):
    return " ".join(unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.S)).split())


def page_in(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def table_of(page, name):
    """A dictionary of cells by heading, for each row."""
    (markup,) = re.findall(rf'id="table-{name}".*?</table>', page, re.S)
    headings = [words(cell) for cell in re.findall(r'<th scope="col">(.*?)</th>', markup)]
    rows = [re.findall(r"<td.*?>(.*?)</td>", row) for row in re.findall(r"<tr.*?</tr>", markup)]
    return [dict(zip(headings, map(words, row), strict=True)) for row in rows if row]


def numbers(cell):
    return [float(part) for part in re.findall(r"[+-]?\d[\d.e+-]*", cell.replace("−", "-"))]


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def csv(folder, name):
    return pd.read_csv(folder / f"{name}.csv")
