"""torchxrayvision's documented pipeline on a folder, without gradients: peer_predict.py FOLDER BATCH."""

import sys
from pathlib import Path

import skimage
import torch
import torchvision
import torchxrayvision as xrv

files, batch = sorted(Path(sys.argv[1]).iterdir()), int(sys.argv[2])
transform = torchvision.transforms.Compose([xrv.datasets.XRayCenterCrop(), xrv.datasets.XRayResizer(224)])
model = xrv.models.DenseNet().eval()  # DenseNet-121; random weights cost the same as trained ones


def prepared(file):
    image = xrv.datasets.normalize(skimage.io.imread(file), 255)
    return torch.from_numpy(transform((image[..., :3].mean(2) if image.ndim == 3 else image)[None]))


with torch.inference_mode():
    for start in range(0, len(files), batch):
        images = torch.stack([prepared(file) for file in files[start : start + batch]])
        print(model(images).sigmoid().tolist())
