"""Tool calls in the formats of Kimi K3, Cohere, Harmony and Hermes."""

from lockmatrix.stack.probes._tool_cases import REQUIRED, Suite, named


def _kimi() -> list[Suite]:
    def element(name: str, body: str, attributes: str = "") -> str:
        return f"<|open|>{name}{attributes}<|sep|>{body}<|close|>{name}<|sep|>"

    def message(rows: str, tool: str = "limit") -> str:
        argument = element("argument", rows, ' key="rows" type="number"')
        calls = element("tools", element("call", argument, f' tool="{tool}" index="1"'))
        return f"{element('response', 'Wait.')}{calls}<|close|>message<|sep|>"

    answer, thought = message("5"), element("think", "Hm.")
    # The prompt ends with the first element's opening tag, except when the model may choose.
    in_response, in_thought = "<|open|>response<|sep|>", "<|open|>think<|sep|>"
    reasoned = thought.removeprefix(in_thought) + answer
    return [
        Suite(
            "kimi_k3",
            "reasoning-enabled",
            {**REQUIRED, "reasoning": "enabled"},
            accepts={"reasoning, then a call": reasoned},
            refuses={"no reasoning": answer, "an invalid value": reasoned.replace("5", "x")},
        ),
        Suite(
            "kimi_k3",
            "reasoning-disabled",
            REQUIRED,
            accepts={"a call": answer.removeprefix(in_response)},
            refuses={
                "reasoning": reasoned,
                "an unknown tool": message("5", "launch").removeprefix(in_response),
                "no call": "Hi.<|close|>response<|sep|><|close|>message<|sep|>",
            },
        ),
        Suite(
            "kimi_k3",
            "reasoning-auto",
            {**REQUIRED, "reasoning": "auto"},
            accepts={"reasoning": thought + answer, "no reasoning": answer},
            refuses={"unopened reasoning": reasoned, "an invalid value": message("x")},
        ),
    ]


def _cohere() -> list[Suite]:
    def calls(*rows: str, tool: str = "limit") -> str:
        body = "".join(
            f'<cofl:tool_call id="{index}" name="{tool}">'
            f'<cofl:value name="rows" type="json">{value}</cofl:value></cofl:tool_call>'
            for index, value in enumerate(rows)
        )
        return f"<cofl:tool_calls>{body}</cofl:tool_calls>"

    return [
        Suite(
            "cohere",
            "auto",
            {},
            accepts={"plain text": "Hi.", "text, then calls": "Wait." + calls("5", "null")},
            refuses={"an invalid value": calls("x"), "an unknown tool": calls("5", tool="launch")},
        ),
        Suite(
            "cohere",
            "reasoning",
            {**REQUIRED, "reasoning": "enabled"},
            accepts={"reasoning, then a call": "Hm.<|END_THINKING|>" + calls("5")},
            refuses={"no call": "Hm.<|END_THINKING|>Hi."},
        ),
    ]


def _harmony() -> list[Suite]:
    def call(rows: str, tool: str = "limit") -> str:
        header = f"<|channel|>commentary to=functions.{tool}<|constrain|>json"
        return f'{header}<|message|>{{"rows": {rows}}}<|call|>'

    final = "<|channel|>final<|message|>Hi.<|end|>"
    analysis = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
    return [
        Suite(
            "harmony",
            "auto",
            {},
            accepts={"a final message": final, "a call": call("5")},
            refuses={
                "an invalid value": call('"5"'),
                "an unknown tool": call("5", "launch"),
                "analysis": analysis + call("5"),
            },
        ),
        Suite(
            "harmony",
            "reasoning",
            {**REQUIRED, "reasoning": "enabled"},
            accepts={"analysis, then a call": analysis + call("null")},
            refuses={"a final message": final},
        ),
    ]


def _hermes() -> list[Suite]:
    def call(tool: str, arguments: str) -> str:
        return f'<tool_call>\n{{"name": "{tool}", "arguments": {arguments}}}\n</tool_call>'

    limit, note = call("limit", '{"rows": 5}'), call("note", '{"pages": [1]}')
    backwards = call("forecast", '{"days": 3, "city": "Oslo"}')
    return [
        Suite(
            "hermes",
            "auto",
            {},
            accepts={"plain text": "Hi.", "calls among text": f"Wait.{limit}\n{note} Done."},
            refuses={"an unknown tool": call("launch", "{}"), "an unclosed call": limit[:-1]},
        ),
        Suite(
            "hermes",
            "required",
            REQUIRED,
            accepts={
                "parallel calls": f"{limit}\n{limit}",
                "any object without strict": note,
                "nested references": call("route", '{"stop": {"at": {"x": 1}}}'),
            },
            refuses={
                "plain text": "Hi.",
                "no output": "",
                "a missing parameter": call("limit", "{}"),
                "an invalid value": call("limit", '{"rows": "5"}'),
                "a list without strict": call("note", "[]"),
                "parameters out of order": backwards,
            },
        ),
        Suite(
            "hermes",
            "named",
            {"tool_choice": named("limit")},
            accepts={"that tool": limit},
            refuses={"another tool": note, "a second call": f"{limit}\n{limit}"},
        ),
        Suite(
            "hermes",
            "serial",
            {"parallel_tool_calls": False},
            accepts={"text, then a call": f"Wait.{limit}"},
            refuses={"two calls": f"{limit}\n{limit}"},
        ),
        Suite("hermes", "none", {"tool_choice": "none"}, {"plain text": "Hi."}, {"a call": limit}),
        Suite("hermes", "any-order", {**REQUIRED, "any_order": True}, {"the reverse": backwards}),
    ]


SUITES = [*_kimi(), *_cohere(), *_harmony(), *_hermes()]
