"""A language model that needs no download: a seeded, untrained Llama over bytes."""

from typing import Any

STOP = "<|stop|>"
#: Wider than the tokenizer and no multiple of 32, so that the padding must be masked.
LOGITS_WIDTH = 300


def byte_tokenizer() -> Any:
    """Make a transformers tokenizer with a token for each byte, and a stop token."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: token for token, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=STOP)


def tiny_llama(seed: int = 0) -> Any:
    """Make a two-layer Llama for `byte_tokenizer`, with random weights that depend on `seed`."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=LOGITS_WIDTH,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        # Large weights spread the logits, so that rounding never decides between two tokens.
        initializer_range=0.3,
        bos_token_id=None,
        eos_token_id=None,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = LlamaForCausalLM(config).eval()
    # JSON allows endless whitespace, and an untrained model has no reason to leave it.
    bias = torch.zeros(LOGITS_WIDTH)
    bias[byte_tokenizer().encode(" \t\r\n")] = -100
    model.lm_head.bias = torch.nn.Parameter(bias)
    return model
