"""Any server that speaks the OpenAI chat API. Its client retries 429, 5xx and timeouts."""

import os
from typing import Any, NamedTuple, TypedDict

import openai

from agenttrace.graph.database import without_password
from agenttrace.graph.errors import Refused, Unavailable

RETRIES = 3


class Message(TypedDict):
    role: str
    content: str


class Reply(NamedTuple):
    text: str
    model: str
    is_cut_off: bool


class Endpoint:
    def __init__(self, url: str | None, model: str, timeout: float) -> None:
        url, key = url or os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
        if not (url or key):
            raise Refused("Name the model's server with --url, or set OPENAI_API_KEY.")
        self.client = openai.OpenAI(
            base_url=url, api_key=key or "none", timeout=timeout, max_retries=RETRIES
        )
        self.model = model
        self.address = without_password(str(self.client.base_url))
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self._formats = ["json_schema", "json_object", ""]

    def complete(self, messages: list[Message], schema: dict[str, Any]) -> Reply:
        try:
            completion = self._create(messages, schema)
        except (
            openai.APIConnectionError,
            openai.RateLimitError,
            openai.InternalServerError,
        ) as error:
            raise Unavailable(f"The model at {self.address} is unavailable: {error}") from None
        except (openai.APIError, ValueError) as error:
            raise Refused(f"The model at {self.address} refused the request: {error}") from None
        if not getattr(completion, "choices", None) or completion.choices[0].message is None:
            raise Refused(f"{self.address} did not answer with a chat completion.")
        if usage := completion.usage:
            self.input_tokens = (self.input_tokens or 0) + (usage.prompt_tokens or 0)
            self.output_tokens = (self.output_tokens or 0) + (usage.completion_tokens or 0)
        choice = completion.choices[0]
        if choice.message.refusal or choice.finish_reason == "content_filter":
            raise Refused(f"The model declined: {choice.message.refusal or 'its content filter'}")
        model = (completion.model or self.model)[-200:]
        return Reply(choice.message.content or "", model, choice.finish_reason == "length")

    def _create(self, messages: list[Message], schema: dict[str, Any]) -> Any:
        """A server that cannot hold its model to a format is asked for less."""
        while True:
            options: dict[str, Any] = {"model": self.model, "messages": messages}
            if kind := self._formats[0]:
                details = (
                    {kind: {"name": "plan", "schema": schema}} if kind == "json_schema" else {}
                )
                options["response_format"] = {"type": kind, **details}
            try:
                return self.client.chat.completions.create(**options)
            except (openai.BadRequestError, openai.UnprocessableEntityError):
                if not kind:
                    raise
                del self._formats[0]
