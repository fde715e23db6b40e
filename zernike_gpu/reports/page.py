"""What every report shares: templates, the figures' style, and pictures inside a page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import style
from matplotlib.figure import Figure

from zernike_gpu import __version__

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888")
"""Okabe and Ito's, which stay apart under colour blindness; with grey in place of yellow."""

_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A name may hold dollar signs. Log axes need their own labels.
    "font.size": 8,
    "font.family": ["sans-serif", "DejaVu Sans"],  # The second has letters that Arial lacks.
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler('color', {[colour[1:] for colour in COLOURS]})",
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "svg.fonttype": "none",  # Text stays text, which a journal can edit.
    "svg.hashsalt": "zernike-gpu",  # The same figure gives the same bytes.
    "pdf.fonttype": 42,  # TrueType. Journals refuse Matplotlib's default, Type 3.
}

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    """A template of this folder, with every value escaped."""
    return _TEMPLATES.get_template(template).render(version=__version__, **values)


@contextmanager
def house_style() -> Iterator[None]:
    """Whatever the user's own Matplotlib settings are."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's fonts draw the text.
        yield


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """A figure, in inches. Whatever is drawn inside the block takes the house style."""
    with house_style():
        yield Figure((width, height))


def svg(figure: Figure) -> str:
    text = io.StringIO()
    with house_style():
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def data_uri(content: str | bytes, media_type: str = "image/svg+xml") -> str:
    """For the `src` of an image, so that its page needs no other file."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
