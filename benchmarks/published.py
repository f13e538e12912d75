"""Models that come from their publishers, with inputs to try them on."""

from typing import NamedTuple

from .cases import padding_mask, token_ids


class Published(NamedTuple):
    origin: str  # a Hugging Face repository, or a wheel as NAME==VERSION
    member: str
    spec: dict


def noise(*shape: int) -> dict:
    return {"shape": shape, "scale": 0.1}


def images(*shapes: tuple[int, ...]) -> dict:
    return {"feeds": [{"x": {"shape": shape}} for shape in shapes]}


MINILM = "Xenova/all-MiniLM-L6-v2"
OCR = "rapidocr-onnxruntime==1.4.4"
SENTENCES = [
    {
        "input_ids": token_ids(*shape, among=(1000, 20000)),
        "attention_mask": padding_mask(*shape),
        "token_type_ids": token_ids(*shape, among=(0, 2)),
    }
    for shape in [(1, 16), (3, 5), (1, 1)]
]
PIPER_PHONEMES = [
    {
        "input": token_ids(len(lengths), max(lengths)),
        "input_lengths": {"value": lengths},
        "scales": {"value": [0, 1, 0]},  # no random noise
    }
    for lengths in [[20], [7, 4], [3]]
]
KOKORO_PHONEMES = [
    {"input_ids": token_ids(1, length), "style": noise(1, 256), "speed": {"value": [1.0]}}
    for length in (12, 5)
]
SOUNDS = [
    {"input": noise(batch, samples), "state": noise(2, batch, 128), "sr": {"value": rate}}
    for batch, samples, rate in [(1, 576, 16000), (2, 288, 8000), (3, 576, 16000)]
]
FILES = [{"bytes": token_ids(batch, 2048, among=(0, 256))} for batch in (1, 3)]

PUBLISHED = {
    # Chaotic: moving its weights by one unit in the last place moves its output by 16%.
    "kokoro": Published(
        "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", {"feeds": KOKORO_PHONEMES, "tolerance": 1.0}
    ),
    "magika": Published("magika==1.0.3", "magika/models/standard_v3_3/model.onnx", {"feeds": FILES}),
    "minilm": Published(MINILM, "onnx/model.onnx", {"feeds": SENTENCES}),
    "minilm_int8": Published(MINILM, "onnx/model_quantized.onnx", {"feeds": SENTENCES, "tolerance": 0.03}),
    "piper": Published(
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        {"feeds": PIPER_PHONEMES, "tolerance": 0.001},
    ),
    "ppocr_cls": Published(
        OCR,
        "rapidocr_onnxruntime/models/ch_ppocr_mobile_v2.0_cls_infer.onnx",
        images((1, 3, 48, 192), (3, 3, 48, 100)),
    ),
    "ppocr_rec": Published(
        OCR,
        "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx",
        images((1, 3, 48, 320), (2, 3, 48, 104)),
    ),
    "silero_vad": Published("silero-vad==6.2.3", "silero_vad/data/silero_vad.onnx", {"feeds": SOUNDS}),
}
