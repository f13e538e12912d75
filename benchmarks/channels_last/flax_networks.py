"""Networks in Flax."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from flax import linen as nn
from jax2onnx import to_onnx

IMAGE = ("batch", 16, 16, 3)
TOKENS = ("batch", 12)


class UNet(nn.Module):
    @nn.compact
    def __call__(self, x):
        def block(x, width):
            return nn.silu(nn.GroupNorm(4)(nn.Conv(width, (3, 3))(x)))

        top = block(x, 8)
        middle = block(nn.max_pool(top, window_shape=(2, 2), strides=(2, 2)), 16)
        x = block(nn.avg_pool(middle, window_shape=(2, 2), strides=(2, 2)), 32)
        x = block(jnp.concatenate([x.repeat(2, axis=1).repeat(2, axis=2), middle], -1), 16)
        x = block(jnp.concatenate([nn.ConvTranspose(8, (2, 2), (2, 2))(x), top], -1), 8)
        return nn.Conv(3, (1, 1))(x)


class ResNet(nn.Module):
    @nn.compact
    def __call__(self, x):
        def convolve(x, width, size, stride=1):
            x = nn.Conv(width, (size, size), stride, use_bias=False)(x)
            return nn.BatchNorm(use_running_average=True)(x)

        x = nn.relu(convolve(x, 8, 3))
        for width in (16, 32):
            y = convolve(nn.leaky_relu(convolve(x, width, 3, 2)), width, 3)
            gate = nn.sigmoid(nn.Dense(width)(nn.relu(nn.Dense(4)(y.mean((1, 2))))))
            x = nn.relu(y * gate[:, None, None, :] + convolve(x, width, 1, 2))
        return nn.log_softmax(nn.Dense(10)(x.mean((1, 2))))


class Mixer(nn.Module):
    @nn.compact
    def __call__(self, x):
        def mix(x):
            return nn.Dense(x.shape[-1])(nn.gelu(nn.Dense(32)(x)))

        x = nn.Conv(24, (4, 4), 4)(x).reshape(-1, 16, 24)
        for _ in range(2):
            x += mix(nn.LayerNorm()(x).swapaxes(1, 2)).swapaxes(1, 2)
            x += mix(nn.LayerNorm()(x))
        return nn.Dense(10)(nn.LayerNorm()(x).mean(1))


class Decoder(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(50, 16)(tokens) + self.param("positions", nn.initializers.normal(), (TOKENS[1], 16))
        mask = np.tril(np.ones((1, 1, TOKENS[1], TOKENS[1]), bool))
        for _ in range(2):
            x += nn.MultiHeadDotProductAttention(2)(nn.RMSNorm()(x), mask=mask)
            y = nn.RMSNorm()(x)
            x += nn.Dense(16)(nn.silu(nn.Dense(32)(y)) * nn.Dense(32)(y))
        return nn.Dense(50)(nn.RMSNorm()(x))


NETWORKS = {
    "unet": (UNet, IMAGE),
    "resnet": (ResNet, IMAGE),
    "mixer": (Mixer, IMAGE),
    "decoder": (Decoder, TOKENS),
}


def export(name: str, path: Path) -> tuple[int | str, ...]:
    """Write the network, and give the shape of its input."""
    network, shape = NETWORKS[name]
    dtype, rng = "int32" if shape == TOKENS else "float32", np.random.default_rng(0)
    layouts = jax.eval_shape(network().init, jax.random.key(0), np.zeros((1, *shape[1:]), dtype))

    def draw(weight):  # vectors are positive, since some are variances
        array = rng.uniform(0.5, 1, weight.shape) if weight.ndim == 1 else rng.normal(0, 0.2, weight.shape)
        return jnp.asarray(array, weight.dtype)

    weights = jax.tree.map(draw, layouts)
    given = jax.ShapeDtypeStruct(shape, dtype)
    onnx.save(to_onnx(lambda x: network().apply(weights, x), [given], opset=21), path)
    return shape
