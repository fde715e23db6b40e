"""Figures as PDF, with their text in embedded TrueType fonts."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from fontTools import subset  # type: ignore[import-untyped]
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.text import Text

from .page import house_style

_LATIN = re.compile("[ -\u024f\u2010-\u22ff]+")  # With punctuation and the signs of mathematics.
_TABLES = ("CFF ", "cmap", "glyf", "head", "hhea", "hmtx", "loca", "maxp", "name", "OS/2", "post")


def pdfs(figures: Sequence[Figure]) -> list[bytes]:
    """This changes the figures' fonts, so it must be the last that is done with them."""
    files = []
    with house_style(), TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _use_small_fonts(figures, Path(folder))
        for figure in figures:
            data = io.BytesIO()
            figure.savefig(data, format="pdf", metadata={"CreationDate": None, "Creator": None})
            files.append(data.getvalue())
    return files


def _use_small_fonts(figures: Sequence[Figure], folder: Path) -> None:
    """Matplotlib cuts a font down anew for each PDF, at 0.1 s for a whole font. So cut it once."""
    by_font: dict[str, list[Text]] = defaultdict(list)
    for figure in figures:
        for text in figure.findobj(Text):
            # Other scripts may need the font's rules for joining letters, or a second font.
            if _LATIN.fullmatch(letters := text.get_text().replace("\n", "")):
                path: str = findfont(text.get_fontproperties())
                if all(map(get_font(path).get_char_index, map(ord, letters))):
                    by_font[path].append(text)
    for number, (path, texts) in enumerate(by_font.items()):
        options = subset.Options(font_number=getattr(path, "face_index", 0), hinting=False)
        font = subset.load_font(path, options, dontLoadGlyphNames=True)
        for tag in set(font.reader.tables).difference(_TABLES):
            del font[tag]
        subsetter = subset.Subsetter(options)
        # Matplotlib takes the height of a line from "lp".
        subsetter.populate(text="".join(text.get_text() for text in texts) + "lp")
        subsetter.subset(font)
        font.save(small := folder / f"{number}.ttf")
        font.close()
        for text in texts:
            text.get_fontproperties().set_file(small)
