"""A deep convolutional GAN learns to draw coloured rings."""

from pictures import rings, show

import tapegrad as torch
import tapegrad.nn as nn
import tapegrad.optim as optim
from tapegrad.utils.data import DataLoader

torch.set_default_dtype(torch.float32)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

LATENT_DIM = 100
criterion = nn.BCELoss()


class Generator(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        channels = width * 2**depth
        layers = self.block(LATENT_DIM, channels, stride=1, padding=0)
        for _ in range(depth):
            layers += self.block(channels, channels // 2, stride=2, padding=1)
            channels //= 2
        self.net = nn.Sequential(*layers, nn.ConvTranspose2d(channels, 3, 4, 2, 1, bias=False), nn.Tanh())

    @staticmethod
    def block(in_channels, out_channels, stride, padding):
        return [
            nn.ConvTranspose2d(in_channels, out_channels, 4, stride, padding, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(True),
        ]

    def forward(self, z):
        return self.net(z)


class Discriminator(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        layers = [nn.Conv2d(3, width, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)]
        for _ in range(depth):
            layers += [
                nn.Conv2d(width, 2 * width, 4, 2, 1, bias=False),
                nn.BatchNorm2d(2 * width),
                nn.LeakyReLU(0.2, inplace=True),
            ]
            width *= 2
        self.net = nn.Sequential(*layers, nn.Conv2d(width, 1, 4, bias=False), nn.Sigmoid())

    def forward(self, images):
        return self.net(images).view(-1)


def init_weights(module):
    if isinstance(module, (nn.Conv2d, nn.ConvTranspose2d)):
        nn.init.normal_(module.weight.data, 0.0, 0.02)
    elif isinstance(module, nn.BatchNorm2d):
        module.weight.data.normal_(1.0, 0.02)
        module.bias.data.fill_(0)


def train_step(generator, discriminator, optimizer_g, optimizer_d, real):
    batch_size = real.size(0)
    label = torch.full((batch_size,), 1.0, dtype=torch.float, device=device)
    fake = generator(torch.randn(batch_size, LATENT_DIM, 1, 1, device=device))

    # The discriminator learns to tell real pictures from fakes.
    discriminator.zero_grad()
    loss_real = criterion(discriminator(real), label)
    loss_real.backward()
    label.fill_(0.0)
    loss_fake = criterion(discriminator(fake.detach()), label)
    loss_fake.backward()
    optimizer_d.step()

    # The generator learns to have its fakes called real.
    generator.zero_grad()
    label.fill_(1.0)
    loss_g = criterion(discriminator(fake), label)
    loss_g.backward()
    optimizer_g.step()
    return (loss_real + loss_fake).item(), loss_g.item()


def main(epochs=10, examples=1600, batch_size=32, width=32, depth=3):
    torch.manual_seed(0)
    images = torch.tensor(rings(examples, 8 * 2**depth, channels=3)) * 2 - 1
    loader = DataLoader(images, batch_size=batch_size, shuffle=True, drop_last=True)
    generator = Generator(width, depth).to(device).apply(init_weights)
    discriminator = Discriminator(width, depth).to(device).apply(init_weights)
    optimizer_g = optim.Adam(generator.parameters(), lr=2e-4, betas=(0.5, 0.999))
    optimizer_d = optim.Adam(discriminator.parameters(), lr=2e-4, betas=(0.5, 0.999))

    for epoch in range(epochs):
        for real in loader:
            loss_d, loss_g = train_step(generator, discriminator, optimizer_g, optimizer_d, real.to(device))
        print(f"epoch {epoch + 1}: discriminator's loss {loss_d:.3f}, generator's {loss_g:.3f}")

    generator.eval()
    sample = generator(torch.randn(1, LATENT_DIM, 1, 1, device=device)).detach().cpu()
    show(sample[0].mean(dim=0).add(1).div(2).numpy())
    return sample


if __name__ == "__main__":
    main()
