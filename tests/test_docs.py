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
# Code, then any text block before the next code, perhaps marked as sampled; see docs/internals.md.
EXAMPLE = re.compile(
    r"```(?P<language>python|sh)\n(?P<code>.*?)```"
    r"(?:(?:(?!```).)*?"
    r'(?:<!-- sampled(?: lines with "(?P<lines>[^"]+)")?, within (?P<tolerance>[^>]+) -->\n)?'
    r"```text\n(?P<shown>.*?)```)?",
    re.DOTALL,
)
DECIMAL = re.compile(r"-?\d+\.\d+")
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


def title(page):
    return page.relative_to(ROOT).as_posix()


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def agrees(shown, printed, lines=None, tolerance=None):
    """Word for word, but for decimals in sampled lines: those that contain `lines`, or all."""
    if len(shown.splitlines()) != len(printed.splitlines()):
        return False
    for old, new in zip(shown.splitlines(), printed.splitlines(), strict=True):
        if tolerance and (lines or "") in old:
            allowed = {
                "rel" if "%" in size else "abs": float(size.replace("%", "e-2"))
                for size in tolerance.split(" or ")
            }
            was, now = ([float(x) for x in DECIMAL.findall(line)] for line in (old, new))
            if now != pytest.approx(was, **allowed):
                return False
            old, new = DECIMAL.sub("#", old), DECIMAL.sub("#", new)
        if old.split() != new.split():
            return False
    return True


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")  # pandas fits its tables to the terminal
    fetch = examples(ROOT / "docs" / "example-data.md", "sh")[0].splitlines()[-1]
    exec(shlex.split(fetch)[-1], {})
    return tmp_path


@pytest.fixture
def follow(request):
    """Run a page's examples, and hold each to the output below it, or rewrite that."""
    rewrite = request.config.getoption("--rewrite-docs")

    def check(page, runners):
        def replace(found):
            if found["language"] not in runners:
                return found[0]
            printed, shown = runners[found["language"]](found["code"]), found["shown"]
            printed = "".join(line.rstrip() + "\n" for line in printed.splitlines())
            if shown is None:
                assert not printed, f"{page.name} needs a text block below\n{found['code']}"
                return found[0]
            if shown.endswith("\n\n...\n"):
                printed = "\n\n".join([*printed.split("\n\n")[: shown.count("\n\n")], "...\n"])
            assert rewrite or agrees(shown, printed, found["lines"], found["tolerance"]), (
                f"{page.name} shows\n{shown}\nbut its example prints\n{printed}\n"
                "If that is right, run pytest tests/test_docs.py --rewrite-docs"
            )
            return found.string[found.start() : found.start("shown")] + printed + "```"

        text = EXAMPLE.sub(replace, page.read_text(encoding="utf-8"))
        if rewrite:
            page.write_text(text, encoding="utf-8", newline="\n")

    return check


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p, "python")], ids=title)
def test_examples_print_what_the_page_shows(page, workspace, follow, capsys, command):
    names = {}

    def python(code):
        exec(code, names)
        return capsys.readouterr().out

    def lesson_table(_):
        """The README shows one table of what its first command prints."""
        return re.search(r"^method +interval.*?\n(?=\n)", command("compare")[1], re.S | re.M)[0]

    follow(page, {"python": python} | ({"sh": lesson_table} if page == PAGES[0] else {}))
    assert names["blr"] is blr
    assert examples(page, "text") or page.name == "architecture.md"


def test_commands_print_what_the_page_shows(workspace, follow, command):
    def shell(code):
        """A block of one command shows its output. A list of them only has to succeed."""
        for line in code.splitlines():
            _, _, module, *arguments = shlex.split(line)
            status, out, _ = command(*module.split(".")[1:], *arguments)
            assert status == 0
        return out if len(code.splitlines()) == 1 else ""

    follow(ROOT / "docs" / "command-line.md", {"sh": shell})
    assert {"fit.nc", "ht.md", "predictions.csv"} <= {path.name for path in workspace.iterdir()}


@pytest.mark.parametrize(
    ("printed", "tolerance", "expected"),
    [
        ("map  1.00\nposterior 2.00 of 7", None, True),
        ("map 1.00\nposterior 2.01 of 7", None, False),
        ("map 1.00\nposterior 2.09 of 7", "0.1", True),
        ("map 1.00\nposterior 2.11 of 7", "0.1", False),
        ("map 1.00\nposterior 2.19 of 7", "10%", True),
        ("map 1.00\nposterior 2.19 of 7", "0.1 or 10%", True),
        ("map 1.00\nposterior -2.00 of 7", "10%", False),
        ("map 1.01\nposterior 2.00 of 7", "0.1", False),
        ("map 1.00\nposterior 2.00 of 8", "5", False),
        ("map 1.00\nposterior NaN of 7", "0.1", False),
        ("map 1.00", "0.1", False),
    ],
)
def test_only_sampled_decimals_may_differ(printed, tolerance, expected):
    assert agrees("map 1.00\nposterior 2.00 of 7", printed, "posterior", tolerance) == expected


@pytest.mark.parametrize("page", PAGES, ids=title)
def test_every_output_belongs_to_an_example(page):
    found = EXAMPLE.finditer(page.read_text(encoding="utf-8"))
    assert [each["shown"] for each in found if each["shown"]] == examples(page, "text")


def test_pages_that_use_the_example_data_say_where_it_comes_from():
    texts = {title(page): page.read_text(encoding="utf-8") for page in PAGES}
    silent = [
        n for n, text in texts.items() if "birthwt.csv" in text and "example-data" not in text
    ]
    assert silent == ["docs/example-data.md"]


def test_every_option_is_documented():
    page = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    options = {*vars(parse(["compare"])), *vars(parse(["predict", "fit", "data"]))}
    missing = {name for name in options if f"--{name.replace('_', '-')}" not in page}
    assert missing == {"command", "data", "formula", "fit"}


@pytest.mark.parametrize("page", PAGES, ids=title)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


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
