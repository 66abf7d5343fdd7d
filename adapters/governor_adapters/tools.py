"""Let the run refuse calls to a plain tool function."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from governor._conversation.handle import required_run

__all__ = ["govern"]

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Decorator(Protocol):
    @overload
    def __call__(
        self, tool: Callable[_P, Coroutine[Any, Any, _T]], /
    ) -> Callable[_P, Coroutine[Any, Any, _T | str]]: ...
    @overload
    def __call__(self, tool: Callable[_P, _T], /) -> Callable[_P, _T | str]: ...


@overload
def govern(
    tool: Callable[_P, Coroutine[Any, Any, _T]], /, *, name: str | None = None
) -> Callable[_P, Coroutine[Any, Any, _T | str]]: ...
@overload
def govern(tool: Callable[_P, _T], /, *, name: str | None = None) -> Callable[_P, _T | str]: ...
@overload
def govern(*, name: str | None = None) -> _Decorator: ...
def govern(tool: Any = None, /, *, name: str | None = None) -> Any:
    """Make a call that the current run refuses return the refusal, without running the tool.

    `name` is the tool's name as the model knows it, if that is not the function's. The decorator
    records no step: a governed client or your own loop does that.
    """
    if tool is None:
        return functools.partial(govern, name=name)
    known_as = name or getattr(tool, "__name__", None)
    if not callable(tool) or not known_as:
        raise TypeError("@govern goes on a function; give another name as @govern(name='search')")
    signature = inspect.signature(tool)

    def refusal(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        # As the model wrote them: by name, and with no defaults filled in.
        by_position = signature.bind_partial(*args).arguments
        arguments = {k: v for k, v in by_position.items() if k not in ("self", "cls")} | kwargs
        return required_run(f"the governed tool {known_as}").check_call(known_as, arguments)

    @functools.wraps(tool)
    async def async_form(*args: Any, **kwargs: Any) -> Any:
        return refusal(args, kwargs) or await tool(*args, **kwargs)

    @functools.wraps(tool)
    def plain_form(*args: Any, **kwargs: Any) -> Any:
        return refusal(args, kwargs) or tool(*args, **kwargs)

    is_async = any(map(inspect.iscoroutinefunction, (tool, type(tool).__call__)))
    return async_form if is_async else plain_form
