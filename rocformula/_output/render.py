"""Rendering of a summary as plain text, HTML, LaTeX or CSV."""

import csv
import html
import io
import re
import textwrap
import unicodedata
from collections.abc import Sequence

from rocformula._output.blocks import (
    Block,
    Cells,
    KeyValues,
    Table,
    compute_column_widths,
    to_single_line,
)

_MIN_TEXT_WIDTH = 80
_MAX_TEXT_WIDTH = 100
_COLUMN_SPACING = 2
_MAX_COLUMN_PADDING = 10


def render_text(title: str, blocks: Sequence[Block], notes: Sequence[str]) -> str:
    """Render plain text in the style of statsmodels, 80 to 100 characters wide."""
    table_widths = [
        _compute_table_width(block.to_cells()) for block in blocks if isinstance(block, Table)
    ]
    width = min(max([_MIN_TEXT_WIDTH, *table_widths]), _MAX_TEXT_WIDTH)
    lines = [line.center(width) for line in _wrap_text(title, width)]
    for block in blocks:
        lines += ["=" * width, *_wrap_text(block.title, width)]
        if isinstance(block, Table):
            lines += _render_text_table(block, width)
        else:
            lines += _render_text_key_values(block.to_cells(), width)
    lines.append("=" * width)
    for number, note in enumerate(notes, 1):
        lines += _wrap_text(note, width, f"[{number}] ")
    return "\n".join(line.rstrip() for line in lines)


