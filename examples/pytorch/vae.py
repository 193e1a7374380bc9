"""A variational autoencoder learns to draw rings."""

from pictures import rings, show

import tapegrad as torch
import tapegrad.nn as nn
import tapegrad.nn.functional as F
from tapegrad.utils.data import DataLoader, TensorDataset

torch.set_default_dtype(torch.float32)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class VAE(nn.Module):
    def __init__(self, hidden_dim, latent_dim):
        super().__init__()
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, hidden_dim), nn.ReLU())
        self.to_mu = nn.Linear(hidden_dim, latent_dim)
        self.to_logvar = nn.Linear(hidden_dim, latent_dim)
        self.decoder = nn.Sequential(nn.Linear(latent_dim, hidden_dim), nn.ReLU(), nn.Linear(hidden_dim, 28 * 28))

    def decode(self, z):
        return torch.sigmoid(self.decoder(z)).view(-1, 1, 28, 28)

    def forward(self, x):
        h = self.encoder(x)
        mu, logvar = self.to_mu(h), self.to_logvar(h)
        std = logvar.mul(0.5).exp()
        z = mu + std * torch.randn_like(std)
        return self.decode(z), mu, logvar


def train_step(model, optimizer, x):
    reconstruction, mu, logvar = model(x)
    error = F.binary_cross_entropy(reconstruction, x, reduction="sum")
    divergence = 0.5 * torch.sum(mu.pow(2) + logvar.exp() - logvar - 1)
    loss = (error + divergence) / x.size(0)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def main(epochs=20, examples=6400, batch_size=128, hidden_dim=400, latent_dim=20):
    torch.manual_seed(0)
    loader = DataLoader(TensorDataset(torch.from_numpy(rings(examples, 28))), batch_size=batch_size, shuffle=True)
    model = VAE(hidden_dim, latent_dim).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    for epoch in range(epochs):
        model.train()
        total = 0.0
        for (x,) in loader:
            total += train_step(model, optimizer, x.to(device)) * len(x)
        print(f"epoch {epoch + 1}: loss {total / len(loader.dataset):.2f}")

    model.eval()
    with torch.no_grad():
        sample = model.decode(torch.randn(1, latent_dim, device=device))
    show(sample.squeeze().cpu().numpy())
    return sample


if __name__ == "__main__":
    main()
