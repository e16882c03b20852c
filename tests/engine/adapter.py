"""The decoding library's own matcher, as the probe `engine` wants it."""

from lockmatrix.stack import decoding

#: By `id`. Each keeps its compiled grammar alive, so no other object can take that id.
GRAMMARS = {}


class Adapter:
    def __init__(self, compiled, vocab_size):
        if id(compiled) not in GRAMMARS:
            vocabulary = decoding.Vocabulary(compiled.tokenizer_info)
            GRAMMARS[id(compiled)] = decoding.CompiledGrammar(vocabulary, compiled)
        self.matcher = matcher = decoding.Matcher(GRAMMARS[id(compiled)])
        self.validate, self.fill = matcher.validate, matcher.fill
        self.rollback, self.reset = matcher.rollback, matcher.reset

    def accept(self, tokens):
        return self.matcher.accept(tokens) == len(tokens) or self.matcher.terminated

    def is_terminated(self):
        return self.matcher.terminated
