"""Muon (Jordan et al., 2024) for convolution kernels. ``torch.optim.Muon`` takes matrices only."""

import torch


def orthogonalise(matrix):
    """Bring every singular value near 1, by five Newton-Schulz steps with the authors' coefficients."""
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose step is orthogonalised. Its steps are scaled so that it can share AdamW's rate."""

    def __init__(self, kernels, lr, weight_decay=0.25, momentum=0.9, gain=5.0, bfloat16=False):
        settings = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "gain": gain}
        super().__init__([{"params": kernels}], settings)
        self.precision = torch.bfloat16 if bfloat16 else torch.float32  # of the orthogonalisation alone

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for kernel in group["params"]:
            velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel))
            velocity.lerp_(kernel.grad, 1 - group["momentum"])
            step = kernel.grad.lerp(velocity, group["momentum"]).flatten(1)
            direction = orthogonalise(step.to(self.precision))
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            kernel.sub_(direction.view(kernel.shape), alpha=group["gain"] * group["lr"])
