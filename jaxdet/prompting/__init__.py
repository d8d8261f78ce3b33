"""Asking for classes by words and by examples. It knows no family, and needs no JAX."""

from jaxdet.prompting.prompts import Example, PromptsLike

__all__ = ["Example", "PromptsLike"]
