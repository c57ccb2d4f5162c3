"""Writes `reference_outputs.npz`: what PyTorch's ResNet-18 and diffusers' DDIM give on the inputs defined here.

Run it in an environment that has torchvision and diffusers, as `make test-peers` does. Given a file of real weights,
it stores their features instead, in the file that is named second.
"""

import sys
from pathlib import Path

import numpy as np

OUTPUTS = Path(__file__).with_suffix(".npz")
PICTURES = np.random.RandomState(0).randint(256, size=(2, 21, 21, 3)).repeat(4, 1).repeat(4, 2).astype(np.uint8)
NOISE = np.random.RandomState(1).normal(size=(3, 16, 4)).astype(np.float32)


def drawn_weights():
    """Under PyTorch's names. They are drawn, so that no test needs a download."""
    rng = np.random.RandomState(2)
    tensors = {}
    layers = [("conv1", "bn1", (64, 3, 7, 7))]
    for stage, block in np.ndindex(4, 2):
        name = f"layer{stage + 1}.{block}"
        width = 64 * 2**stage
        inputs = width // 2 if stage and not block else width
        layers += [(f"{name}.conv{n}", f"{name}.bn{n}", (width, size, 3, 3)) for n, size in ((1, inputs), (2, width))]
        layers += [(f"{name}.downsample.0", f"{name}.downsample.1", (width, inputs, 1, 1))] * (inputs != width)
    for conv, norm, shape in layers:
        tensors[f"{conv}.weight"] = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        for part, middle in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            tensors[f"{norm}.{part}"] = middle + rng.uniform(-0.3, 0.3, shape[0])
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def predict_noise(x, step):
    """Any function will do. This one drives some of the clean estimates past the clip."""
    return 0.9 * x + 0.2 * x[:, :1] * (step / 100) - 0.01


if __name__ == "__main__":
    import safetensors.numpy
    import torch
    import torchvision
    from diffusers import DDIMScheduler

    network = torchvision.models.resnet18().eval()
    tensors = safetensors.numpy.load_file(sys.argv[1]) if sys.argv[1:] else drawn_weights()
    missing = network.load_state_dict({name: torch.tensor(t) for name, t in tensors.items()}, strict=False).missing_keys
    assert all(name.startswith("fc.") for name in missing)
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    features = torch.nn.Sequential(*list(network.children())[:-2])(
        normalise(torch.tensor(PICTURES).permute(0, 3, 1, 2) / 255)
    )

    scheduler = DDIMScheduler(100, beta_schedule="squaredcos_cap_v2")
    sample = torch.tensor(NOISE)
    noised = scheduler.add_noise(torch.ones_like(sample), sample, torch.tensor([0, 50, 99]))
    scheduler.set_timesteps(10)
    for step in scheduler.timesteps:
        sample = scheduler.step(predict_noise(sample, step), step, sample).prev_sample
    outputs = {"features": features.permute(0, 2, 3, 1).detach(), "noised": noised, "sample": sample}
    np.savez_compressed(sys.argv[2] if sys.argv[1:] else OUTPUTS, **outputs)
