"""Computing an operator on constants."""

from .evaluator import evaluate

__all__ = ["evaluate"]
