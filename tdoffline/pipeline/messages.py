"""The bodies of the server's requests and answers, as its OpenAPI page shows them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MOST_BYTES = 1 << 20
MOST_STATES = 10_000

_Value = int | str | float | bool | None
_Part = _Value | list[_Value] | dict[str, _Value]
State = _Value | list[_Part] | dict[str, _Part]


class OneState(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    state: State = Field(
        description="As it was logged. Several columns are a list, or an object with their names.",
        examples=[7],
    )


class ManyStates(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    states: list[State] = Field(max_length=MOST_STATES, examples=[[0, 1, 2]])


class Answer(BaseModel):
    action: Any
    probability: float | None = Field(description="The policy's probability of this action.")
    value: float | None = Field(description="The fitted value of the state under the policy.")
    known: bool = Field(description="False if the model has no answer. The rest is then null.")


class OneAnswer(Answer):
    model: str = Field(description="The id of the model that answered.")


class ManyAnswers(BaseModel):
    model: str = Field(description="The id of the model that gave all these answers.")
    answers: list[Answer]


class Description(BaseModel):
    model: str = Field(description="An id that changes when the model's table does.")
    loaded_at: str
    algo: str
    gamma: float
    rows: int | float | None = Field(description="The rows that it was learned from.")
    states: int
    state_parts: list[str] = Field(description="The values that make up a state, in order.")
    bins: dict[str, list[float]]
    has_actions: bool
    stochastic: bool
    notes: list[str]


class Health(BaseModel):
    status: Literal["ok", "degraded", "waiting"] = Field(
        description="degraded: relearning failed, and an older model serves. waiting: no model yet."
    )
    model: str | None
    problem: str | None = Field(description="Why relearning failed. Withheld without the token.")


class Refusal(BaseModel):
    detail: str
