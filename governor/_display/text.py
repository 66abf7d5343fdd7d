"""Amounts, times and other people's text, as a person reads them."""

import re

from governor._values.money import USD, exact, show

# Control characters, those that reorder a line, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """One line, with each control character spelt out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def money(dollars: float) -> str:
    """Cents, and for a small amount up to three significant digits: $0.08, $0.075, $0.000136."""
    return show(exact(round(dollars, 2) if dollars >= 0.1 else float(f"{dollars:.3g}")), USD)


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"


def rough_duration(seconds: float) -> str:
    """In its largest unit that leaves two or more: 90 s, 12 min, 5 h, 3 days."""
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def spending(dollars: float, is_partial: bool) -> str:
    """A cost that is unknown never reads as nothing."""
    if not is_partial:
        return money(dollars)
    return f"at least {money(dollars)}" if dollars else "unknown"
