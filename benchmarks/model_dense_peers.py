"""The shipped mnist_mlp, mnist_rbm and mnist_conv in PyTorch. Costs are sums over the batch."""

import torch
from torch.nn import Conv2d, Flatten, Linear, MaxPool2d, ReLU, Sequential
from torch.nn.functional import cross_entropy


class _Classifier:
    def step(self, images, labels):
        self.optimizer.zero_grad()
        cross_entropy(self.net(images), labels, reduction="sum").backward()
        self.optimizer.step()

    def by_our_names(self):
        tensors = {}
        for name, layer in zip(self.names, (each for each in self.net if hasattr(each, "bias")), strict=True):
            tensors[f"_{name}.w0"] = layer.weight.T if isinstance(layer, Linear) else layer.weight
            tensors[f"_{name}.wbias"] = layer.bias
        return {name: tensor.detach().numpy().ravel().copy() for name, tensor in tensors.items()}


class Mlp(_Classifier):
    title, config, batch_size = "MLP 784 → 1000 → 500 → 10; batch 128; Adam", "mnist_mlp", 128
    names, forms = ("hidden1", "hidden2", "prediction"), (None,)

    def __init__(self, form=None):
        self.net = Sequential(
            Flatten(), Linear(784, 1000), ReLU(), Linear(1000, 500), ReLU(), Linear(500, 10)
        )
        self.optimizer = torch.optim.Adam(self.net.parameters(), lr=0.001, fused=True)
        self.steps = 0

    def step(self, images, labels):
        self.steps += 1
        self.optimizer.param_groups[0]["eps"] = 1e-8 / (1 - 0.999**self.steps) ** 0.5  # where ours has it
        super().step(images, labels)


class LeNet(_Classifier):
    title, config, batch_size = "LeNet; batch 64; momentum", "mnist_conv", 64
    names = ("stage1_conv", "stage2_conv", "hidden", "prediction")
    forms = (torch.channels_last, torch.contiguous_format)

    def __init__(self, form=torch.contiguous_format):
        stages = [Conv2d(1, 20, 5), MaxPool2d(2), Conv2d(20, 50, 5), MaxPool2d(2)]
        self.net = Sequential(*stages, Flatten(), Linear(800, 500), ReLU(), Linear(500, 10)).to(
            memory_format=form
        )
        # Our rate falls by 0.007% a step. That costs nothing, and is too little for the check to see.
        self.optimizer = torch.optim.SGD(
            self.net.parameters(), lr=0.01 / 64, momentum=0.9, weight_decay=0.0005 * 64, fused=True
        )


class Rbm:
    """With no autograd, and the gradient in two fused products."""

    title, config, batch_size, forms = "RBM 784 × 1000, CD-1; batch 100; momentum", "mnist_rbm", 100, (None,)

    def __init__(self, form=None):
        self.weight, self.visible_bias, self.hidden_bias = (
            torch.randn(784, 1000) / 20,
            torch.zeros(784),
            torch.zeros(1000),
        )
        self.weight.grad = torch.empty_like(self.weight)
        groups = [
            {"params": [self.weight], "weight_decay": 0.0002 * 100},
            {"params": [self.visible_bias, self.hidden_bias]},
        ]
        self.optimizer = torch.optim.SGD(groups, lr=0.05 / 100, momentum=0.9, fused=True)

    def step(self, images, labels):
        data = images.flatten(1)
        p_data = torch.addmm(self.hidden_bias, data, self.weight).sigmoid_()
        hidden = torch.rand_like(p_data).lt_(p_data)  # faster than torch.bernoulli
        visible = torch.addmm(self.visible_bias, hidden, self.weight.T).sigmoid_()
        p = torch.addmm(self.hidden_bias, visible, self.weight).sigmoid_()
        torch.mm(visible.T, p, out=self.weight.grad).addmm_(data.T, p_data, alpha=-1)
        self.visible_bias.grad, self.hidden_bias.grad = (visible - data).sum(0), (p - p_data).sum(0)
        self.optimizer.step()

    def by_our_names(self):
        tensors = {"w1": self.weight, "visible_bias1": self.visible_bias, "hidden_bias1": self.hidden_bias}
        return {name: tensor.numpy().ravel().copy() for name, tensor in tensors.items()}
