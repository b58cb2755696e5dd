"""The teacher's small language, pairs of its sentences, and the SNLI corpus."""

from jaxrl_struct.language.entailment import LABELS, entailment_pair
from jaxrl_struct.language.sentences import NOUNS, WORDS, as_text, drawn_nouns, ordering
from jaxrl_struct.language.snli import Pairs, read_snli

__all__ = [
    "LABELS",
    "NOUNS",
    "WORDS",
    "Pairs",
    "as_text",
    "drawn_nouns",
    "entailment_pair",
    "ordering",
    "read_snli",
]
