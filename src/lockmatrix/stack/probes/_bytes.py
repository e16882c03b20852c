"""A vocabulary in which a text's tokens are its bytes, so that cases need no tokenizer."""

from collections.abc import Sequence

from lockmatrix.stack import decoding

#: This would be legal inside a JSON string, where a matcher must not take the stop token for text.
STOP_SPELLING = b"<stop>"
STOP = 256
PADDING = 8
TOKENS = (*(bytes([byte]) for byte in range(256)), STOP_SPELLING)


def byte_compiler(words: Sequence[bytes] = ()) -> decoding.Compiler:
    """Make a compiler whose tokens are the 256 bytes, the stop token, `words`, then padding."""
    tokens = [*TOKENS, *words]
    vocabulary = decoding.Vocabulary.from_tokens(tokens, [STOP], size=len(tokens) + PADDING)
    return decoding.Compiler(vocabulary, time_limit=None)


def allowed_tokens(matcher: decoding.Matcher, device: str = "cpu") -> set[int]:
    """The tokens that a sampler on `device` could pick next, once the matcher's mask is applied."""
    import torch

    size = matcher.vocabulary.size
    bitmask = decoding.allocate_bitmask(1, size)
    matcher.fill(bitmask)
    logits = torch.zeros(1, size, device=device)
    decoding.apply_bitmask(logits, bitmask)
    return {token for token, logit in enumerate(logits[0].tolist()) if logit == 0}
