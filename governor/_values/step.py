"""What one iteration of an agent did."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, InstanceOf, field_validator
from pydantic_core import core_schema

from governor._values.clip import describe
from governor._values.http_errors import ProviderFailure

_Count = Annotated[int, Field(ge=0, le=10**15)]

# None stands for no text. A validator in Python would be a place for Ctrl-C to lose a paid step.
_EMPTY = core_schema.with_default_schema(core_schema.str_schema(), default="", on_error="default")
_TEXT = core_schema.union_schema(
    [core_schema.str_schema(), core_schema.chain_schema([core_schema.none_schema(), _EMPTY])],
    custom_error_type="string_type",
    serialization=core_schema.simple_ser_schema("str"),
)


class _Value(BaseModel):
    # A misspelt field would silently hide a cost, and a rejected input may be a prompt.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


class Usage(_Value):
    """The tokens of one model call. `input_tokens` includes the cached ones."""

    model: str | None = None
    input_tokens: _Count = 0
    output_tokens: _Count = 0
    cache_read_tokens: _Count = 0
    cache_write_tokens: _Count = 0
    provider: str | None = None
    """Who served the model, such as "groq", if its name does not tell."""
    details: dict[str, _Count] = Field(default_factory=dict)
    """Further counts, by genai-prices' names, such as `input_audio_tokens` or `web_searches`."""
    options: dict[str, str] = Field(default_factory=dict)
    """What selects another price, such as `{"service_tier": "priority"}`."""
    parts: tuple["Usage", ...] = ()
    """The requests that the counts add up, if there were several. Each is priced by itself."""
    estimated: bool = False
    """The counts are a guess, as for a call that failed before it reported any."""

    def __hash__(self) -> int:
        return hash((self.model, self.input_tokens, self.output_tokens))


class ToolCall(_Value):
    """One tool call and what came back. `error` is a flag, or the error's text."""

    name: str
    arguments: Any = None
    result: Any = None
    error: bool | str | None = False
    id: str | None = None

    @field_validator("error", mode="before")
    @classmethod
    def _exception_as_text(cls, error: object) -> object:
        return describe(error) if isinstance(error, BaseException) else error


class Step(_Value):
    """One iteration: usually a model's reply and the tool calls that it asked for."""

    text: Annotated[str, GetPydanticSchema(lambda *_: _TEXT)] = ""
    calls: list[ToolCall] = Field(default_factory=list)
    cost: Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)] | None = None
    """Dollars. It wins over `usage`; with neither, the cost is unknown."""
    usage: Usage | None = None
    done: bool = False
    value: Any = None
    error: BaseException | InstanceOf[ProviderFailure] | str | None = None
    """Why the step itself failed. A tool's error belongs on its `ToolCall`."""
    blocked: str | None = None
    """What only a person can supply."""
    score: float | None = None
    """Measured progress of work that was kept; higher is better."""
    user: str | None = None
    """A person's message after this step."""
    at: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """Seconds since the run began; stamped when absent."""

    @field_validator("error", mode="before")
    @classmethod
    def _empty_error_is_none(cls, error: object) -> object:
        return None if error == "" else error


def stamped(step: Step, at: float) -> Step:
    """`model_copy(update={"at": at})` in a third of the time, since every step needs it."""
    copy, set_on = object.__new__(type(step)), object.__setattr__
    set_on(copy, "__dict__", {**step.__dict__, "at": at})
    set_on(copy, "__pydantic_fields_set__", step.__pydantic_fields_set__ | {"at"})
    set_on(copy, "__pydantic_extra__", step.__pydantic_extra__)
    set_on(copy, "__pydantic_private__", step.__pydantic_private__)
    return copy
