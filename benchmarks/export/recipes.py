"""How each model that `benchmarks.suites` names is made."""

import torch
import transformers
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from . import networks, tasks
from .exporter import Recipe, Task

LAYERS = 2
NARROW = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
TOKENS = {"vocab_size": 128, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TEXT = NARROW | TOKENS | {"max_position_embeddings": 128}
GROUPED = TEXT | {"num_key_value_heads": 2}
GPT = TOKENS | {"n_embd": 32, "n_head": 4, "n_positions": 64}
OPSETS = {"dynamo": 18, "traced": 17}


def both_stacks(layers: int) -> dict:
    sizes = {"layers": layers, "attention_heads": 4, "ffn_dim": 64}
    stacks = {f"{stack}_{key}": size for stack in ("encoder", "decoder") for key, size in sizes.items()}
    return TOKENS | stacks | {"d_model": 32}


def build(kind: str, head=AutoModel, attention: str | None = None, **settings):
    config = transformers.AutoConfig.for_model(kind, **settings)
    return head.from_config(config, attn_implementation=attention)


def decoder(kind: str, **settings) -> Task:
    return tasks.decoder(build(kind, AutoModelForCausalLM, **settings))


def encoder(kind: str, **settings) -> Task:
    return tasks.encoder(build(kind, **settings))


def encoder_decoder(kind: str, **settings) -> Task:
    return tasks.encoder_decoder(build(kind, AutoModelForSeq2SeqLM, **settings))


def vision(kind: str, size: int = 64, other_size: tuple[int, int] | None = None, **settings) -> Task:
    return tasks.vision(build(kind, image_size=size, **settings), size, other_size)


def smollm2() -> Task:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return tasks.decoder(AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32))


def deberta() -> Task:
    relative = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 16}
    return encoder("deberta-v2", **TEXT, **relative, num_hidden_layers=6)


def whisper() -> Task:
    lengths = {"max_source_positions": 50, "max_target_positions": 64}
    return tasks.transcriber(build("whisper", **both_stacks(4), **lengths, num_mel_bins=16))


def wav2vec2() -> Task:
    features = {"conv_dim": [16, 16, 16], "conv_stride": [5, 2, 2], "conv_kernel": [10, 3, 3]}
    positions = {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
    return tasks.series(build("wav2vec2", **NARROW, **features, **positions, num_hidden_layers=LAYERS), 800)


# Exported as NAME_EXPORTER.
MODELS = {
    "bert": lambda: encoder("bert", **TEXT, num_hidden_layers=12),
    "convnext": lambda: vision("convnext", 64, (96, 32), hidden_sizes=[8, 16, 24, 32], depths=[1, 1, 2, 1]),
    "deberta": deberta,
    "efficientnet": lambda: vision(
        "efficientnet", width_coefficient=0.25, depth_coefficient=0.5, hidden_dim=320
    ),
    "gemma3": lambda: decoder("gemma3_text", **GROUPED, head_dim=8, num_hidden_layers=18, sliding_window=16),
    "gpt2": lambda: decoder("gpt2", **GPT, n_layer=12, attention="eager"),
    "llama": lambda: decoder("llama", **GROUPED, num_hidden_layers=16),
    "llama_traced": lambda: decoder("llama", **GROUPED, num_hidden_layers=16, attention="eager"),
    "lstm": lambda: tasks.series(networks.Tagger(), 12, 8),
    "mobilenet": lambda: vision("mobilenet_v2", depth_multiplier=0.25, finegrained_output=False),
    "resnet": lambda: vision("resnet", 64, (96, 40), embedding_size=8, hidden_sizes=[16, 32, 32, 64]),
    "swin": lambda: vision("swin", embed_dim=8, depths=[2, 2, 6], num_heads=[1, 2, 4], window_size=4),
    "t5": lambda: encoder_decoder("t5", vocab_size=128, d_model=32, d_kv=8, d_ff=64, num_heads=4),
    "unet": lambda: tasks.vision(networks.UNet(), 32, (48, 20)),
    "views": lambda: tasks.views(networks.Views()),
    "vit": lambda: vision("vit", 32, **NARROW, num_hidden_layers=12, patch_size=8),
    "wav2vec2": wav2vec2,
    "whisper": whisper,
}
# Exports in the wild are often older than the exporter's default.
OLDER_EXPORTS = {
    "deberta_traced": {"opset": 14},
    "gpt2_traced": {"opset": 14},
    "resnet_traced": {"opset": 11, "fold_constants": False},
    "t5_traced": {"opset": 14},
}
# Exported as NAME_EXPORTER_ATTENTION_DTYPE. Each is here for what its comment names.
ARCHITECTURES = {
    "qwen2": (decoder, "qwen2", GROUPED),  # grouped heads, biased projections
    "phi": (decoder, "phi", TEXT | {"partial_rotary_factor": 0.5}),  # partial rotary
    "gptj": (decoder, "gptj", GPT | {"rotary_dim": 4}),  # interleaved partial rotary
    "gemma2": (decoder, "gemma2", GROUPED | {"head_dim": 8, "attn_logit_softcapping": 2.0}),  # soft cap
    "distilbert": (encoder, "distilbert", TEXT | {"hidden_dim": 64}),  # masked fill
    "bart": (encoder_decoder, "bart", both_stacks(LAYERS)),  # cross attention, heads merged into the batch
    "qwen3": (decoder, "qwen3", GROUPED | {"head_dim": 8}),  # normalized queries and keys
    "mistral": (decoder, "mistral", GROUPED | {"sliding_window": 6}),  # sliding window
    "neox": (decoder, "gpt_neox", TEXT | {"rotary_pct": 0.5}),  # projections packed by head
    "cohere": (decoder, "cohere", GROUPED),  # interleaved rotary, grouped heads
    "falcon": (decoder, "falcon", TEXT | {"multi_query": True}),  # packed multi-query
    "opt": (decoder, "opt", TEXT | {"ffn_dim": 64, "word_embed_proj_dim": 32}),  # scaled queries
    "clip": (encoder, "clip_text_model", TEXT),  # causal and padding masks
}


def recipe(name: str) -> Recipe:
    match name.split("_"):
        case ["smollm2"]:
            return Recipe(smollm2(), "dynamo", pretrained=True)
        case [model, exporter] if model in MODELS:
            options = {"opset": OPSETS[exporter]} | OLDER_EXPORTS.get(name, {})
            return Recipe(MODELS.get(name, MODELS[model])(), exporter, **options)
        case [architecture, exporter, attention, dtype] if architecture in ARCHITECTURES:
            make_task, kind, settings = ARCHITECTURES[architecture]
            task = make_task(kind, attention=attention, num_hidden_layers=LAYERS, **settings)
            blocks = LAYERS * (3 if make_task is encoder_decoder else 1)
            return Recipe(task, exporter, OPSETS[exporter], getattr(torch, dtype), blocks)
    raise ValueError(f"no recipe for {name}")
