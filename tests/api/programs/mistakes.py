"""Each line that ends in `# wrong` has a mistake that mypy and pyright must both report. No other line has one."""

import tapegrad as tg
import tapegrad.nn.functional as F
from tapegrad import Tensor, backends, nn, optim


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(3, 4)
        self.stack = nn.ModuleList([nn.Linear(4, 4)])

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)

    @tg.jit
    def scaled(self, x: Tensor, factor: float) -> Tensor:
        return x * factor


@tg.jit
def step(x: Tensor, rate: float) -> Tensor:
    return x * rate


@tg.no_grad()
def evaluate(x: Tensor) -> Tensor:
    return x


def show(text: str) -> None:
    print(text)


def tensors(x: Tensor, y: Tensor) -> None:
    x.backwards()  # wrong
    x.backward(retain=True)  # wrong
    x.sum(axes=0)  # wrong
    x.sum(dim=0, keepdims=True)  # wrong
    x.sum("rows")  # wrong
    x.sin(y)  # wrong
    x.unsqueeze()  # wrong
    x.flatten("rows")  # wrong
    x.reshape(2.5)  # wrong
    x.shape()  # wrong
    x.grad.summ()  # wrong
    x.T.summ()  # wrong
    x.shape = (2, 3)  # wrong
    print(x + "1")  # wrong
    print(x * None)  # wrong
    print(x["first"])  # wrong
    show(x * y)  # wrong
    show(x.item())  # wrong
    Tensor("1.0")  # wrong
    Tensor([1.0], require_grad=True)  # wrong


def functions(x: Tensor, y: Tensor) -> None:
    tg.sinn(x)  # wrong
    tg.cat(x, y, 1)  # wrong
    tg.sin(x, y)  # wrong
    tg.sin("x")  # wrong
    tg.add(x)  # wrong
    tg.stack(x, y, 0)  # wrong
    tg.zeros(3, require_grad=True)  # wrong
    tg.zeros(2.5)  # wrong
    show(tg.exp(x))  # wrong
    tg.linalg.inverse(x)  # wrong
    tg.linalg.svd(x).V.sum()  # wrong
    tg.autograd.gradient(y, x)  # wrong
    tg.grad(x)  # wrong
    backends.use(0)  # wrong
    backends.switch_to("cpu")  # wrong


def wrapped_functions(x: Tensor, model: Net) -> None:
    step(x, "fast")  # wrong
    step(x)  # wrong
    show(step(x, 0.1))  # wrong
    step.explian()  # wrong
    model.scaled(x, "twice")  # wrong
    evaluate(x, x)  # wrong
    show(evaluate(x))  # wrong
    tg.checkpoint(step, x)  # wrong


def modules(x: Tensor, model: Net) -> None:
    nn.Linear("3", 4)  # wrong
    nn.Linear(3)  # wrong
    nn.Liner(3, 4)  # wrong
    nn.Conv2d(3, 8, kernel_size=2.5)  # wrong
    nn.RNN(3, 8, batchfirst=True)  # wrong
    nn.MLP([3, 4], biases=False)  # wrong
    nn.Sequential([nn.ReLU()])  # wrong
    model.layers.reset_parameters()  # wrong
    model.layer.weights.sum()  # wrong
    model.stack[0].weights.sum()  # wrong
    model(x, x)  # wrong
    show(model(x))  # wrong
    nn.MSELoss()(x)  # wrong
    F.relu(x, in_place=True)  # wrong
    F.crossentropy(x, x)  # wrong
    nn.init.zeros_(model)  # wrong
    nn.utils.clip_grad_norm_(model, 1.0)  # wrong


def training(x: Tensor, model: Net) -> None:
    optim.Adam(model.parameters(), learning_rate=0.1)  # wrong
    optim.Adam(model)  # wrong
    optim.SGD(model.parameters(), lr="0.1")  # wrong
    optim.SGD(model.parameters()).zero_grads()  # wrong
    optim.lr_scheduler.StepLR(model, 10)  # wrong
    nn.fit(model, (x, x), epochs=3)  # wrong
    nn.fit(model, x, loss="mse")  # wrong
    show(nn.fit(model, (x, x), loss=F.mse_loss)["loss"][-1])  # wrong
    for inputs, _ in nn.DataLoader((x, x)):
        inputs.summ()  # wrong
