"""The interfaces that models are exported with, and the sizes to try each at."""

import torch
import transformers

from ..cases import padding_mask, token_ids
from .exporter import Task

LEGACY_TRANSFORMERS = transformers.__version__.startswith("4.")


def example_ids(length: int, name: str) -> tuple:
    return torch.randint(1, 100, (2, length)), {0: "batch", 1: name}


def example_mask(name: str) -> tuple:
    return torch.ones(2, 8, dtype=torch.long), {0: "batch", 1: name}


def decode_step(model, input_ids, attention_mask, *past):
    pairs = tuple(zip(past[::2], past[1::2]))
    if LEGACY_TRANSFORMERS and not model._supports_cache_class:
        cache = pairs
    else:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(pairs):
            cache.update(keys, values, layer)
    result = model(input_ids=input_ids, attention_mask=attention_mask, past_key_values=cache, use_cache=True)
    cache = result.past_key_values
    present = cache if LEGACY_TRANSFORMERS else [(layer.keys, layer.values) for layer in cache.layers]
    return result.logits, *(tensor for pair in present for tensor in pair)


def decoder(model) -> Task:
    config = model.config
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    if getattr(config, "multi_query", False):
        heads = 1
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    cached = [f"{layer}.{kind}" for layer in range(config.num_hidden_layers) for kind in ("key", "value")]
    inputs = {"input_ids": example_ids(3, "seq"), "attention_mask": example_mask("total")}
    inputs |= {f"past.{name}": (torch.randn(2, heads, 5, width), {0: "batch", 2: "past"}) for name in cached}
    feeds = [
        {"input_ids": token_ids(batch, seq), "attention_mask": padding_mask(batch, seq + past)}
        | {f"past.{name}": {"shape": [batch, heads, past, width]} for name in cached}
        for batch, seq, past in [(1, 1, 31), (2, 7, 0), (3, 4, 9), (1, 1, 1)]
    ]
    return Task(model, decode_step, inputs, ["logits", *(f"present.{name}" for name in cached)], feeds)


def encoder(model) -> Task:
    return Task(
        model,
        lambda model, ids, mask: model(input_ids=ids, attention_mask=mask)[0],
        {"input_ids": example_ids(8, "seq"), "attention_mask": example_mask("seq")},
        ["hidden"],
        [
            {"input_ids": token_ids(*shape), "attention_mask": padding_mask(*shape)}
            for shape in [(1, 16), (3, 5), (1, 1), (2, 33)]
        ],
    )


def encoder_decoder(model) -> Task:
    return Task(
        model,
        lambda model, ids, mask, target: model(
            input_ids=ids, attention_mask=mask, decoder_input_ids=target, use_cache=False
        )[0],
        {
            "input_ids": example_ids(8, "seq"),
            "attention_mask": example_mask("seq"),
            "decoder_input_ids": example_ids(5, "target"),
        },
        ["logits"],
        [
            {
                "input_ids": token_ids(batch, seq),
                "attention_mask": padding_mask(batch, seq),
                "decoder_input_ids": token_ids(batch, target),
            }
            for batch, seq, target in [(1, 16, 4), (3, 5, 9), (1, 1, 1)]
        ],
    )


def transcriber(model) -> Task:
    return Task(
        model,
        lambda model, sound, ids: model(input_features=sound, decoder_input_ids=ids, use_cache=False)[0],
        {"features": (torch.randn(2, 16, 100), {0: "batch"}), "decoder_input_ids": example_ids(5, "target")},
        ["hidden"],
        [
            {"features": {"shape": [batch, 16, 100]}, "decoder_input_ids": token_ids(batch, target)}
            for batch, target in [(1, 4), (3, 9), (1, 1)]
        ],
    )


def one_input(model, name: str, axes: dict[int, str], example: tuple, shapes: list[tuple]) -> Task:
    inputs = {name: (torch.randn(example), axes)}
    feeds = [{name: {"shape": shape}} for shape in shapes]
    return Task(model, lambda model, x: model(x)[0], inputs, ["output"], feeds)


def vision(model, size: int, other_size: tuple[int, int] | None = None) -> Task:
    axes, shapes = {0: "batch"}, [(1, 3, size, size), (3, 3, size, size)]
    if other_size:
        axes |= {2: "height", 3: "width"}
        shapes.append((2, 3, *other_size))
    return one_input(model, "pixel_values", axes, (2, 3, size, size), shapes)


def series(model, length: int, *features: int) -> Task:
    shapes = [(1, length, *features), (3, length // 2 + 1, *features)]
    return one_input(model, "series", {0: "batch", 1: "length"}, (2, length, *features), shapes)


def views(model) -> Task:
    sizes = [
        ([2, 4, 6, 5], [3, 2, 4]),
        ([1, 4, 2, 1], [0, 3, 4]),
        ([1, 4, 3, 3], [5, 0, 4]),
        ([1, 4, 3, 3], [1, 1, 4]),
    ]
    return Task(
        model,
        lambda model, image, table: model(image, table),
        {
            "x": (torch.randn(2, 4, 6, 5), {0: "batch", 2: "height", 3: "width"}),
            "e": (torch.randn(3, 7, 4), {0: "rows", 1: "cols"}),
        },
        ["y", "z"],
        [{"x": {"shape": image}, "e": {"shape": table}} for image, table in sizes],
    )
