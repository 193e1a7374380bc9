"""A program in PyTorch's spelling, which checkers must accept."""

import tapegrad as torch

torch.set_default_dtype(torch.float)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
x = torch.randn(2, 3, 4, generator=torch.Generator().manual_seed(0)).to(device, non_blocking=True)
rows: int = x.size(0) + x.size()[1] + x.numel() + x.size
flat: torch.Tensor = torch.cat([x, x], dim=1).view(2, -1).float().unsqueeze(0).permute(1, 0, 2).flatten(1)
values, indices = flat.max(dim=1)
best: torch.Tensor = torch.max(flat, dim=1, keepdim=True).indices + flat.topk(1)[1] + flat.median(1, True).indices
total: torch.Tensor = flat.sum(dim=1, keepdim=True) + torch.mean(flat, dim=0) + flat.std(dim=0, unbiased=False)
mask = torch.triu(torch.ones(3, 4, dtype=torch.bool, device=x.device), diagonal=1)
y = x.masked_fill(mask, 0).softmax(dim=-1).transpose(1, 2).repeat(1, 1, 1).clone().mul_(2).clamp_(max=1)
labels = torch.LongTensor([1, 2]).to(torch.long).eq(torch.arange(start=1, end=3)).cpu()
kind: str = x.device.type
