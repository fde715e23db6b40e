"""Numbers and lists in sentences."""

from collections.abc import Sequence
from math import floor, isnan, log10

NOTHING = "–"
PERCENTAGES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def in_words(names: Sequence[str]) -> str:
    """As in "age, sex and site"."""
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def with_minus(number: str) -> str:
    """A formatted number, with a printer's minus sign."""
    return number.replace("-", "−")


def estimate_text(metric: str, estimate: float, low: float, high: float, sign: str = "") -> str:
    """With its interval. Shares of people are in percent, and "+" signs a difference.

    >>> estimate_text("sensitivity", 0.871, 0.8, 0.92)
    '87 (80 to 92)'
    """
    if isnan(estimate):
        return NOTHING
    if metric in PERCENTAGES:
        scale, decimals = 100, 0
    else:
        # An error is in the target's units, which may be of any size.
        is_small = metric == "mae" and 0 < high - low < 0.1
        scale, decimals = 1, 1 - floor(log10(high - low)) if is_small else 2
    middle, start, end = (f"{scale * each:{sign},.{decimals}f}" for each in (estimate, low, high))
    return with_minus(middle if isnan(low) else f"{middle} ({start} to {end})")


def p_text(p: float) -> str:
    return NOTHING if isnan(p) else f"{p:.2g}"


def shortened(name: str, most: int = 48) -> str:
    """On one line. Long names tend to differ at their ends, so the middle goes."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: (most - 1) // 2]}…{name[-(most // 2) :]}"
