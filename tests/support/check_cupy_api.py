"""Checks `cupy_api.py` against an installed CuPy. It needs CuPy's wheel, but no GPU or driver:

    python -m venv /tmp/cupy && /tmp/cupy/bin/pip install cupy-cuda12x
    /tmp/cupy/bin/python -m tests.support.check_cupy_api

It prints each mismatch, and exits with 1 if there is any.
"""

import inspect
import re
import sys
from inspect import Parameter

import cupy
import numpy as np

from . import cupy_api


def parameters(function):
    """A compiled function has no signature, but its docstring opens with one."""
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        listed = re.search(r"\((.*?)\)", function.__doc__)[1]
    found, kind = [], Parameter.POSITIONAL_OR_KEYWORD
    for text in listed.split(", "):
        name = text.split("=")[0].split()[-1]
        if not name.startswith("*"):
            found.append(Parameter(name, kind))
            continue
        if name != "*":
            found.append(Parameter(name[1:], Parameter.VAR_POSITIONAL))
        kind = Parameter.KEYWORD_ONLY
    return found


def accepts(theirs, position, ours):
    """Whether CuPy's parameters take an argument in each way that our parameter does."""
    if ours.kind == Parameter.KEYWORD_ONLY:
        return any(each.name == ours.name or each.kind == each.VAR_KEYWORD for each in theirs)
    if position >= len(theirs):
        return False
    if ours.kind == Parameter.POSITIONAL_ONLY:
        return True
    return (theirs[position].name, theirs[position].kind) == (ours.name, ours.kind)


def mismatches():
    for name in cupy_api.UFUNCS:
        if not isinstance(getattr(cupy, name, None), cupy.ufunc):
            yield f"{name} is not a ufunc"
    for name in cupy_api.FROM_NUMPY:
        if getattr(cupy, name, ...) is not getattr(np, name):
            yield f"{name} is not NumPy's"
    for name in cupy_api.ATTRIBUTES:
        if not hasattr(cupy.ndarray, name):
            yield f"arrays have no {name}"
    tables = {cupy: cupy_api.cupy, cupy.linalg: cupy_api.linalg, cupy.ndarray: cupy_api.ndarray}
    for owner, table in tables.items():
        for name, stub in inspect.getmembers(table, inspect.isfunction):
            if not hasattr(owner, name):
                yield f"{stub.__qualname__} does not exist"
                continue
            theirs = parameters(getattr(owner, name))
            for position, ours in enumerate(parameters(stub)):
                if not accepts(theirs, position, ours):
                    names = ", ".join(each.name for each in theirs)
                    yield f"{stub.__qualname__} does not take {ours.name} so; it takes {names}"


if __name__ == "__main__":
    if report := "\n".join(mismatches()):
        sys.exit(report)
    print(f"The table agrees with CuPy {cupy.__version__}.")
