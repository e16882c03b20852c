"""A model decodes valid JSON and a valid tool call, with and without speculation."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from lockmatrix.stack import decoding
from lockmatrix.stack.decoding import Grammar, Job
from lockmatrix.stack.probes._stderr import no_matcher_warnings
from lockmatrix.stack.probes._tiny_model import byte_tokenizer, tiny_llama
from lockmatrix.stack.probes._tool_cases import closed_object, function_tool
from lockmatrix.stack.protocol import Outcome, ProbeFailedError, Request

# Every value is bounded, so that an untrained model ends too. Strings are bounded by pattern
# because xgrammar lets control characters into those bounded by `maxLength`.
NAME = "[A-Z][a-z]{2,9}"
UNITS = ["celsius", "fahrenheit"]
_NAME_SCHEMA = {"type": "string", "pattern": f"^{NAME}$"}
PERSON = closed_object(
    ["name", "age", "member"],
    name=_NAME_SCHEMA,
    age={"type": "integer", "minimum": 0, "maximum": 120},
    member={"type": "boolean"},
)
WEATHER = closed_object(["city", "unit"], city=_NAME_SCHEMA, unit={"enum": UNITS})
QUESTIONS = (
    "Alice is 36 years old and a member. Give her name, age and membership as JSON.",
    "Call get_weather for the city of Paris, in celsius.",
)


def run(request: Request) -> Outcome:
    """Decode a JSON object and a tool call, validate both, and check that speculation agrees."""
    model, tokenizer = _load(request.model)
    model.to(request.device)
    vocabulary = decoding.Vocabulary.from_tokenizer(tokenizer)
    compiler = decoding.Compiler(vocabulary, time_limit=None)
    grammars = (Grammar.json_schema(PERSON), _one_weather_call())

    def new_jobs() -> list[Job]:
        return [
            Job(_prompt(tokenizer, question), decoding.Matcher(compiler.compile(grammar)), 1024)
            for question, grammar in zip(QUESTIONS, grammars, strict=True)
        ]

    plain, speculative = new_jobs(), new_jobs()
    with no_matcher_warnings():
        plain_totals = decoding.generate(model, plain)
        totals = decoding.generate(model, speculative, drafter=_flawed_replay(speculative, plain))
    person, call = _valid_person(_finished(plain[0])), _valid_call(_finished(plain[1]))
    for expected, job in zip(plain, speculative, strict=True):
        if job.matcher.tokens != expected.matcher.tokens:
            raise ProbeFailedError(
                "speculation changed the greedy output\n"
                f"plain: {expected.matcher.text!r}\nspeculative: {job.matcher.text!r}"
            )

    name = request.model or "an untrained Llama"
    return Outcome(
        "passed",
        f"{json.dumps(person)}\ntool call: {json.dumps(call)}\n"
        f"{name} on {model.device}: the same output in {plain_totals.steps} plain steps "
        f"and in {totals.steps} speculative ones",
        {
            "model": request.model,
            "device": str(model.device),
            "json": person,
            "tool_call": call,
            "tokens": sum(len(job.matcher.tokens) for job in plain),
            "drafted": totals.drafted,
            "accepted": totals.accepted,
        },
    )


def _load(name: str | None) -> tuple[Any, Any]:
    if name is None:
        import torch

        # Threads cost a model this small more than they save, most of all on a busy machine.
        torch.set_num_threads(1)
        return tiny_llama(), byte_tokenizer()

    from transformers import AutoModelForCausalLM, AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
        model = AutoModelForCausalLM.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise ProbeFailedError(f"cannot load the model `{name}`\n{error}") from error
    # In half precision, the length of a draft changes the rounding enough to flip a close call.
    return model.float().eval(), tokenizer


def _prompt(tokenizer: Any, question: str) -> list[int]:
    if not tokenizer.chat_template:
        return list(tokenizer.encode(question + "\n"))
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], tokenize=False, add_generation_prompt=True
    )
    return list(tokenizer.encode(chat, add_special_tokens=False))


def _one_weather_call() -> Grammar:
    tool = function_tool("get_weather", WEATHER)
    try:
        # A weak model that may write whitespace for ever often does.
        return decoding.tool_call_grammar("hermes", [tool], tool_choice=tool, max_whitespace=2)
    except decoding.UnsupportedError:
        return decoding.tool_call_grammar("hermes", [tool], tool_choice=tool)


def _flawed_replay(jobs: Sequence[Job], solved: Sequence[Job]) -> Callable[[Job], list[int]]:
    """Make a drafter that replays the known answer, with mistakes, and past its stop token."""
    answers = {job: known.matcher.tokens for job, known in zip(jobs, solved, strict=True)}

    def draft(job: Job) -> list[int]:
        start = len(job.matcher.tokens)
        # The answer twice over, so that a draft can run on past the stop token.
        script = answers[job] + answers[job]
        guess = []
        for position, token in enumerate(script[start : start + 5], start):
            is_mistake = position % 7 == 6
            guess.append(token + 1 if is_mistake else token)
        return guess

    return draft


def _finished(job: Job) -> str:
    if not job.matcher.terminated:
        raise ProbeFailedError(
            f"no stop token within {job.max_tokens} tokens\n{job.matcher.text[:200]!r}"
        )
    return job.matcher.text


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ProbeFailedError(f"the output is not JSON: {text!r}") from error


def _valid_person(text: str) -> Any:
    person = _parse(text)
    match person:
        case {"name": str(name), "age": age, "member": bool(), **others} if (
            re.fullmatch(NAME, name) and type(age) is int and 0 <= age <= 120 and not others
        ):
            return person
    raise ProbeFailedError(f"the output breaks its schema: {text!r}")


def _valid_call(text: str) -> Any:
    tagged = re.fullmatch(r"<tool_call>\n(.*)\n</tool_call>", text, re.DOTALL)
    call = _parse(tagged[1]) if tagged else None
    match call:
        case {"name": "get_weather", "arguments": {"city": str(city), "unit": unit, **others}} if (
            re.fullmatch(NAME, city) and unit in UNITS and not others
        ):
            return call
    raise ProbeFailedError(f"the output is not a valid call of get_weather: {text!r}")
