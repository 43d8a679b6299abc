"""Generate prompts with an OpenAI-compatible server. Only the text of the request is sent."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from datetime import date
from functools import partial
from importlib import resources
from typing import Any
from urllib.parse import urlsplit

import httpx2
import jinja2
import openai
from openai.types import Model
from openai.types.chat import ChatCompletion

from vadscan.prompts.llm_response import (
    InvalidResponseError,
    PromptsAndRulesResponse,
    PromptsResponse,
    parse_response,
)
from vadscan.prompts.prompt_set import PromptSet, collapse_whitespace
from vadscan.utils.errors import VadscanError

FALLBACK_MODEL = "gpt-6.1-terra"  # Used if the server does not list its models.
# Size suffixes of OpenAI's general models, in order of preference. Speech, image and code models have other suffixes.
MODEL_SIZES = ("terra", "mini", "luna", "sol", "", "nano")
GENERAL_MODEL_PATTERN = re.compile(rf"gpt-(\d+)(?:\.(\d+))?-?({'|'.join(MODEL_SIZES)})")
NON_CHAT_MODEL_PATTERN = re.compile("embed|whisper|tts|audio|realtime|transcribe|image|dall-e|moderation")
MAX_LISTED_MODEL_COUNT = 12  # Models named in an error message.
MAX_ATTEMPT_COUNT = 3  # Applies separately to failed requests and to invalid responses.
MAX_RESPONSE_BYTES = 2_000_000  # Size of a response body after decompression.
MAX_RESPONSE_TOKENS = 12_000  # Sent as `max_completion_tokens`.
RETRY_INSTRUCTION = (
    "That reply could not be used: {}. Reply again with bare JSON in the form that I gave, and nothing else."
)


def _build_request_options(schema: dict) -> list[dict[str, Any]]:
    """Return request options in decreasing strictness, to try in turn, since servers reject unknown options."""
    strict_format = {"type": "json_schema", "json_schema": {"name": "descriptions", "strict": True, "schema": schema}}
    return [
        {"response_format": strict_format, "max_completion_tokens": MAX_RESPONSE_TOKENS},
        {"response_format": {"type": "json_object"}},
        {},
    ]


def _limit_body_size(response: httpx2.Response) -> None:
    """Limit the decompressed body of `response` to MAX_RESPONSE_BYTES.

    As an event hook, this also covers error and redirect responses, which the SDK reads internally.
    """
    iter_bytes = response.iter_bytes

    def iter_limited_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
        byte_count = 0
        for chunk in iter_bytes(chunk_size):
            if (byte_count := byte_count + len(chunk)) > MAX_RESPONSE_BYTES:
                response.close()
                raise VadscanError(f"the reply (status {response.status_code}) is longer than the limit of 2 MB")
            yield chunk

    response.iter_bytes = iter_limited_bytes  # type: ignore[method-assign]


class LlmClient:
    """A client that retries invalid responses. The SDK retries failed requests, and honors `Retry-After`."""

    def __init__(self, model: str | None, timeout_s: float) -> None:
        self._api_key, base_url = (os.environ.get(name, "").strip() for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"))
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise VadscanError("OPENAI_API_KEY holds characters that no key has: copy it again")
        try:
            url = urlsplit(base_url or "https://api.openai.com/v1")
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError
        except ValueError:
            raise VadscanError("OPENAI_BASE_URL must look like http://localhost:11434/v1") from None
        self._server, self._timeout_s = url.netloc.rpartition("@")[2], timeout_s
        self._client = openai.OpenAI(
            api_key=self._api_key or "none",
            base_url=url.geturl(),
            timeout=openai.Timeout(timeout_s + 1, connect=10),
            max_retries=MAX_ATTEMPT_COUNT - 1,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_limit_body_size]}),
        )
        self.model = model or ""

    def generate_prompts(self, location: str, rules: str | None) -> tuple[PromptSet, list[dict[str, Any]]]:
        template_text = resources.files("vadscan_templates").joinpath("request.txt").read_text("utf-8")
        request = jinja2.Template(template_text, trim_blocks=True).render(location=location, rules=rules)
        self._request_options = _build_request_options(
            (PromptsAndRulesResponse if rules else PromptsResponse).model_json_schema()
        )
        try:
            with self._client:
                self.model = self.model or _select_default_model(self._call_with_timeout(self._list_models))
                return self._request_prompts(request, location)
        except VadscanError as error:  # The cause is not chained, since it may contain the API key.
            raise VadscanError(
                self._redact_key(collapse_whitespace(f"no list from {self._server}: {error}"))[:500]
            ) from None

    def _request_prompts(self, request: str, location: str) -> tuple[PromptSet, list[dict[str, Any]]]:
        correction = ""
        for _ in range(MAX_ATTEMPT_COUNT):
            try:
                return parse_response(
                    _extract_content(self._call_with_timeout(partial(self._request_completion, request + correction))),
                    location,
                )
            except InvalidResponseError as error:
                failure, correction = error, f"\n\n{RETRY_INSTRUCTION.format(error)}"
        raise failure

    def _redact_key(self, text: str) -> str:
        """Replace the API key in `text`, since servers echo it.

        A key of under 8 characters is not replaced: it is a placeholder for a local server, and may be a common word.
        """
        return text.replace(self._api_key, "[key]") if len(self._api_key) >= 8 else text

    def _list_models(self) -> list[Model]:
        """Return the server's chat models that are not retired, newest first.

        If the listing fails, return an empty list: the completion request then reports the cause.
        """
        try:
            models = self._client.with_options(timeout=min(20, self._timeout_s)).models.list().data
            active_models = [model for model in models if (_get_shutdown_date(model) or "9") > str(date.today())]
            active_models.sort(key=lambda model: -(model.created or 0))
            return [model for model in active_models if not NON_CHAT_MODEL_PATTERN.search(model.id)]
        except openai.OpenAIError, AttributeError, TypeError, ValueError:  # The SDK does not validate responses.
            return []

    def _call_with_timeout[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function` with an overall timeout. The SDK's timeout restarts with every byte and every retry."""
        future: Future[Result] = Future()

        def run_function() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run_function, daemon=True).start()
        try:
            return future.result(self._timeout_s)
        except TimeoutError:
            raise VadscanError(f"timed out after {self._timeout_s:g} s; a slow model needs more --timeout") from None

    def _request_completion(self, request: str) -> str:
        try:
            body = self._client.chat.completions.with_raw_response.create(
                model=self.model, messages=[{"role": "user", "content": request}], **self._request_options[0]
            ).content
        except openai.APIConnectionError, httpx2.HTTPError:
            raise VadscanError("the connection failed; check OPENAI_BASE_URL, and that the server is running") from None
        except openai.APIStatusError as error:
            if error.status_code in (400, 422) and len(self._request_options) > 1:
                self._request_options.pop(0)
                return self._request_completion(request)
            server_message = self._redact_key(_extract_error_message(error.body))[:200]
            raise VadscanError(
                self._describe_status_error(error, server_message)
                + (f". It said: {server_message}" if server_message else "")
            ) from None
        return self._redact_key(body.decode(errors="replace"))

    def _describe_status_error(self, error: openai.APIStatusError, server_message: str) -> str:
        status = error.status_code
        if status in (401, 403):
            return f"it refused the key (status {status}); check OPENAI_API_KEY"
        if status == 402 or (status == 429 and "quota" in f"{error.code} {error.type} {server_message}".lower()):
            return "the account's quota is used up"
        if status == 404 and (available_models := self._list_models()):
            return f"it has no model {self.model}; {_format_model_choices(available_models)}"
        if status == 404:
            return "not found; check --model, and that OPENAI_BASE_URL ends in /v1"
        retry_after = error.response.headers.get("Retry-After")
        return f"it answered with status {status}" + (f" and Retry-After: {retry_after}" if retry_after else "")


