"""Planting bugs in the readers, and damage in their files."""

import ast
import sys
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np

import zernike_gpu

BUGS = (TypeError, IndexError, KeyError, ValueError)
_PACKAGE = str(Path(zernike_gpu.__file__).parent)
_HEADER_BYTES = 600


@cache
def _parser_calls(filename):
    """The lines that hand a file to a library: `with reading(...)`, or a one-line `try`."""
    lines = set()
    for node in ast.walk(ast.parse(Path(filename).read_text(encoding="utf-8"))):
        if isinstance(node, ast.With):
            if ast.unparse(node.items[0]).startswith("reading("):
                lines.update(range(node.lineno, node.end_lineno + 1))
        elif isinstance(node, ast.Try) and len(node.body) == 1:
            lines.update(range(node.lineno, node.body[0].end_lineno + 1))
    return lines


def _traced(action, at_line):
    def trace(frame, event, argument):
        code = frame.f_code
        if not code.co_filename.startswith(_PACKAGE) or code.co_name in ("reading", "naming"):
            return None
        if event == "line" and frame.f_lineno not in _parser_calls(code.co_filename):
            at_line((code.co_filename, frame.f_lineno))
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(earlier)


def lines_that_hide_a_bug(action):
    """Raise a bug at each line of ours that `action` runs, and list where it does not come out."""
    action()  # Fill the caches, so that each later run takes the same path.
    lines = {}
    _traced(action, lines.setdefault)
    assert lines
    hiding = []
    for line, bug in zip(lines, cycle(BUGS)):
        planted = bug("planted")

        def plant(here, line=line, planted=planted):
            if here == line:
                raise planted

        try:
            _traced(action, plant)
        except Exception as error:
            if error is planted:
                continue
        hiding.append(f"{Path(line[0]).name}:{line[1]}")
    return hiding


def mutations(data, count):
    """Seeded copies of `data`: cut short, or with a few bytes changed, most in the header."""
    rng = np.random.default_rng(len(data))
    for index in range(count):
        reach = len(data) if index % 3 == 0 else min(len(data), _HEADER_BYTES)
        if index % 4 == 0:
            yield data[: rng.integers(reach)]
            continue
        damaged = bytearray(data)
        for place in rng.integers(reach, size=rng.integers(1, 4)):
            flipped = damaged[place] ^ (1 << rng.integers(8))
            damaged[place] = rng.choice([flipped, flipped, rng.choice(list(b"\0\x7f\xff\n -9e"))])
        yield bytes(damaged)
