"""Asks Claude about a failure that no rule explains."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from certification_pipeline.policy.triage import TriagePolicy
from certification_pipeline.report.triage import Details, Triage
from certification_pipeline.triage import briefing
from certification_pipeline.triage.answers import admit
from certification_pipeline.triage.case import Case
from certification_pipeline.triage.datahub_tools import Tools, open_tools
from certification_pipeline.triage.schema import Answer, InvalidAnswer
from certification_pipeline.triage.spending import Spending

_SHORTEST_ANSWER = 1024
_STOPS = {
    "refusal": "the model refused",
    "max_tokens": "the answer was cut off",
    "tool_use": "the agent ran out of turns",
}


class _NoAnswer(Exception):
    """Why, as the end of a sentence."""


@dataclass(frozen=True)
class Consultation:
    triage: Triage
    is_final: bool
    """If so, it is kept, since asking again would only pay for the same thing twice."""


def api_key() -> str | None:
    """Only this variable. Left to itself, the SDK would search the disk for credentials."""
    return os.environ.get("ANTHROPIC_API_KEY", "").strip() or None


def refusal(model: str) -> tuple[str, str] | None:
    """Why the API will not serve this model, and what to do. It spends no token."""
    import anthropic

    try:
        with anthropic.Anthropic(api_key=api_key(), timeout=20, max_retries=0) as client:
            client.models.retrieve(model)
    except (anthropic.AuthenticationError, anthropic.PermissionDeniedError):
        return "The API refused the key.", "Set a valid ANTHROPIC_API_KEY."
    except anthropic.NotFoundError:
        return f"The API knows no `{model}`.", "Correct `triage.model`."
    return None


def not_triaged(case: Case, why: str) -> Triage:
    return Triage(
        reason=f"Not triaged: no rule explains this failure, and {why}. Ask {case.owner}."
    )


def consult(case: Case, policy: TriagePolicy, datahub_url: str | None = None) -> Consultation:
    if not api_key():
        return Consultation(not_triaged(case, "ANTHROPIC_API_KEY is not set"), is_final=False)
    with ThreadPoolExecutor(1) as thread:  # the caller's own thread may have an event loop
        return thread.submit(asyncio.run, _consult(case, policy, datahub_url)).result()


async def _consult(case: Case, policy: TriagePolicy, datahub_url: str | None) -> Consultation:
    spending = Spending(policy)
    try:
        async with asyncio.timeout(policy.timeout_seconds), open_tools(datahub_url) as tools:
            return await _outcome(case, spending, tools)
    except TimeoutError:
        late = _without_answer(case, spending, f"the agent took over {policy.timeout_seconds} s")
        return Consultation(late, is_final=spending.input_tokens > 0)


async def _outcome(case: Case, spending: Spending, tools: Tools) -> Consultation:
    """Errors are caught here, since the MCP client would wrap them in an exception group."""
    import anthropic

    try:
        answer = await _converse(case, spending, tools)
    except _NoAnswer as why:
        return Consultation(_without_answer(case, spending, str(why)), spending.input_tokens > 0)
    except anthropic.APIError as error:
        status = getattr(error, "status_code", None)
        why_not = f"the API answered HTTP {status}" if status else "the API gave no usable answer"
        return Consultation(_without_answer(case, spending, why_not), is_final=False)
    return Consultation(answer.model_copy(update={"details": Details(agent=spending.usage)}), True)


async def _converse(case: Case, spending: Spending, tools: Tools) -> Triage:
    import anthropic

    policy = spending.policy
    messages: list[Any] = [{"role": "user", "content": briefing.evidence(case)}]
    request: dict[str, Any] = {
        "model": policy.model,
        "system": briefing.instructions(),
        "messages": messages,
        "output_config": {
            "format": {"type": "json_schema", "schema": anthropic.transform_schema(Answer)}
        },
        **({"tools": tools.offered} if tools.offered else {}),
    }
    was_invalid = False
    async with anthropic.AsyncAnthropic(
        api_key=api_key(), timeout=policy.timeout_seconds
    ) as client:
        for turn in range(1, policy.max_turns + 1):
            allowed = spending.output_allowed(len(json.dumps(request, default=str)))
            if allowed < _SHORTEST_ANSWER:
                raise _NoAnswer("the next request would pass `max_tokens` or `max_usd`")
            is_last = turn == policy.max_turns
            if tools.offered and is_last:
                request["tool_choice"] = {"type": "none"}
            message = await client.messages.create(max_tokens=allowed, **request)
            if not isinstance(message, anthropic.types.Message) or not message.usage:
                raise _NoAnswer("what answered is not the API")
            spending.add(message.usage)
            reply: str | list[dict[str, Any]]
            if message.stop_reason == "end_turn":
                text = "".join(block.text for block in message.content if block.type == "text")
                try:
                    return _admitted(text, case, tools)
                except InvalidAnswer as why:
                    if is_last or was_invalid or not text.strip():
                        raise _NoAnswer(f"its answer is invalid: {why}") from why
                    was_invalid, reply = True, f"Your answer is invalid: {why}. Give it again."
            elif message.stop_reason == "tool_use" and not is_last:
                reply = [
                    {"type": "tool_result", "tool_use_id": use.id}
                    | await tools.call(use.name, use.input)
                    for use in message.content
                    if use.type == "tool_use"
                ]
            else:
                break
            messages += [{"role": "assistant", "content": message.content}]
            messages += [{"role": "user", "content": reply}]
    stop = message.stop_reason or "nothing"
    raise _NoAnswer(_STOPS.get(stop, f"the model stopped with `{stop}`"))


def _admitted(text: str, case: Case, tools: Tools) -> Triage:
    try:
        return admit(json.loads(text), case, tools.seen)
    except json.JSONDecodeError as error:
        raise InvalidAnswer("it is not JSON") from error


def _without_answer(case: Case, spending: Spending, why: str) -> Triage:
    spent = f" ({spending.usage})" if spending.input_tokens else ""
    return not_triaged(case, f"{why}{spent}")
