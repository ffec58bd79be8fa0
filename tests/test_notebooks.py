import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))
pytestmark = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda p: p.name)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def prose(notebook):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def test_a_notebook_and_its_folded_answers_run(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    committed = pictures(notebook)
    answers = [
        "\n".join(re.findall(r"```python\n(.*?)```", folded, re.DOTALL))
        for folded in re.findall(r"<details>(.*?)</details>", prose(notebook), re.DOTALL)
    ]
    assert len(answers) >= 2
    assert all("assert" in answer for answer in answers)
    notebook.cells += map(nbformat.v4.new_code_cell, answers)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures(notebook) == committed > 0


def test_stored_outputs_are_of_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"(?<![\w.])/\w+/\w+|[A-Z]:\\", text), "a path on someone's machine"


def test_a_notebooks_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", prose(nbformat.read(path, as_version=4)))
    assert targets
    assert [target for target in targets if not (path.parent / target).exists()] == []
