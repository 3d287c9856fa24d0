import pytest
from matplotlib import cbook, pyplot

from rocformula._output.plotting.style import escape_label, get_axes


def test_escape_label_special_characters_render_literally():
    ax = get_axes()
    labels = ["_hidden", r"$\frac$", r"cost \$5 or $6", "<LOD & 5%"]
    for label in labels:
        ax.plot([0, 1], label=escape_label(label))
    texts = [text.get_text() for text in ax.legend().get_texts()]
    ax.figure.canvas.draw()
    pyplot.close(ax.figure)
    assert not any(map(cbook.is_math_text, texts))
    assert [text.replace(r"\$", "$").lstrip("\N{ZERO WIDTH SPACE}") for text in texts] == labels


def test_get_axes_existing_axes_require_matching_projection():
    ax = get_axes()
    pyplot.close(ax.figure)
    assert get_axes(ax) is ax
    with pytest.raises(ValueError, match="projection='3d'"):
        get_axes(ax, projection="3d")
