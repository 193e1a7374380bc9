"""A deep Q-network learns to balance a pole, from a buffer of past steps and a slowly moving copy of itself."""

import copy
import random
from collections import deque, namedtuple

from cart_pole import CartPole

import tapegrad as torch
import tapegrad.nn as nn
import tapegrad.optim as optim

torch.set_default_dtype(torch.float32)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

GAMMA, TAU = 0.99, 0.01

Transition = namedtuple("Transition", ["state", "action", "reward", "next_state", "failed"])


class ReplayBuffer:
    def __init__(self, capacity):
        self.transitions = deque(maxlen=capacity)

    def __len__(self):
        return len(self.transitions)

    def add(self, *fields):
        self.transitions.append(Transition(*fields))

    def sample(self, batch_size):
        batch = Transition(*zip(*random.sample(self.transitions, batch_size)))
        return Transition(
            torch.cat(batch.state),
            torch.tensor(batch.action, dtype=torch.int64, device=device).unsqueeze(1),
            torch.tensor(batch.reward, device=device),
            torch.cat(batch.next_state),
            torch.tensor(batch.failed, dtype=torch.bool, device=device),
        )


def q_network(n_observations, n_actions, hidden_dim):
    return nn.Sequential(
        nn.Linear(n_observations, hidden_dim),
        nn.ReLU(),
        nn.Linear(hidden_dim, hidden_dim),
        nn.ReLU(),
        nn.Linear(hidden_dim, n_actions),
    )


def as_row(observation):
    return torch.tensor(observation, dtype=torch.float32, device=device).unsqueeze(0)


def choose_action(network, state, epsilon):
    if random.random() < epsilon:
        return random.randrange(CartPole.n_actions)
    with torch.no_grad():
        return network(state).argmax(dim=1).item()


def train_step(network, target_network, optimizer, batch):
    values = network(batch.state).gather(1, batch.action)
    next_values = torch.zeros(len(batch.reward), device=device)
    with torch.no_grad():
        next_values[~batch.failed] = target_network(batch.next_state[~batch.failed]).max(dim=1).values
    loss = nn.SmoothL1Loss()(values, (batch.reward + GAMMA * next_values).unsqueeze(1))
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_value_(network.parameters(), 100)
    optimizer.step()

    for target, source in zip(target_network.parameters(), network.parameters()):
        target.data.copy_(TAU * source.data + (1.0 - TAU) * target.data)
    return loss.item()


def main(episodes=200, batch_size=128, hidden_dim=128):
    random.seed(0)
    torch.manual_seed(0)
    env = CartPole()
    network = q_network(env.n_observations, env.n_actions, hidden_dim).to(device)
    target_network = copy.deepcopy(network).eval()
    optimizer = optim.AdamW(network.parameters(), lr=5e-4, amsgrad=True)
    buffer = ReplayBuffer(10_000)

    scores = []
    for episode in range(1, episodes + 1):
        state, done = as_row(env.reset()), False
        while not done:
            action = choose_action(network, state, epsilon=max(0.02, 0.97**episode))
            observation, reward, failed, timed_out = env.step(action)
            next_state = as_row(observation)
            buffer.add(state, action, reward, next_state, failed)
            state, done = next_state, failed or timed_out
            if len(buffer) >= batch_size:
                train_step(network, target_network, optimizer, buffer.sample(batch_size))
        scores.append(env.steps)
        if episode % 25 == 0:
            print(f"episode {episode}: the pole stays up for {sum(scores[-25:]) / 25:.0f} steps")
    return scores


if __name__ == "__main__":
    main()
