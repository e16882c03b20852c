import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from lockmatrix.stack import decoding
from lockmatrix.stack.probes._tiny_model import byte_tokenizer, tiny_llama

MANUAL = Path(__file__).parents[2] / "docs" / "engine.md"
SOURCE = Path(decoding.__file__).parents[3]


def python(code, *flags):
    prelude = f"import sys; sys.path.insert(0, {str(SOURCE)!r})\n"
    command = [sys.executable, "-I", *flags, "-c", prelude + code]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_importing_loads_nothing_heavy():
    result = python(
        "from lockmatrix.stack.decoding import *\n"
        "Grammar.choice(['a'])\n"
        "print({'numpy', 'torch', 'transformers', 'xgrammar'} & set(sys.modules))"
    )
    assert result.stdout == "set()\n", result.stderr


@pytest.mark.parametrize(
    ("use", "package"),
    [
        ("Vocabulary.from_tokens([b'a'], [0])", "xgrammar"),
        ("allocate_bitmask(1, 1)", "xgrammar"),
        ("tool_call_grammar('deepseek_v41', [])", "xgrammar"),
        ("generate(None, [])", "torch"),
    ],
)
def test_a_missing_package_is_named_at_first_use(use, package):
    # With -S there are no site-packages, so both are really missing.
    result = python(
        "from lockmatrix.stack.decoding import *\n"
        f"try: {use}\n"
        "except ImportError as error: print(error.name, error)",
        "-S",
    )
    assert result.stdout.startswith(f"{package} constrained decoding needs `{package}`")


def test_the_manual_covers_the_public_names():
    manual = MANUAL.read_text(encoding="utf-8")
    assert [name for name in decoding.__all__ if not re.search(rf"`{name}\b", manual)] == []


@pytest.mark.needs("xgrammar")
def test_the_manuals_examples_run(tmp_path):
    tiny_llama().save_pretrained(tmp_path)
    byte_tokenizer().save_pretrained(tmp_path)
    library = MANUAL.read_text(encoding="utf-8").partition("## The decoding library")[2]
    examples = re.findall(r"```python\n(.*?)```", library, re.DOTALL)
    code = "\n".join(examples).replace("HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path.as_posix())
    names = {}
    exec(code, names)
    jsonschema.validate(json.loads(names["job"].matcher.text), names["schema"])
