"""Networks in Keras 3, on TensorFlow."""

from pathlib import Path

import keras
import numpy as np
from keras import layers, ops
from keras.src.applications import convnext, efficientnet

IMAGE = ("batch", 32, 32, 3)
ANY_IMAGE = ("batch", "length", "length", 3)
TOKENS = ("batch", "length")


def unet(x):
    def block(x, width):
        x = layers.Conv2D(width, 3, padding="same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
        return layers.Activation("silu")(
            layers.GroupNormalization(4)(layers.Conv2D(width, 3, padding="same")(x))
        )

    top = block(layers.Rescaling(1 / 255)(x), 8)
    middle = block(layers.MaxPooling2D()(top), 16)
    x = block(layers.AveragePooling2D(2)(middle), 32)
    x = block(layers.Concatenate()([layers.UpSampling2D()(x), middle]), 16)
    x = block(layers.Concatenate()([layers.UpSampling2D(interpolation="bilinear")(x), top]), 8)
    return layers.Conv2D(3, 1, activation="softmax")(x)


def gelu(x):
    return keras.activations.gelu(x, approximate=True)  # tf2onnx lacks the Erfc of the exact one


def efficient(x):
    """The blocks of Keras' own EfficientNet. Its Normalization layer would become further inputs."""
    x = layers.ZeroPadding2D(((0, 1), (0, 1)))(layers.Rescaling(1 / 64, -2)(x))
    x = layers.Activation("swish")(layers.BatchNormalization()(layers.Conv2D(8, 3, 2, use_bias=False)(x)))
    for index, (width, size, stride) in enumerate(
        [(8, 3, 1), (16, 3, 2), (16, 3, 1), (24, 5, 2), (24, 5, 1)]
    ):
        x = efficientnet.block(x, "swish", 0.1, f"block{index}", x.shape[-1], width, size, stride, 4, 0.25)
    return layers.Dense(10, activation="softmax")(layers.GlobalAveragePooling2D()(x))


def mobile(x):
    return keras.applications.MobileNetV3Small(alpha=0.25, weights=None, input_tensor=x, classes=10).output


def modern(x):
    for width, stride in ((8, 4), (16, 2), (32, 2)):
        x = layers.LayerNormalization(epsilon=1e-6)(layers.Conv2D(width, stride, stride)(x))
        y = layers.LayerNormalization(epsilon=1e-6)(layers.DepthwiseConv2D(7, padding="same")(x))
        y = layers.Dense(width)(layers.Dense(4 * width, activation=gelu)(y))
        x = x + convnext.LayerScale(0.5, width)(y)
    return layers.Dense(10)(layers.LayerNormalization()(layers.GlobalAveragePooling2D()(x)))


def upscaler(x):
    first = x = layers.PReLU(shared_axes=[1, 2])(layers.Conv2D(8, 3, padding="same")(x))
    for rate in (1, 2):
        y = layers.Conv2D(8, 3, dilation_rate=rate)(
            ops.pad(x, [(0, 0), *[(rate, rate)] * 2, (0, 0)], "reflect")
        )
        y = layers.LeakyReLU(0.2)(layers.GroupNormalization(-1)(y))
        x = x + 0.1 * layers.SeparableConv2D(8, 3, padding="same", dilation_rate=rate)(y)
    x = layers.Conv2DTranspose(8, 3, strides=2, padding="same", activation="elu")(x + first)
    return layers.Conv2D(3, 1, activation="tanh")(layers.Cropping2D(1)(x))


def tagger(x):
    x = layers.Embedding(50, 8)(x)
    for rate in (1, 2):
        x = x + layers.Conv1D(8, 3, padding="causal", dilation_rate=rate, activation="relu")(x)
    x = layers.Bidirectional(layers.LSTM(8, return_sequences=True))(layers.BatchNormalization()(x))
    x = layers.GRU(8, return_sequences=True)(x)
    return layers.Dense(5, activation="softmax")(layers.SimpleRNN(8)(x))


def transformer(x):
    x = layers.Reshape((16, 16))(layers.Conv2D(16, 8, strides=8)(x))
    x = x + np.random.standard_normal((1, 16, 16)).astype("float32")
    for _ in range(2):
        y = layers.LayerNormalization(epsilon=1e-6)(x)
        x = x + layers.MultiHeadAttention(2, 8)(y, y)
        y = layers.Dense(32, activation=gelu)(layers.LayerNormalization(epsilon=1e-6)(x))
        x = x + layers.Dense(16)(y)
    return layers.Dense(10)(layers.GlobalAveragePooling1D()(layers.RMSNormalization()(x)))


NETWORKS = {
    "unet": (unet, ANY_IMAGE),
    "efficientnet": (efficient, IMAGE),
    "mobilenet": (mobile, IMAGE),
    "convnext": (modern, IMAGE),
    "upscaler": (upscaler, ANY_IMAGE),
    "tagger": (tagger, TOKENS),
    "vit": (transformer, IMAGE),
}


def export(name: str, path: Path) -> tuple[int | str, ...]:
    """Write the network, and give the shape of its input."""
    keras.utils.set_random_seed(0)
    network, shape = NETWORKS[name]
    dtype = "int32" if shape == TOKENS else "float32"
    x = keras.Input([None if isinstance(size, str) else size for size in shape[1:]], dtype=dtype)
    model = keras.Model(x, network(x))
    for weight in model.weights:  # zero biases and unit scales would let wrong rewrites pass
        if np.ptp(weight.numpy()) == 0 and weight.dtype == "float32":
            weight.assign(weight + np.random.uniform(0, 0.2, weight.shape))
    model(np.zeros([16 if isinstance(size, str) else size for size in shape], dtype))
    model.export(path, format="onnx", verbose=False, opset_version=17)
    return shape
