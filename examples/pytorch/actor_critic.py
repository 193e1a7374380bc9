"""An actor learns to balance a pole, from how much better each action turned out than a critic expected."""

from cart_pole import CartPole

import tapegrad as torch
import tapegrad.nn as nn
import tapegrad.nn.functional as F
from tapegrad.distributions import Categorical

torch.set_default_dtype(torch.float32)

GAMMA = 0.99


class ActorCritic(nn.Module):
    def __init__(self, n_observations, n_actions, hidden_dim):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(n_observations, hidden_dim), nn.Tanh())
        self.actor = nn.Linear(hidden_dim, n_actions)
        self.critic = nn.Linear(hidden_dim, 1)

    def forward(self, states):
        h = self.body(states)
        return Categorical(logits=self.actor(h)), self.critic(h).squeeze(-1)


def play_episode(env, model):
    states, actions, rewards = [], [], []
    state, done = env.reset(), False
    while not done:
        states.append(torch.from_numpy(state).float())
        with torch.no_grad():
            policy, _ = model(states[-1])
        actions.append(policy.sample())
        state, reward, failed, timed_out = env.step(actions[-1].item())
        rewards.append(reward)
        done = failed or timed_out
    return torch.stack(states), torch.stack(actions), torch.tensor(rewards)


def train_step(model, optimizer, states, actions, rewards):
    returns = torch.zeros_like(rewards)
    future = 0.0
    for t in reversed(range(len(rewards))):
        future = rewards[t] + GAMMA * future
        returns[t] = future
    returns = (returns - returns.mean()) / (returns.std(dim=0) + 1e-8)

    policy, values = model(states)
    advantages = returns - values.detach()
    actor_loss = -(policy.log_prob(actions) * advantages).mean()
    critic_loss = F.smooth_l1_loss(values, returns)
    loss = actor_loss + 0.5 * critic_loss - 0.01 * policy.entropy().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def main(episodes=400, hidden_dim=128):
    torch.manual_seed(0)
    env = CartPole()
    model = ActorCritic(env.n_observations, env.n_actions, hidden_dim)
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)

    scores = []
    for episode in range(1, episodes + 1):
        states, actions, rewards = play_episode(env, model)
        train_step(model, optimizer, states, actions, rewards)
        scores.append(rewards.sum().item())
        if episode % 50 == 0:
            print(f"episode {episode}: the pole stays up for {sum(scores[-50:]) / 50:.0f} steps")
    return scores


if __name__ == "__main__":
    main()
