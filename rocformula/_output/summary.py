"""The object that every ``summary()`` returns."""

from collections.abc import Iterable

import pandas as pd

from rocformula._output.blocks import Block
from rocformula._output.render import render_csv, render_html, render_latex, render_text


class Summary:
    """A report that prints as plain text and displays as HTML in a notebook.

    Parameters
    ----------
    title : str
        The heading of the report.
    blocks : iterable of Table or KeyValues
        The tables, in display order.
    notes : iterable of str, optional
        Numbered notes below the tables.
    """

    def __init__(self, title: str, blocks: Iterable[Block], notes: Iterable[str] = ()) -> None:
        self.title = title
        self.blocks = list(blocks)
        self.notes = list(notes)

    @property
    def tables(self) -> list[pd.DataFrame]:
        """The tables of the summary, in display order.

        Returns
        -------
        list of DataFrame
            The formatted cells of each table, as strings. A block of key-value pairs has the
            single column ``value``, indexed by key.
        """
        return [block.frame for block in self.blocks]

    def as_text(self) -> str:
        """Render the summary as plain text.

        Returns
        -------
        str
            Text 80 to 100 characters wide. A wider table is split into subtables that each repeat
            its first column.
        """
        return render_text(self.title, self.blocks, self.notes)

    def as_html(self) -> str:
        """Render the summary as HTML.

        Returns
        -------
        str
            One ``<div>`` element in ASCII, with all labels escaped.
        """
        return render_html(self.title, self.blocks, self.notes)

    def as_latex(self) -> str:
        """Render the summary as LaTeX.

        Returns
        -------
        str
            A fragment for a document's body that requires no package. A character that pdflatex
            cannot typeset is replaced by its code point, such as ``(U+4E2D)``.
        """
        return render_latex(self.title, self.blocks, self.notes)

    def as_csv(self) -> str:
        """Render the summary as CSV.

        Returns
        -------
        str
            The title, tables and notes, separated by empty rows. A cell that a spreadsheet would
            evaluate as a formula is prefixed with an apostrophe.
        """
        return render_csv(self.title, self.blocks, self.notes)

    __str__ = __repr__ = as_text
    _repr_html_ = as_html
    _repr_latex_ = as_latex
