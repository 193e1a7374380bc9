"""A graph convolution and a graph attention layer find the community of each node, from the labels of a few."""

import numpy as np

import tapegrad as torch
import tapegrad.nn as nn
import tapegrad.nn.functional as F

torch.set_default_dtype(torch.float32)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

CLASSES = 7


def make_graph(nodes, features):
    """Most edges join two nodes of one community, and a node's features hint at its own."""
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=nodes)
    x = 1.5 / features**0.5 * rng.normal(size=(CLASSES, features))[labels] + rng.normal(size=(nodes, features))
    pairs = rng.integers(nodes, size=(2, 16 * nodes))
    edges = pairs[:, (labels[pairs[0]] == labels[pairs[1]]) | (rng.random(16 * nodes) < 0.02)]
    edges = torch.as_tensor(edges, dtype=torch.long)
    loops = torch.arange(nodes).expand(2, -1)
    return torch.FloatTensor(x), torch.cat([edges, edges.flip(0), loops], dim=1), torch.LongTensor(labels)


class GraphConvolution(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(in_features, out_features))
        self.bias = nn.Parameter(torch.zeros(out_features))
        nn.init.xavier_uniform_(self.weight)

    def forward(self, x, edge_index):
        source, target = edge_index
        degree = x.new_zeros(x.size(0)).scatter_add_(0, target, x.new_ones(target.size(0)))
        norm = degree.pow(-0.5)
        h = torch.mm(x, self.weight)
        messages = (norm[source] * norm[target]).view(-1, 1) * h[source]
        return torch.zeros_like(h).index_add_(0, target, messages) + self.bias


class GraphAttention(nn.Module):
    def __init__(self, in_features, out_features, heads):
        super().__init__()
        self.heads = heads
        self.linear = nn.Linear(in_features, heads * out_features, bias=False)
        self.attention = nn.Parameter(0.1 * torch.randn(1, heads, 2 * out_features))

    def forward(self, x, edge_index):
        source, target = edge_index[0], edge_index[1]
        h = self.linear(x).view(x.size(0), self.heads, -1)
        h_source, h_target = h.index_select(0, source), h.index_select(0, target)
        scores = F.leaky_relu((torch.cat([h_source, h_target], dim=-1) * self.attention).sum(dim=-1), 0.2)

        # A softmax over the edges that come into each node.
        weights = (scores - scores.max()).exp()
        totals = torch.zeros(x.size(0), self.heads, device=x.device)
        totals.scatter_add_(0, target.unsqueeze(-1).expand_as(weights), weights)
        weights = weights / (totals[target] + 1e-16)
        return torch.zeros_like(h).index_add(0, target, weights.unsqueeze(-1) * h_source).mean(dim=1)


class GraphNetwork(nn.Module):
    def __init__(self, features, hidden_dim):
        super().__init__()
        self.conv = GraphConvolution(features, hidden_dim)
        self.attend = GraphAttention(hidden_dim, CLASSES, heads=4)

    def forward(self, x, edge_index):
        x = F.elu(self.conv(x, edge_index))
        x = F.dropout(x, p=0.5, training=self.training)
        return F.log_softmax(self.attend(x, edge_index), dim=1)


def train_step(model, optimizer, x, edge_index, labels, train_mask):
    model.train()
    optimizer.zero_grad()
    loss = F.nll_loss(model(x, edge_index)[train_mask], labels[train_mask])
    loss.backward()
    optimizer.step()
    return float(loss.detach())


def main(epochs=200, nodes=2700, features=256, hidden_dim=64):
    torch.manual_seed(0)
    x, edge_index, labels = (part.to(device) for part in make_graph(nodes, features))
    train_mask = torch.zeros(nodes, dtype=torch.bool, device=device)
    train_mask[torch.randperm(nodes)[: nodes // 5]] = True
    model = GraphNetwork(features, hidden_dim).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)

    for epoch in range(1, epochs + 1):
        loss = train_step(model, optimizer, x, edge_index, labels, train_mask)
        if epoch % 50 == 0:
            print(f"epoch {epoch}: loss {loss:.4f}")

    model.eval()
    with torch.no_grad():
        _, predicted = torch.max(model(x, edge_index), dim=1)
    accuracy = predicted[~train_mask].eq(labels[~train_mask]).float().mean().item()
    print(f"accuracy on the other nodes: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
