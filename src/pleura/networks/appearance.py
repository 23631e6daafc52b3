"""How a lesion looks to a pretrained trunk, in a few numbers."""

import torch
from timm.models import FeatureGraphNet
from torch import nn
from torch.nn import functional

from pleura.errors import PleuraError
from pleura.networks.backbones import create_backbone

SIDE = 96
REACH = 4  # pixels around the lesion that count too
STAGES = (4, 8, 16)  # by their strides
COMPONENTS = 32


class Appearance(nn.Module):
    """From (views, 2, side, side), each a frame and its mask in uint8, to principal components."""

    def __init__(self, backbone: str, weights: str) -> None:
        super().__init__()
        try:
            trunk = create_backbone(backbone, size=SIDE, pretrained=True, weights=weights)
        except PleuraError as error:
            raise PleuraError(
                f"{error}\nIn dgcnn, pretrained=false leaves out the features that need a backbone."
            ) from error
        model = getattr(trunk.body, "trunk", None)
        at_stride = {stage["reduction"]: at for at, stage in enumerate(getattr(model, "feature_info", []))}
        if model is None or not at_stride.keys() >= set(STAGES) or hasattr(model, "patch_embed"):
            raise PleuraError(f"dgcnn needs a convolutional backbone from timm, which {backbone} is not")
        self.stages = FeatureGraphNet(model, tuple(at_stride[stride] for stride in STAGES)).eval()
        self.projection = nn.Linear(sum(self.stages.feature_info.channels()), COMPONENTS)

    def pooled(self, views: torch.Tensor) -> torch.Tensor:
        """Each channel's mean over the lesion and its rim."""
        frames, masks = functional.interpolate(views.float(), (SIDE, SIDE), mode="bilinear").split(1, 1)
        near, means = functional.max_pool2d(masks, 2 * REACH + 1, 1, REACH), []
        for maps in self.stages(frames / 64 - 1.5):
            weights = functional.avg_pool2d(near, SIDE // maps.shape[-1])
            means.append((maps * weights).sum((2, 3)) / weights.sum((2, 3)).clamp(min=1e-6))
        return torch.cat(means, 1)

    @torch.no_grad()
    def fit(self, views: torch.Tensor) -> None:
        """The components share one scale, so that the first weigh most in a distance."""
        pooled = torch.cat([self.pooled(batch) for batch in views.split(32)])
        mean, deviation = pooled.mean(0), pooled.std(0, correction=0) + 1e-3
        standard = (pooled - mean) / deviation
        axes = torch.linalg.svd(standard, full_matrices=False).Vh[:COMPONENTS]
        axes = functional.pad(axes, (0, 0, 0, COMPONENTS - len(axes)))
        self.projection.weight.copy_(axes / deviation / (standard @ axes.T).std().clamp(min=1e-3))
        self.projection.bias.copy_(-self.projection.weight @ mean)

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        """An empty mask gives zeros, the training lesions' mean."""
        outlined = views[:, 1].float().amax((1, 2)).sign()[:, None]
        return torch.mul(self.projection(self.pooled(views)), outlined)
