"""A U-Net learns to remove noise from pictures of rings, and then draws one by removing it from pure noise."""

import math

from pictures import rings, show

import tapegrad as torch
import tapegrad.nn as nn
import tapegrad.nn.functional as F

torch.set_default_dtype(torch.float32)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def timestep_embedding(t, dim):
    half = dim // 2
    frequencies = torch.exp(-math.log(10000) * torch.arange(half, device=t.device) / half)
    angles = t.float().unsqueeze(1) * frequencies.unsqueeze(0)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class ResidualBlock(nn.Module):
    def __init__(self, in_channels, out_channels, time_dim):
        super().__init__()
        self.norm1 = nn.GroupNorm(4, in_channels)
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, padding=1)
        self.time = nn.Linear(time_dim, out_channels)
        self.norm2 = nn.GroupNorm(4, out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, padding=1)
        self.skip = nn.Identity() if in_channels == out_channels else nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, x, t):
        h = self.conv1(F.silu(self.norm1(x)))
        h += self.time(t)[:, :, None, None]
        h = self.conv2(F.silu(self.norm2(h)))
        return h + self.skip(x)


class SelfAttention(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.norm = nn.GroupNorm(4, channels)
        self.qkv = nn.Conv2d(channels, 3 * channels, 1)
        self.out = nn.Conv2d(channels, channels, 1)

    def forward(self, x):
        b, c, h, w = x.shape
        q, k, v = self.qkv(self.norm(x)).flatten(2).chunk(3, dim=1)
        weights = torch.einsum("bci,bcj->bij", q, k).mul(c**-0.5).softmax(dim=-1)
        return x + self.out(torch.bmm(v, weights.permute(0, 2, 1)).view(b, c, h, w))


class UNet(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.width = width
        self.time_mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.SiLU())
        self.stem = nn.Conv2d(1, width, 3, padding=1)
        self.high = ResidualBlock(width, width, 4 * width)
        self.down = nn.Conv2d(width, 2 * width, 3, stride=2, padding=1)
        self.low = ResidualBlock(2 * width, 2 * width, 4 * width)
        self.attention = SelfAttention(2 * width)
        self.up = nn.Sequential(nn.Upsample(scale_factor=2, mode="nearest"), nn.Conv2d(2 * width, width, 3, padding=1))
        self.merge = ResidualBlock(2 * width, width, 4 * width)
        self.head = nn.Sequential(nn.GroupNorm(4, width), nn.SiLU(), nn.Conv2d(width, 1, 3, padding=1))

    def forward(self, x, t):
        t = self.time_mlp(timestep_embedding(t, self.width))
        skip = self.high(self.stem(x), t)
        h = self.attention(self.low(self.down(skip), t))
        return self.head(self.merge(torch.cat((self.up(h), skip), dim=1), t))


class Diffusion(nn.Module):
    def __init__(self, network, timesteps):
        super().__init__()
        self.network = network
        self.timesteps = timesteps
        self.register_buffer("betas", torch.linspace(1e-4, 0.06, timesteps))
        self.register_buffer("alpha_bars", torch.cumprod(1.0 - self.betas, dim=0))

    def forward(self, x):
        t = torch.randint(0, self.timesteps, (x.shape[0],), device=x.device).long()
        noise = torch.randn_like(x)
        alpha_bar = self.alpha_bars.gather(-1, t).reshape(-1, 1, 1, 1)
        noisy = alpha_bar.sqrt() * x + (1 - alpha_bar).sqrt() * noise
        return F.mse_loss(self.network(noisy, t), noise)

    @torch.no_grad()
    def sample(self, shape):
        x = torch.randn(shape, device=device)
        for i in reversed(range(self.timesteps)):
            t = torch.full((shape[0],), i, dtype=torch.long, device=device)
            beta = self.betas[i]
            x = (x - beta / torch.sqrt(1 - self.alpha_bars[i]) * self.network(x, t)) / torch.sqrt(1 - beta)
            if i > 0:
                x += beta.sqrt() * torch.randn_like(x)
        return x.clamp(-1, 1)


def train_step(model, optimizer, x):
    optimizer.zero_grad()
    loss = model(x)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return loss.item()


def main(epochs=10, examples=1600, batch_size=32, size=28, width=32, timesteps=200):
    torch.manual_seed(0)
    images = torch.from_numpy(rings(examples, size)).to(device) * 2 - 1
    model = Diffusion(UNet(width), timesteps).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    for epoch in range(epochs):
        order = torch.randperm(len(images))
        losses = [train_step(model, optimizer, images[batch]) for batch in order.split(batch_size)]
        print(f"epoch {epoch + 1}: loss {sum(losses) / len(losses):.4f}")

    model.eval()
    sample = model.sample((1, 1, size, size))
    show((sample[0, 0].cpu().numpy() + 1) / 2)
    return sample


if __name__ == "__main__":
    main()
