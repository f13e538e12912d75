"""Small networks that the transformers library does not have."""

import torch
from torch import nn
from torch.nn import functional


class Views(nn.Module):
    """Layers that exporters spell as dynamic Reshapes."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 8, 1)
        self.norm = nn.InstanceNorm2d(2, affine=True)

    def forward(self, image, table):
        batch, _, height, width = image.shape
        rows, columns, _ = table.shape
        image = functional.pixel_unshuffle(self.norm(functional.pixel_shuffle(self.conv(image), 2)), 2)
        image = image.unflatten(1, (2, 4)).flatten(3).view(batch, 8, height, width)
        table = table.view(columns, rows, 4).unsqueeze(0).expand(2, -1, -1, -1)
        return image, table.reshape(2 * columns, rows * 4)


def conv_block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.GroupNorm(4, outputs), nn.SiLU())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([conv_block(3, 8), conv_block(8, 16, 2), conv_block(16, 32, 2)])
        self.up = nn.ModuleList([conv_block(48, 16), conv_block(24, 8)])
        self.head = nn.Conv2d(8, 3, 1)

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(x := block(x))
        x = functional.interpolate(x, scale_factor=2)
        x = self.up[0](torch.cat([x, skips[1]], 1))
        x = functional.interpolate(x, size=skips[0].shape[2:], mode="bilinear")
        return (self.head(self.up[1](torch.cat([x, skips[0]], 1))),)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 16, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(32, 5)

    def forward(self, x):
        return (self.head(self.lstm(x)[0]).softmax(-1).log(),)
