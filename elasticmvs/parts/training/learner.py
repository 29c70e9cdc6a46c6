"""A network with its optimisers."""

from typing import Any

import torch

from elasticmvs.errors import ElasticMVSError
from elasticmvs.parts.training.losses import Losses, compute_losses
from elasticmvs.parts.training.network import Network
from elasticmvs.parts.training.options import TrainingOptions
from elasticmvs.parts.training.samples import Batch
from elasticmvs.parts.weights import Weights

WARM_UP = 0.03  # share of the steps


def training_device(options: TrainingOptions) -> torch.device:
    if options.device == "cuda" and not torch.cuda.is_available():
        raise ElasticMVSError(f"no usable GPU: torch {torch.__version__} cannot use CUDA here")
    return torch.device("cuda" if options.device != "cpu" and torch.cuda.is_available() else "cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported()


class Learner:
    def __init__(self, options: TrainingOptions, weights: Weights | None) -> None:
        self.options, self.device = options, training_device(options)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(options.seed)
            self.network = Network(weights).to(self.device)
        matrices = [parameter for parameter in self.network.parameters() if parameter.ndim == 2]
        vectors = [parameter for parameter in self.network.parameters() if parameter.ndim == 1]
        self.optimisers: tuple[torch.optim.Optimizer, ...] = (
            torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(vectors, weight_decay=0),
        )

    def losses(self, batch: Batch) -> Losses:
        batch = batch.to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=has_fast_bfloat16(self.device)):
            raw = self.network.raw(batch.inputs)
        return compute_losses(raw, batch)

    def learn(self, batch: Batch, step: int) -> Losses:
        done = (step + 0.5) / self.options.steps
        losses = self.losses(batch)
        torch.autograd.backward(losses.contrastive + self.options.concentration * losses.concentration)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self.options.learning_rate * min(done / WARM_UP, 1, 2 * (1 - done))
            optimiser.step()
            optimiser.zero_grad()
        return losses

    def state(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimisers": [one.state_dict() for one in self.optimisers]}

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        for optimiser, stored in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(stored)
