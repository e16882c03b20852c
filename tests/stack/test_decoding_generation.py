import json
from importlib.util import find_spec

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockmatrix.stack.decoding import (
    Compiler,
    DecodingError,
    Grammar,
    Job,
    Matcher,
    Vocabulary,
    decode,
    draft_by_lookup,
    draft_with_model,
    generate,
)
from lockmatrix.stack.probes._bytes import STOP
from lockmatrix.stack.probes._tiny_model import LOGITS_WIDTH, byte_tokenizer, tiny_llama

if find_spec("xgrammar"):
    import torch
    import transformers

pytestmark = pytest.mark.needs("xgrammar")

SCHEMA = {
    "type": "array",
    "items": {"type": "string", "pattern": "^[a-c]{2,5}$"},
    "minItems": 2,
    "maxItems": 3,
}


@pytest.fixture(scope="module")
def model():
    return tiny_llama()


@pytest.fixture(scope="module")
def new_jobs():
    tokenizer = byte_tokenizer()
    compiler = Compiler(Vocabulary.from_tokenizer(tokenizer))
    grammars = {"list": Grammar.json_schema(SCHEMA), "digits:": Grammar.regex("[0-9]{12,16}")}
    return lambda max_tokens=64: [
        Job(tokenizer.encode(prompt), Matcher(compiler.compile(grammar)), max_tokens)
        for prompt, grammar in grammars.items()
    ]


def outputs(model, jobs, **options):
    generate(model, jobs, **options)
    return [job.matcher.tokens for job in jobs]


@pytest.fixture(scope="module")
def plain(model, new_jobs):
    return outputs(model, new_jobs())


@pytest.mark.slow
def test_the_cache_changes_nothing(model, new_jobs, plain):
    def uncached(jobs, drafts):
        with torch.no_grad():
            return torch.stack([model(torch.tensor([job.context])).logits[0, -1] for job in jobs])

    jobs = new_jobs()
    decode(uncached, jobs)
    assert [job.matcher.tokens for job in jobs] == plain


@pytest.mark.parametrize(
    "drafter", [draft_by_lookup, lambda: draft_with_model(tiny_llama(seed=1), 3)]
)
def test_speculation_keeps_the_greedy_output(model, new_jobs, plain, drafter):
    jobs = new_jobs()
    totals = generate(model, jobs, drafter=drafter())
    assert [job.matcher.tokens for job in jobs] == plain
    assert 0 < totals.accepted < totals.drafted


def test_a_perfect_drafter_saves_steps(model, new_jobs, plain):
    totals = generate(model, new_jobs(), drafter=draft_with_model(model, 4))
    assert totals.accepted == totals.drafted
    assert totals.steps == -(-max(map(len, plain)) // 5)


def test_a_sliding_window_survives_rejected_drafts(new_jobs):
    config = transformers.MistralConfig(
        vocab_size=LOGITS_WIDTH,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        sliding_window=8,
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    model = transformers.MistralForCausalLM(config).eval()
    drafter = draft_with_model(tiny_llama(seed=1), 3)
    assert outputs(model, new_jobs(), drafter=drafter) == outputs(model, new_jobs())


@pytest.mark.parametrize("max_tokens", [0, 1, 7])
def test_a_draft_cannot_exceed_max_tokens(model, new_jobs, plain, max_tokens):
    cut = outputs(model, new_jobs(max_tokens), drafter=draft_with_model(model, 4))
    assert cut == [tokens[:max_tokens] for tokens in plain]


def test_sampling_is_valid_and_follows_the_seed(model, new_jobs):
    texts = []
    for seed in (1, 1, 2):
        job = new_jobs()[0]
        generate(model, [job], drafter=draft_by_lookup(), temperature=2, seed=seed)
        jsonschema.validate(json.loads(job.matcher.text), SCHEMA)
        texts.append(job.matcher.text)
    assert texts[0] == texts[1] != texts[2]


def score_by_context(jobs, drafts):
    """Random logits that depend on every earlier token, as a model's do."""
    contexts = [
        (*job.context, *draft[:length])
        for job, draft in zip(jobs, drafts, strict=True)
        for length in range(len(draft) + 1)
    ]
    seeds = [torch.Generator().manual_seed(hash(context)) for context in contexts]
    return torch.stack([torch.rand(LOGITS_WIDTH, generator=seed) for seed in seeds])


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.data())
def test_no_draft_can_change_the_greedy_output(compiler, data):
    grammar = compiler.compile(Grammar.regex("[ab]{2,8}"))
    prompts = data.draw(st.lists(st.lists(st.integers(0, 255), max_size=2), min_size=1, max_size=3))
    plain, drafted = ([Job(prompt, Matcher(grammar)) for prompt in prompts] for _ in range(2))
    guesses = st.lists(st.sampled_from([*b"aabbc", STOP, -1]), max_size=6)
    decode(score_by_context, plain)
    decode(score_by_context, drafted, drafter=lambda job: data.draw(guesses))
    assert [job.matcher.tokens for job in drafted] == [job.matcher.tokens for job in plain]


def test_a_draft_does_not_bias_sampling(compiler):
    def three_to_one(jobs, drafts):
        logits = torch.zeros(len(jobs) + sum(map(len, drafts)), LOGITS_WIDTH)
        logits[:, ord("a")] = torch.tensor(3.0).log()
        return logits

    grammar = compiler.compile(Grammar.choice(["a", "b"]))
    jobs = [Job([], Matcher(grammar)) for _ in range(2000)]
    decode(three_to_one, jobs, drafter=lambda job: [ord("b"), STOP], temperature=1)
    assert sum(job.matcher.text == "a" for job in jobs) == pytest.approx(1500, abs=80)


def test_a_dead_end_is_an_error():
    compiler = Compiler(Vocabulary.from_tokens([b"a", b"<stop>"], [1]), time_limit=None)
    job = Job([], Matcher(compiler.compile(Grammar.regex("ab"))))
    with pytest.raises(DecodingError, match=r"after 'a'.*no token can spell"):
        decode(score_by_context, [job])


def test_bad_arguments_are_explained(model, new_jobs):
    job = new_jobs()[0]
    with pytest.raises(ValueError, match="matcher of its own"):
        generate(model, [job, Job(job.prompt, job.matcher)])
    with pytest.raises(ValueError, match="prompt of at least one token"):
        generate(model, [Job([], job.matcher)])
    with pytest.raises(ValueError, match="temperature"):
        generate(model, [job], temperature=-1)
    with pytest.raises(ValueError, match="length must be at least 1"):
        draft_by_lookup(0)
