"""Any server that speaks the OpenAI chat API. Its client retries 429, 5xx and timeouts."""

import os
import re
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict
from urllib.parse import urlsplit

import openai
from pydantic import BaseModel, ValidationError

from agenttrace.coordinator.planner.strict import STRICT_SCHEMA
from agenttrace.errors import Refused, Unavailable
from agenttrace.system.addresses import without_password

RETRIES = 3
STRICT = {
    "type": "json_schema",
    "json_schema": {"name": "plan", "strict": True, "schema": STRICT_SCHEMA},
}
OLLAMA = "fp_ollama"  # the `system_fingerprint` of its replies
LEAST_CUT_TOKENS = 1024  # half of its smallest default context
# A token of prose has about 4 characters, and one of JSON fewer.
USUAL_TOKEN_CHARACTERS, MAX_TOKEN_CHARACTERS = 4, 6


class Message(TypedDict):
    role: str
    content: str


class Reply(NamedTuple):
    text: str
    model: str
    is_cut_off: bool
    is_strict: bool


class _Usage(BaseModel):
    prompt_tokens: int
    completion_tokens: int


def was_cut(prompt: str, tokens_read: int) -> bool:
    """Ollama cuts a prompt to its context, or to half of it and 2, and tells only its own log."""
    if tokens_read < LEAST_CUT_TOKENS:
        return False
    is_a_limit = 1 in (tokens_read.bit_count(), (tokens_read - 2).bit_count())
    characters = len(re.sub(r"(.)\1+", r"\1", prompt))  # a ruled line is one token
    most = USUAL_TOKEN_CHARACTERS if is_a_limit else MAX_TOKEN_CHARACTERS
    return characters > most * tokens_read


def _in_words(error: Exception) -> str:
    """Gemini wraps its error in a list, of which the client tells only the status."""
    if isinstance(error, openai.APIStatusError):
        with suppress(ValueError, LookupError, TypeError):
            return (
                f"Error code: {error.status_code} - {error.response.json()[0]['error']['message']}"
            )
    return str(error)


class Endpoint:
    def __init__(self, url: str | None, model: str, timeout: float) -> None:
        url, key = url or os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
        if not (url or key):
            raise Refused("Name the model's server with --url, or set OPENAI_API_KEY.")
        try:
            if url and urlsplit(url).port == 0:
                raise ValueError("there is no port 0")
            self.client = openai.OpenAI(
                base_url=url, api_key=key or "none", timeout=timeout, max_retries=RETRIES
            )
        except ValueError as error:
            raise Refused(f"{without_password(str(url))} is no address: {error}.") from None
        self.model = model
        self.address = without_password(str(self.client.base_url))
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self._refused_formats = 0
        self._format: Any = None

    def complete(self, messages: list[Message], schema: dict[str, Any]) -> Reply:
        try:
            completion = self._create(messages, schema)
        except (
            openai.APIConnectionError,
            openai.RateLimitError,
            openai.InternalServerError,
        ) as error:
            said = _in_words(error)
            raise Unavailable(f"The model at {self.address} is unavailable: {said}") from None
        except (openai.APIError, ValueError) as error:
            said = _in_words(error)
            raise Refused(f"The model at {self.address} refused the request: {said}") from None
        if not getattr(completion, "choices", None) or completion.choices[0].message is None:
            raise Refused(f"{self.address} did not answer with a chat completion.")
        try:
            usage = _Usage.model_validate(completion.usage, from_attributes=True)
            self.input_tokens = (self.input_tokens or 0) + usage.prompt_tokens
            self.output_tokens = (self.output_tokens or 0) + usage.completion_tokens
        except ValidationError:
            pass  # a plan is worth having without the count
        else:
            if completion.system_fingerprint == OLLAMA:
                self._require_whole(messages, usage.prompt_tokens)
        choice = completion.choices[0]
        if choice.message.refusal or choice.finish_reason == "content_filter":
            raise Refused(f"The model declined: {choice.message.refusal or 'its content filter'}")
        model = (completion.model or self.model)[-200:]
        if not isinstance(text := choice.message.content or "", str):
            raise Refused(f"{self.address} did not answer with text.")
        return Reply(text, model, choice.finish_reason == "length", self._format is STRICT)

    def _require_whole(self, messages: list[Message], tokens_read: int) -> None:
        prompt = "\n".join(message["content"] for message in messages)
        if was_cut(prompt, tokens_read):
            raise Refused(
                f"Ollama at {self.address} read only {tokens_read:,} tokens of a prompt of "
                f"{len(prompt):,} characters, and dropped the rest. Start it with a larger "
                "OLLAMA_CONTEXT_LENGTH, or raise `num_ctx` in the model's Modelfile."
            )

    def _create(self, messages: list[Message], schema: dict[str, Any]) -> Any:
        """A server that cannot hold its model to a format is asked for less."""
        formats: list[Any] = [
            {"type": "json_schema", "json_schema": {"name": "plan", "schema": schema}},
            STRICT,  # second, because it cannot hold a tool's arguments to their types
            {"type": "json_object", "schema": schema},  # as llama-cpp-python takes it
            {"type": "json_object"},
            openai.omit,
        ]
        while True:
            options: dict[str, Any] = {"model": self.model, "messages": messages}
            self._format = formats[self._refused_formats]
            try:
                return self.client.chat.completions.create(**options, response_format=self._format)
            except openai.APIStatusError as error:
                # Some servers answer 500 to a format that they do not know.
                names_it = error.status_code == 500 and re.search(
                    "json_|response_format", _in_words(error)
                )
                is_last = self._refused_formats == len(formats) - 1
                if is_last or not (error.status_code in (400, 422) or names_it):
                    raise
                self._refused_formats += 1
