import doctest
import inspect
import os
import re
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import zernike_gpu as zg
from zernike_gpu import classify
from zernike_gpu.cli import app
from zernike_gpu.core.columns import parse_name
from zernike_gpu.demo import write_cohort
from zernike_gpu.features.registry import FAMILIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def beside_the_demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    write_cohort(folder / "demo")
    return folder


def modules_with_examples():
    for folder, _, names in os.walk(ROOT / "zernike_gpu", followlinks=True):
        for file in (Path(folder, name) for name in sorted(names) if name.endswith(".py")):
            if ">>>" in file.read_text():
                yield ".".join(file.relative_to(ROOT).with_suffix("").parts)


@pytest.mark.parametrize("module", sorted(modules_with_examples()))
def test_examples_in_docstrings(module):
    failed, tried = doctest.testmod(import_module(module))
    assert tried > failed == 0


EXPORTED = [getattr(package, name) for package in (zg, classify) for name in package.__all__]
PUBLIC = [each for each in EXPORTED if inspect.isfunction(each)]


@pytest.mark.parametrize("function", PUBLIC, ids=lambda f: f.__name__)
def test_public_functions_give_their_arguments_and_an_example(function):
    for name in inspect.signature(function).parameters:
        assert re.search(rf"\b{name}\b", function.__doc__), name
    assert ">>>" in function.__doc__


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda p: p.name
)
def test_examples_in_the_manual_print_what_their_comments_say(
    page, beside_the_demo, monkeypatch, capsys
):
    monkeypatch.chdir(beside_the_demo)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})
        assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", block)


def prose_of(page):
    """Without the blocks of code, whose comments look like headings."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_in(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose_of(page)):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            assert anchor in anchors_in(linked)


COMMANDS = get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example(name):
    assert f"  zernike-gpu {name}" in CliRunner().invoke(app, [name, "--help"]).output


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_commands_in_the_manual_have_the_options_that_it_uses(page):
    for name, rest in re.findall(r"^(?:\$ )?zernike-gpu (\w+)(.*)", page.read_text(), re.M):
        known = {option for parameter in COMMANDS[name].params for option in parameter.opts}
        assert set(re.findall(r" (--?[a-z][\w-]*)", rest.partition("#")[0])) <= known


def test_the_manual_names_every_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    page = (ROOT / "docs/install.md").read_text()
    assert [extra for extra in extras if f"`{extra}`" not in page] == ["nvrtc", "dev"]


@pytest.fixture(scope="module")
def with_every_family(beside_the_demo):
    manifest = beside_the_demo / "demo/one.csv"
    lines = (beside_the_demo / "demo/manifest.csv").read_text().splitlines(keepends=True)
    manifest.write_text("".join(lines[:2]))
    table = zg.extract(manifest, features=list(FAMILIES), order=2, device="cpu", jobs=1)
    return table.drop(columns=["synthetic", "t1", "pet_fdg", "pet_pib"])  # The manifest's own.


def test_the_manual_names_every_column_of_the_table(with_every_family):
    named = re.findall(r"`([\w<>]+)`", (ROOT / "docs/table.md").read_text())
    pattern = "|".join(re.sub(r"<\w+>", ".+", name) for name in named)
    assert [name for name in with_every_family if not re.fullmatch(pattern, name)] == []


def test_a_column_keeps_its_role_without_the_sidecar(with_every_family):
    """As when pandas reads the table, or scikit-learn passes on only its names."""
    for group in with_every_family.attrs["sidecar"]["columns"]:
        for name in group["quantities"]:
            column = parse_name(name)
            assert column, name
            assert column.role == group["role"], name
