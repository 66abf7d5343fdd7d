"""The error for an optional library that is not installed."""

from importlib.util import find_spec


def require_extra(extra: str, feature: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ImportError(
            f"{feature} needs the extra loop-governor[{extra}]. In the folder that you installed "
            f'loop-governor from, run: pip install ".[{extra}]"'
        )
