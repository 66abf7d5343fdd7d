"""The error for an adapter whose framework is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"this adapter needs the extra loop-governor[{extra}] ({error}). In the folder that "
            f'you installed loop-governor from, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
