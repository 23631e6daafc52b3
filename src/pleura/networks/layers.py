"""How fast each layer learns."""

from collections import defaultdict

from torch import nn


def paces(network: nn.Module) -> dict[float, list[nn.Parameter]]:
    """The parameters that learn, by their share of the learning rate: the `pace` of the nearest module."""
    found = defaultdict(list)

    def visit(module: nn.Module, pace: float) -> None:
        pace = getattr(module, "pace", pace)
        for parameter in module.parameters(recurse=False):
            found[parameter].append(pace)
        for child in module.children():
            visit(child, pace)

    visit(network, 1.0)
    groups = defaultdict(list)
    for parameter, (pace, *_) in found.items():
        if parameter.requires_grad:
            groups[pace].append(parameter)
    return dict(groups)
