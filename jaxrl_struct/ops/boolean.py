"""The differentiable Boolean language of Denil et al. (2017)."""

import ast
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from jaxrl_struct.core.names import require_known

PAD, NOT, AND, OR, FIRST_WORD = range(5)
_LONGEST_TEXT = 500


def boolean_program(
    text: str, words: Sequence[str], length: int | None = None
) -> NDArray[np.int32]:
    """Return text such as "hand or (red and not cube)" as postfix tokens, padded to `length`."""

    def postfix(node: ast.expr) -> list[int]:
        match node:
            case ast.Name(word):
                require_known("word", word, words)
                return [FIRST_WORD + list(words).index(word)]
            case ast.UnaryOp(ast.Not(), operand):
                return [*postfix(operand), NOT]
            case ast.BoolOp(operator, [first, *others]):
                join = AND if isinstance(operator, ast.And) else OR
                return postfix(first) + [x for other in others for x in (*postfix(other), join)]
        raise ValueError(
            f"a program has only words, and, or, not and brackets, but not {ast.unparse(node)!r}"
        )

    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"a program has at most {_LONGEST_TEXT} characters, not {len(text)}")
    try:
        tokens = postfix(ast.parse(" ".join(text.split()), mode="eval").body)
    except SyntaxError as error:
        raise ValueError(f"cannot read the program {text!r}: {error.msg}") from None
    length = len(tokens) if length is None else length
    if len(tokens) > length:
        raise ValueError(f"{text!r} takes {len(tokens)} tokens, but length is {length}")
    return np.array(tokens + [PAD] * (length - len(tokens)), np.int32)


def truth_of(program: Int[Array, " tokens"], truths: Float[Array, "words ..."]) -> Array:
    """Evaluate a program with not x = 1 − x, x and y = xy, and x or y = x + y − xy.

    These are exact on 0 and 1, and smooth between. A word that `truths` lacks gives NaN.
    """
    stack = [jnp.zeros_like(truths[0])] * (len(program) // 2 + 2)
    for token in jnp.asarray(program):
        top, second, *rest = stack
        word = truths.at[jnp.maximum(token - FIRST_WORD, 0)].get(mode="fill", fill_value=jnp.nan)
        joined = jnp.where(token == AND, top * second, top + second - top * second)
        pushed, popped = [word, *stack[:-1]], [joined, *rest, stack[-1]]
        kept = [jnp.where(token == NOT, 1 - top, top), *stack[1:]]
        stack = [
            jnp.where(token >= FIRST_WORD, a, jnp.where(token >= AND, b, c))
            for a, b, c in zip(pushed, popped, kept, strict=True)
        ]
    return stack[0]
