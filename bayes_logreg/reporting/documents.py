"""A table of text as a Word, Excel or HTML file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bayes_logreg.display import INDENT, Grid, harmless, templates


class Sheet(NamedTuple):
    """A table ready to write. `values` has the grid's rows with numbers left as numbers."""

    title: str
    grid: Grid
    notes: Sequence[str]
    values: Sequence[Sequence[Any]]


def _widths(grid: Grid) -> list[int]:
    """In characters. Long names wrap between words."""
    return [min(max(map(len, each)), 34) + 2 for each in zip(grid.header, *grid.rows, strict=True)]


def _rule(cell: Any, edge: str) -> None:
    """python-docx has no call for borders."""
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    properties = cell._tc.get_or_add_tcPr()
    if (borders := properties.find(qn("w:tcBorders"))) is None:
        properties.append(borders := OxmlElement("w:tcBorders"))
    borders.append(OxmlElement(f"w:{edge}", {qn("w:val"): "single", qn("w:sz"): "6"}))


def write_word(sheet: Sheet, path: Path) -> None:
    """In a journal's style: three rules, and a header that repeats on each page."""
    import docx
    from docx.enum.section import WD_ORIENT
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import OxmlElement
    from docx.shared import Inches, Pt

    document, grid, widths = docx.Document(), sheet.grid, _widths(sheet.grid)
    document.core_properties.author = document.core_properties.comments = ""
    normal, page = document.styles["Normal"], document.sections[0]
    normal.font.name, normal.font.size = "Times New Roman", Pt(10)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(2)
    page.left_margin = page.right_margin = Inches(1)
    inches = [0.25 + 0.065 * (width - 2) + 0.1 * (width < 12) for width in widths]
    if wide := sum(inches[1:]) > 5.3:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    if sheet.title:
        document.add_paragraph().add_run(harmless(sheet.title)).bold = True
    table = document.add_table(0, len(widths))
    table.autofit = False
    room = 9 if wide else 6.5  # the first column gives way before any number does
    inches[0] = max(min(inches[0], room - sum(inches[1:])), 1.2)
    for column, width in zip(table.columns, inches, strict=True):
        column.width = Inches(width * min(room / sum(inches), 1))
    for i, texts in enumerate([grid.header, *grid.rows]):
        for j, (cell, text) in enumerate(zip(table.add_row().cells, texts, strict=True)):
            paragraph = cell.paragraphs[0]
            paragraph.add_run(harmless(text.removeprefix(INDENT))).bold = i == 0
            if text.startswith(INDENT):
                paragraph.paragraph_format.left_indent = Pt(10)
            if j >= grid.labels:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
            for edge in ["top"] * (i == 0) + ["bottom"] * (i in (0, len(grid.rows))):
                _rule(cell, edge)
    table.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
    for note in sheet.notes:
        document.add_paragraph().add_run(harmless(note)).font.size = Pt(8.5)
    document.save(str(path))


def write_excel(sheet: Sheet, path: Path) -> None:
    """Text is written as text, so that none becomes a formula, a link or a date."""
    import io
    import math

    import xlsxwriter

    buffer = io.BytesIO()  # so that a full disk is an OSError, as for other formats
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        page, grid = book.add_worksheet("Table"), sheet.grid
        bold = book.add_format({"bold": True, "bottom": 1, "num_format": "@"})
        plain, indented = (book.add_format({"num_format": "@", "indent": n}) for n in (0, 1))
        for j, (name, width) in enumerate(zip(grid.header, _widths(grid), strict=True)):
            page.set_column(j, j, width)
            page.write_string(0, j, harmless(name), bold)
        for i, (texts, values) in enumerate(zip(grid.rows, sheet.values, strict=True), 1):
            for j, (text, value) in enumerate(zip(texts, values, strict=True)):
                if isinstance(value, int | float) and math.isfinite(value):
                    page.write(i, j, value)
                elif text:
                    style = indented if text.startswith(INDENT) else plain
                    page.write_string(i, j, harmless(text.removeprefix(INDENT)), style)
        for i, note in enumerate(filter(None, [sheet.title, *sheet.notes]), len(grid.rows) + 2):
            page.write_string(i, 0, harmless(note), plain)
        page.freeze_panes(1, 0)
    path.write_bytes(buffer.getvalue())


def write_html(sheet: Sheet, path: Path) -> None:
    """A page by itself, from which the table can be pasted."""
    page = templates().get_template("table.html").render(sheet=sheet)
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
