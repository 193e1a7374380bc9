"""A recurrent encoder and a decoder with attention learn to translate numbers into English words."""

import random

import tapegrad as torch
import tapegrad.nn as nn
import tapegrad.nn.functional as F
from tapegrad.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from tapegrad.utils.data import DataLoader, Dataset

torch.set_default_dtype(torch.float32)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

ONES = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
ONES += ["thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
SCALES = {"billion": 10**9, "million": 10**6, "thousand": 1000, "hundred": 100}
WORDS = ["<pad>", "<start>", "<end>", *ONES[1:], *TENS, *SCALES]
PAD, START, END = 0, 1, 2


def in_words(n):
    for name, scale in SCALES.items():
        if n >= scale:
            return [*in_words(n // scale), name, *in_words(n % scale)]
    return [TENS[n // 10 - 2], *in_words(n % 10)] if n >= 20 else ONES[n].split()


def encode_digits(n):
    return torch.tensor([int(digit) + 1 for digit in str(n)], dtype=torch.long)


class Numbers(Dataset):
    def __init__(self, count, max_digits):
        self.numbers = [random.randrange(1, 10 ** random.randint(1, max_digits)) for _ in range(count)]

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, index):
        n = self.numbers[index]
        return encode_digits(n), torch.LongTensor([START, *map(WORDS.index, in_words(n)), END])


def collate(pairs):
    sources, targets = zip(*pairs)
    lengths = torch.tensor([len(source) for source in sources])
    return pad_sequence(sources, batch_first=True), lengths, pad_sequence(targets, batch_first=True, padding_value=PAD)


class Encoder(nn.Module):
    def __init__(self, embed_dim, hidden_dim):
        super().__init__()
        self.embedding = nn.Embedding(11, embed_dim, padding_idx=PAD)
        self.dropout = nn.Dropout(0.1)
        self.rnn = nn.GRU(embed_dim, hidden_dim, batch_first=True, bidirectional=True)
        self.bridge = nn.Linear(2 * hidden_dim, hidden_dim)

    def forward(self, source, lengths):
        embedded = self.dropout(self.embedding(source))
        packed = pack_padded_sequence(embedded, lengths.cpu(), batch_first=True, enforce_sorted=False)
        outputs, hidden = self.rnn(packed)
        outputs, _ = pad_packed_sequence(outputs, batch_first=True)
        return outputs, torch.tanh(self.bridge(torch.cat((hidden[-2], hidden[-1]), dim=1)))


class Attention(nn.Module):
    def __init__(self, hidden_dim):
        super().__init__()
        self.query = nn.Linear(hidden_dim, hidden_dim)
        self.key = nn.Linear(2 * hidden_dim, hidden_dim)
        self.score = nn.Linear(hidden_dim, 1, bias=False)

    def forward(self, hidden, memory, mask):
        scores = self.score(torch.tanh(self.query(hidden).unsqueeze(1) + self.key(memory))).squeeze(2)
        weights = F.softmax(scores.masked_fill(mask == 0, float("-inf")), dim=1)
        return torch.bmm(weights.unsqueeze(1), memory).squeeze(1)


class Decoder(nn.Module):
    def __init__(self, embed_dim, hidden_dim):
        super().__init__()
        self.embedding = nn.Embedding(len(WORDS), embed_dim, padding_idx=PAD)
        self.attention = Attention(hidden_dim)
        self.cell = nn.GRUCell(embed_dim + 2 * hidden_dim, hidden_dim)
        self.out = nn.Linear(3 * hidden_dim, len(WORDS))

    def forward(self, word, hidden, memory, mask):
        context = self.attention(hidden, memory, mask)
        hidden = self.cell(torch.cat((self.embedding(word), context), dim=1), hidden)
        return self.out(torch.cat((hidden, context), dim=1)), hidden


class Translator(nn.Module):
    def __init__(self, embed_dim, hidden_dim):
        super().__init__()
        self.encoder = Encoder(embed_dim, hidden_dim)
        self.decoder = Decoder(embed_dim, hidden_dim)

    def forward(self, source, lengths, target, teacher_forcing=0.8):
        memory, hidden = self.encoder(source, lengths)
        mask = source != PAD
        batch_size, target_length = target.shape
        outputs = torch.zeros(batch_size, target_length, len(WORDS), device=source.device)
        word = target[:, 0]
        for t in range(1, target_length):
            logits, hidden = self.decoder(word, hidden, memory, mask)
            outputs[:, t] = logits
            word = target[:, t] if random.random() < teacher_forcing else logits.argmax(1)
        return outputs

    @torch.no_grad()
    def translate(self, n, max_length=25):
        source = encode_digits(n).unsqueeze(0).to(device)
        memory, hidden = self.encoder(source, torch.tensor([source.size(1)]))
        word, words = torch.tensor([START], device=device), []
        for _ in range(max_length):
            logits, hidden = self.decoder(word, hidden, memory, source != PAD)
            word = logits.topk(1).indices.squeeze(1)
            if word.item() == END:
                break
            words.append(word.item())
        return words


def train_step(model, optimizer, source, lengths, target):
    optimizer.zero_grad()
    outputs = model(source, lengths, target)
    loss = F.cross_entropy(outputs[:, 1:].reshape(-1, outputs.size(-1)), target[:, 1:].reshape(-1), ignore_index=PAD)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
    optimizer.step()
    return loss.item()


def main(epochs=4, examples=6400, batch_size=32, max_digits=12, embed_dim=128, hidden_dim=256):
    random.seed(0)
    torch.manual_seed(0)
    loader = DataLoader(Numbers(examples, max_digits), batch_size=batch_size, shuffle=True, collate_fn=collate)
    model = Translator(embed_dim, hidden_dim).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    for epoch in range(epochs):
        model.train()
        total = 0.0
        for source, lengths, target in loader:
            total += train_step(model, optimizer, source.to(device), lengths, target.to(device))
        print(f"epoch {epoch + 1}: loss {total / len(loader):.3f}")

    model.eval()
    words = model.translate(7_040_512)
    print("7040512 is", " ".join(WORDS[word] for word in words))
    return words


if __name__ == "__main__":
    main()