def _wrap_text(text: str, width: int, prefix: str = "") -> list[str]:
    return textwrap.wrap(
        to_single_line(text),
        width,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _render_text_key_values(cells: Cells, width: int) -> list[str]:
    indent = max((len(key) for key, _ in cells), default=0) + 1 + _COLUMN_SPACING
    lines = []
    for key, value in cells:
        prefix = (f"{key}:" if key else "").ljust(indent)
        lines += _wrap_text(value, width, prefix) or [prefix]
    return lines


def _compute_table_width(cells: Cells) -> int:
    return sum(width + _COLUMN_SPACING for width in compute_column_widths(cells)) - _COLUMN_SPACING


def _render_text_table(table: Table, width: int) -> list[str]:
    lines: list[str] = []
    align_first = str.ljust if table.index else str.rjust
    for cells in table.split_columns(width, _COLUMN_SPACING):
        first_width, *column_widths = compute_column_widths(cells)
        unused_width = max(width - _compute_table_width(cells), 0)
        total_padding = min(unused_width, _MAX_COLUMN_PADDING * len(column_widths))
        padded_widths = [
            column_width + _COLUMN_SPACING + (total_padding + j) // len(column_widths)
            for j, column_width in enumerate(column_widths)
        ]
        header, *body = (
            align_first(row[0], first_width) + "".join(map(str.rjust, row[1:], padded_widths))
            for row in cells
        )
        if lines:
            lines.append("")
        lines += [header, "-" * width, *body]
    return lines


# The last two classes stop Jupyter's MathJax from parsing $...$ in a label.
_HTML_ROOT_TAG = '<div class="rocformula-summary tex2jax_ignore mathjax_ignore">'


def render_html(title: str, blocks: Sequence[Block], notes: Sequence[str]) -> str:
    """Render an ASCII-only HTML fragment, which is valid under any declared encoding."""
    lines = [_HTML_ROOT_TAG, f"<h4>{_escape_html(title)}</h4>"]
    for block in blocks:
        if block.title:
            lines.append(f'<p style="margin: 0 0 0.3em"><em>{_escape_html(block.title)}</em></p>')
        wrap = "normal" if isinstance(block, KeyValues) else "nowrap"
        lines.append(f'<table class="simpletable" style="margin: 0 0 1em; white-space: {wrap}">')
        if isinstance(block, Table):
            header, *rows = block.to_cells()
            lines.append(f"<thead>{_render_html_row(header, 'th', 'right', block.index)}</thead>")
            body = [_render_html_row(row, "td", "right", block.index) for row in rows]
        else:
            body = [_render_html_row(row, "td", "left", has_label=True) for row in block.to_cells()]
        lines += ["<tbody>", *body, "</tbody>", "</table>"]
    if notes:
        lines += ["<ol>", *(f"<li>{_escape_html(note)}</li>" for note in notes), "</ol>"]
    return "\n".join([*lines, "</div>"])


def _escape_html(text: str) -> str:
    return html.escape(to_single_line(text)).encode("ascii", "xmlcharrefreplace").decode()


def _render_html_row(row: list[str], tag: str, align: str, has_label: bool) -> str:
    cells = [_render_html_cell(text, tag, align) for text in row]
    if has_label:
        cells[0] = _render_html_cell(row[0], "th", "left")
    return f"<tr>{''.join(cells)}</tr>"


def _render_html_cell(text: str, tag: str, align: str) -> str:
    return f'<{tag} style="text-align: {align}; padding: 0.1em 0.6em">{_escape_html(text)}</{tag}>'


_MAX_LATEX_WIDTH = 84  # characters
_MAX_LATEX_ROWS = 50
# In code point order from alpha; "-" skips omicron, which has no command.
_GREEK_LOWERCASE = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
_GREEK_UPPERCASE = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_MATH_SYMBOLS = "leq geq neq approx pm times cdot infty to surd mu sim"
_MATH_COMMANDS = {
    **{
        chr(ord("α") + offset): rf"\{name}"
        for offset, name in enumerate(_GREEK_LOWERCASE.split())
        if name != "-"
    },
    **{
        char: rf"\{name}" for char, name in zip("ΓΔΘΛΞΠΣΦΨΩ", _GREEK_UPPERCASE.split(), strict=True)
    },
    **{char: rf"\{name}" for char, name in zip("≤≥≠≈±×·∞→√µ~", _MATH_SYMBOLS.split(), strict=True)},
    **{subscript: "{}_" + char for subscript, char in zip("₀₁₂₃₄₅₆₇₈₉", "0123456789")},
    **{superscript: "{}^" + char for superscript, char in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")},
    "−": "-",
}
_LATEX_ESCAPES = {
    **{char: rf"\ensuremath{{{command}}}" for char, command in _MATH_COMMANDS.items()},
    **{char: rf"\{char}" for char in "&%$#_{}"},
    # After \\, a bracket or an asterisk would be parsed as an option.
    **{char: f"{{{char}}}" for char in "[*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
}
_PDFLATEX_CHARACTERS = set("–—‘’“”…ßæÆøØœŒłŁıåÅ£€§°")
_ACCENT_COMMANDS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc")
)


def escape_latex(text: str) -> str:
    """Escape `text` for LaTeX; a character that pdflatex lacks becomes its code point."""
    normalized = unicodedata.normalize("NFC", to_single_line(text))
    escaped = "".join(map(_escape_latex_character, normalized))
    # Twice, since the ligatures in "---" overlap.
    return escaped.replace("--", "-{}-").replace("--", "-{}-")


def _escape_latex_character(character: str) -> str:
    if character in _LATEX_ESCAPES or character.isascii() or character in _PDFLATEX_CHARACTERS:
        return _LATEX_ESCAPES.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENT_COMMANDS:
        return rf"\{_ACCENT_COMMANDS[marks[0]]}{{{letter}}}"
    return " " if character.isspace() else f"(U+{ord(character):04X})"


def render_latex(title: str, blocks: Sequence[Block], notes: Sequence[str]) -> str:
    """Render a LaTeX fragment for a document's body."""
    lines = [r"\begin{center}", rf"\textbf{{{escape_latex(title)}}}", r"\end{center}"]
    for block in blocks:
        lines.append(r"\begin{center}\footnotesize")
        if block.title:
            lines.append(escape_latex(block.title) + r"\par\nopagebreak\smallskip")
        if isinstance(block, KeyValues):
            lines += _render_tabular(r"lp{0.6\linewidth}", [block.to_cells()])
        else:
            # A tabular breaks neither at the margin nor across pages.
            for header, *body in block.split_columns(_MAX_LATEX_WIDTH, spacing=3):
                column_spec = "l" + "r" * (len(header) - 1) if block.index else "r" * len(header)
                for start in range(0, len(body), _MAX_LATEX_ROWS):
                    rows = body[start : start + _MAX_LATEX_ROWS]
                    lines += _render_tabular(column_spec, [[header], rows])
        lines.append(r"\end{center}")
    if notes:
        items = [rf"\item {escape_latex(note)}" for note in notes]
        lines += [r"\begin{enumerate}\footnotesize", *items, r"\end{enumerate}"]
    return "\n".join(lines) + "\n"


def _render_tabular(column_spec: str, sections: list[Cells]) -> list[str]:
    lines = [rf"\begin{{tabular}}{{{column_spec}}}", r"\hline"]
    for section in sections:
        lines += [" & ".join(map(escape_latex, row)) + r" \\" for row in section] + [r"\hline"]
    return [*lines, r"\end{tabular}\par\smallskip"]


_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?%?")


def render_csv(title: str, blocks: Sequence[Block], notes: Sequence[str]) -> str:
    """Render CSV, with an empty row before each block and before the notes."""
    rows = [[title]]
    for block in blocks:
        rows.append([])
        if block.title:
            rows.append([block.title])
        rows += block.to_cells()
    if notes:
        rows += [[], *([note] for note in notes)]
    n_columns = max(map(len, rows))
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [*map(_escape_spreadsheet_formula, row), *[""] * (n_columns - len(row))] for row in rows
    )
    return buffer.getvalue()


def _escape_spreadsheet_formula(cell: str) -> str:
    text = to_single_line(cell)
    is_formula = text.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
