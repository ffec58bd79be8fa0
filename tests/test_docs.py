import ast
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import bayes_logreg as blr
from bayes_logreg.cli.arguments import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LAYERS = [
    "numerics",
    "families",
    "priors",
    "core",
    "reading",
    "formula",
    "design",
    "imputation",
    "sampling",
    "estimators",
    "results",
    "storage",
    "analysis",
    "model",
    "ranking",
    "reporting",
    "sklearn",
    "cli",
    "compare",
    "__main__",
]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fetch = examples(ROOT / "docs" / "example-data.md", "sh")[0].splitlines()[-1]
    exec(shlex.split(fetch)[-1], {})
    return tmp_path


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, workspace):
    names = {}
    exec("\n".join(examples(page, "python")), names)
    assert names["blr"] is blr


@pytest.mark.parametrize("name", ["coming-from.md", "example-data.md"])
def test_examples_print_what_the_page_shows(name, workspace, capsys):
    page, names = ROOT / "docs" / name, {}
    for code, shown in zip(examples(page, "python"), examples(page, "text"), strict=True):
        exec(code, names)
        assert capsys.readouterr().out.split() == shown.split()


def test_pages_that_use_the_example_data_say_where_it_comes_from():
    texts = {page.name: page.read_text(encoding="utf-8") for page in PAGES}
    silent = [
        n for n, text in texts.items() if "birthwt.csv" in text and "example-data" not in text
    ]
    assert silent == ["example-data.md"]


def test_command_examples_run(workspace, command):
    for line in examples(ROOT / "docs" / "command-line.md", "sh")[0].splitlines():
        _, _, module, *arguments = shlex.split(line)
        assert command(*module.split(".")[1:], *arguments)[0] == 0
    assert {"fit.nc", "ht.md", "predictions.csv"} <= {path.name for path in workspace.iterdir()}


def test_the_readme_shows_real_output(command):
    *exact, sampled = examples(PAGES[0], "text")[0].splitlines()
    lesson = command("compare")[1]
    assert all(line in lesson for line in exact)
    slope = re.search(r"posterior mean +equal-tailed +(\S+)", lesson)[1]
    assert float(sampled.split()[3]) == pytest.approx(float(slope), abs=0.02)


def test_every_option_is_documented():
    page = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    options = {*vars(parse(["compare"])), *vars(parse(["predict", "fit", "data"]))}
    missing = {name for name in options if f"--{name.replace('_', '-')}" not in page}
    assert missing == {"command", "data", "formula", "fit"}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


def test_public_names_have_docstrings():
    things = [getattr(blr, name) for name in blr.__all__]
    things += [getattr(blr.plots, name) for name in blr.plots.__all__]
    for owner in (blr.Model, blr.Fit):
        things += [
            getattr(owner, name)
            for name in list(vars(owner))
            if name[0] != "_" and name not in getattr(owner, "__annotations__", ())
        ]
    assert [thing for thing in things if not inspect.getdoc(thing)] == []


def test_imports_point_down():
    package = ROOT / "bayes_logreg"
    for path in package.rglob("*.py"):
        layer = path.relative_to(package).parts[0].removesuffix(".py")
        above = LAYERS[LAYERS.index(layer) + 1 :] if layer in LAYERS else LAYERS
        modules = [
            n.module
            for n in ast.walk(ast.parse(path.read_bytes()))
            if isinstance(n, ast.ImportFrom)
        ]
        used = {module.split(".")[1] for module in modules if module.startswith("bayes_logreg.")}
        assert layer == "__init__" or not used & set(above), path


def test_mypy_accepts_the_manual_and_catches_slips(tmp_path):
    manual = [
        code
        for page in PAGES
        if page.name != "architecture.md"
        for code in examples(page, "python")
    ]
    slips = ['model.fit("postrior")', "model.compare(sed=1)", "blr.Modle"]
    (tmp_path / "script.py").write_text("\n".join([*manual, *slips]), encoding="utf-8")
    lines = len((tmp_path / "script.py").read_text(encoding="utf-8").splitlines())
    options = ["--allow-redefinition", "--allow-untyped-defs", "--cache-dir", ROOT / ".mypy_cache"]
    command = [sys.executable, "-m", "mypy", *options, tmp_path / "script.py"]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r":(\d+): error", found) == [str(lines - k) for k in (2, 1, 0)], found