def _get_shutdown_date(model: Model) -> str | None:
    return getattr(model, "shutdown_date", None)


def _format_model_choices(models: list[Model]) -> str:
    return f"choose one with --model: {', '.join(model.id for model in models[:MAX_LISTED_MODEL_COUNT])}"


def _select_default_model(models: list[Model]) -> str:
    """Return the latest mid-sized OpenAI model that is not scheduled for shutdown, or else the server's only model."""
    candidates = [
        (
            bool(_get_shutdown_date(model)),
            MODEL_SIZES.index(name_match[3]),
            -int(name_match[1]),
            -int(name_match[2] or 0),
            model.id,
        )
        for model in models
        if (name_match := GENERAL_MODEL_PATTERN.fullmatch(model.id))
    ]
    if candidates:
        return min(candidates)[-1]
    if len(models) > 1:
        raise VadscanError(f"none of its models is a known default; {_format_model_choices(models)}")
    return models[0].id if models else FALLBACK_MODEL


def _extract_error_message(body: object) -> str:
    """Return the error message in `body`, in any wrapping: Gemini sends an array, and a proxy an HTML page."""
    if isinstance(body, list):
        return " ".join(map(_extract_error_message, body))
    if isinstance(body, dict):
        return _extract_error_message(
            next((body[key] for key in ("error", "message", "detail", "msg") if body.get(key)), "")
        )
    return collapse_whitespace(re.sub(r"<[^<>]*>", " ", str(body or "")[:10_000]))


def _extract_content(body: str) -> str:
    """Return the message content of the chat completion in `body`."""
    if body.lstrip().startswith("<"):
        raise VadscanError("it sent a web page, not a reply; check that OPENAI_BASE_URL ends in /v1, and any proxy")
    try:
        payload = json.loads(body)
        if server_message := _extract_error_message(payload):
            raise VadscanError(f"it reported an error: {server_message}")
        if not (choices := ChatCompletion.model_construct(**payload).choices):
            raise InvalidResponseError("the reply is empty")
        message, finish_reason = choices[0].message, choices[0].finish_reason
        refusal, content = message.refusal, message.content or ""
    except ValueError, TypeError, AttributeError, KeyError:
        raise VadscanError("its reply is not a chat completion; check OPENAI_BASE_URL") from None
    if refusal or finish_reason == "content_filter":
        raise VadscanError(f"the model refused: {refusal or 'a content filter stopped it'}")
    if finish_reason == "length":
        raise InvalidResponseError("the reply was truncated at the model's length limit")
    return str(content)
