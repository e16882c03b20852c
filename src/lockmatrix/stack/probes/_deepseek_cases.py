"""DeepSeek's tool calls, written out here so that xgrammar is not its own judge."""

from lockmatrix.stack.probes._tool_cases import REQUIRED, Suite, named

MARK = "\uff5cDSML\uff5c"


def text(name: str, value: str, flag: str = "true") -> str:
    """Spell a parameter whose value is a string."""
    return f'<{MARK} parameter name="{name}" string="{flag}">{value}</{MARK} parameter>\n'


def data(name: str, value: str) -> str:
    """Spell a parameter whose value is JSON."""
    return text(name, value, "false")


def invoke(tool: str, *parameters: str) -> str:
    """Spell one call of `tool`, from parameters that are already spelled."""
    return f'<{MARK} invoke name="{tool}">\n{"".join(parameters)}</{MARK} invoke>\n'


def block(*invocations: str) -> str:
    """Wrap invocations in the block that holds all of a message's calls."""
    return f"\n\n<{MARK} calls>\n{''.join(invocations)}</{MARK} calls>"


def call(tool: str, *parameters: str) -> str:
    """Spell a block with a single call in it."""
    return block(invoke(tool, *parameters))


def as_v4(output: str) -> str:
    """Respell V4.1's tags as V4 writes them."""
    return output.replace(f"{MARK} calls", f"{MARK}tool_calls").replace(f"{MARK} ", MARK)


CITY, DAYS, UNIT = text("city", "Oslo"), data("days", "3"), text("unit", "c")
FORECAST, LIMIT = invoke("forecast", CITY, DAYS), invoke("limit", data("rows", "5"))
ONE, TWO = block(FORECAST), block(FORECAST, LIMIT)
V41 = "deepseek_v41"

SUITES = [
    Suite(
        V41,
        "auto",
        {},
        accepts={
            "plain text": "It may rain.",
            "text, then a call": f"Wait.{ONE}",
            "two calls": TWO,
        },
        refuses={
            "an unknown tool": call("launch", CITY),
            "a missing parameter": call("forecast", CITY),
            "an empty block": block(),
            "an unclosed block": ONE.removesuffix(f"</{MARK} calls>"),
            "the end of reasoning, which is off by default": f"Hm.</think>{ONE}",
        },
    ),
    Suite(
        V41,
        "required",
        REQUIRED,
        accepts={
            "one call": ONE,
            "parallel calls": TWO,
            "one tool twice": block(FORECAST, FORECAST),
            "an optional enum": call("forecast", CITY, DAYS, UNIT),
            "markup in a string": call("forecast", text("city", '<b>"Å"\n&</b>'), DAYS),
            "a negative integer": call("forecast", CITY, data("days", "-1")),
            "null in a type list": call("limit", data("rows", "null")),
            "an integer in anyOf": call("offset", data("rows", "0")),
            "null in anyOf": call("offset", data("rows", "null")),
            "nested references": call("route", data("stop", '{"at": {"x": 1}}')),
            "any parameter without strict": call("note", data("pages", "[1, 2]")),
            "no parameter without strict": call("note"),
        },
        refuses={
            "plain text": "It may rain.",
            "text before the call": f"Wait.{ONE}",
            "text after the call": f"{ONE}Done.",
            "V4's spelling": as_v4(ONE),
            "no parameters": call("forecast"),
            "a missing parameter": call("forecast", DAYS),
            "a duplicate parameter": call("forecast", CITY, DAYS, DAYS),
            "an unknown parameter": call("forecast", CITY, DAYS, text("wind", "no")),
            "parameters out of order": call("forecast", DAYS, CITY),
            "a word for an integer": call("forecast", CITY, data("days", "three")),
            "a fraction for an integer": call("forecast", CITY, data("days", "1.5")),
            "an integer flagged as a string": call("forecast", CITY, text("days", "3")),
            "a string flagged as JSON": call("forecast", data("city", "Oslo"), DAYS),
            "a value outside the enum": call("forecast", CITY, DAYS, text("unit", "k")),
            "a boolean in a type list": call("limit", data("rows", "true")),
            "null flagged as a string": call("limit", text("rows", "null")),
            "a string in anyOf": call("offset", data("rows", '"5"')),
            "a wrong type behind references": call("route", data("stop", '{"at": {"x": "1"}}')),
            "a missing key behind references": call("route", data("stop", '{"at": {}}')),
            "broken JSON without strict": call("note", data("pages", "[1,")),
            "an invalid second call": block(FORECAST, invoke("limit")),
        },
    ),
    Suite(
        V41,
        "named",
        {"tool_choice": named("forecast")},
        accepts={"that tool": ONE},
        refuses={"another tool": block(LIMIT), "a second call": TWO, "plain text": "No."},
    ),
    Suite(
        V41,
        "none",
        {"tool_choice": "none"},
        accepts={"plain text": "It may rain."},
        refuses={"a call": ONE},
    ),
    Suite(
        V41,
        "serial",
        {**REQUIRED, "parallel_tool_calls": False},
        accepts={"one call": ONE},
        refuses={"two calls": TWO},
    ),
    Suite(
        V41,
        "any-order",
        {**REQUIRED, "any_order": True},
        accepts={"the schema's order": ONE, "the reverse": call("forecast", UNIT, DAYS, CITY)},
        refuses={
            "a missing parameter": call("forecast", DAYS),
            "an invalid value": call("forecast", data("days", "x"), CITY),
        },
        gaps={"a duplicate in place of a required parameter": call("forecast", CITY, CITY)},
    ),
    Suite(
        V41,
        "reasoning",
        {**REQUIRED, "reasoning": "enabled"},
        accepts={"reasoning, then a call": f"Hm.</think>{ONE}"},
        refuses={"reasoning that never ends": f"Hm.{ONE}"},
    ),
    Suite(
        "deepseek_v4",
        "required",
        REQUIRED,
        accepts={"a call": as_v4(ONE)},
        refuses={"V4.1's spelling": ONE},
        gaps={"a wrong `string=` flag": as_v4(call("forecast", CITY, text("days", "3")))},
    ),
    Suite(
        "deepseek_v4",
        "none",
        {"tool_choice": "none"},
        accepts={"plain text": "It may rain."},
        refuses={"a call": as_v4(ONE)},
    ),
]
