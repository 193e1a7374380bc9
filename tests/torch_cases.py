"""Expressions in PyTorch's spelling, by family. Each runs on both libraries, with float32 as the default dtype.

`x` and `y` are (3, 4), `v` is (4,) and `b` is (2, 3, 4), and all need gradients. `i` is (3, 2) and `j` is (4,), with
integers below 3, and `m` is a (3, 4) mask.
"""

FAMILIES = {
    "shapes": """
        x.view(-1, 2); x.view(x.size(0), 2, -1); b.view(b.size()[:-1] + (2, 2)); x.view_as(y.T); x.reshape_as(y.T)
        x * x.size(-1) + x.size(dim=0) + x.numel() + x.dim() + torch.numel(b) + x.ndimension() + x.nelement()
        x.unsqueeze(1); torch.unsqueeze(x, dim=-1); x[:1].squeeze(0); x.squeeze(dim=0); x[:1, :1].squeeze(dim=(0, 1))
        b.permute(2, 0, 1); torch.permute(b, (1, -1, 0)); b.transpose(1, 2); torch.transpose(b, -1, -2); x.t(); v.t()
        x.transpose(dim0=0, dim1=1); b.movedim(0, -1); b.transpose(0, 1).contiguous().view(3, -1); x.clone()
        b.flatten(1); b.flatten(0, 1); b.flatten(start_dim=1); b.flatten(end_dim=1); torch.flatten(b, 1); b.flatten()
        b.unflatten(2, (2, -1)); v.expand(3, -1); x[:, :1].expand((2, 3, 5)); v.expand_as(x); v.broadcast_to((2, 4))
        x.repeat(2, 1, 1); v.repeat(3, 1); x.repeat(2, 3); x.repeat((2, 1)); v.tile(2); x.repeat_interleave(2, dim=0)
        torch.cat([x, y]); torch.cat((x, y), 1); torch.cat([x, y], dim=-1); torch.cat([torch.tensor([]), x])
        torch.stack([x, y], dim=1); x.split(3, dim=1); x.split([1, 2]); torch.split(x, 2, dim=0); x.chunk(3, 1)
        torch.chunk(x, 2, dim=-1); x.unbind(1); x.narrow(1, -3, 2); b.select(1, 2); x.unfold(1, 2, 2); x.flip(0, 1)
        torch.flip(x, dims=[1]); torch.roll(x, shifts=1, dims=1); x.roll(1, 0); torch.triu(x, diagonal=1); x.tril()
        torch.diagonal(b, dim1=1, dim2=2); v.diag(); torch.meshgrid(v, v[:2], indexing="ij"); v.outer(v)
        x.diag_embed(); x.diff(dim=0); x.tensor_split(3, dim=1); torch.broadcast_tensors(x, v)
    """,
    "reductions": """
        x.sum(dim=0); x.sum(1, keepdim=True); torch.mean(b, dim=(0, 2), keepdim=True); x.prod(dim=1); x.cumsum(dim=1)
        x.max(dim=1); torch.min(x, 0, keepdim=True); x.max(dim=-1).values; x.max(dim=1)[1]; x.max(); x.amax(dim=0)
        x.detach().min(dim=1); torch.max(x, y); x.min(v); x.argmax(dim=1, keepdim=True); torch.cat([x, x]).max(dim=0)
        x.var(dim=0); x.std(dim=1, keepdim=True); x.var(unbiased=False); torch.std(x, unbiased=True); m.any(dim=1)
        x.var(1, keepdim=True, unbiased=False); x.std(dim=0, correction=0); x.logsumexp(dim=1); x.softmax(dim=0)
        torch.log_softmax(x, dim=-1); x.median(); x.median(1); torch.median(x, dim=0, keepdim=True); x.sort(dim=0)
        torch.sort(x, descending=True); x.argsort(dim=1, descending=True); x.topk(2); x.topk(1, 0, largest=False)
        x.norm(); x.norm(2, dim=1); torch.norm(b, p=1, dim=(1, 2), keepdim=True); x.norm(float("inf")); x.dist(y)
        torch.linalg.norm(x, dim=1, keepdim=True); torch.cdist(x, y); torch.fft.rfft(x, dim=0).abs()
        x.sum(1, True); torch.max(x, 0, False); x.var(1, False); x.argmin(0, True); torch.isin(j, i[0]); x.topk(1)
        x.kthvalue(2); torch.var_mean(x, 1); torch.std_mean(x); torch.bucketize(x, torch.tensor([-1.0, 0.0, 1.0]))
    """,
    "indexing": """
        x.gather(1, i); torch.gather(x, dim=0, index=i); x.gather(1, i[:2]); x.index_select(0, j)
        torch.take_along_dim(x, i, dim=1); x.take_along_dim(i); x.clone().fill_diagonal_(2)
        x.scatter(1, i, y[:, :2]); x.scatter(1, i, 2.0); x.scatter(1, i, y.detach())
        x.scatter(1, i, value=1); x.scatter_add(0, i, y[:, :2])
        x.scatter_reduce(0, i, y[:, :2], "sum", include_self=False); x.scatter_reduce(0, i, y[:, :2], "mean")
        x.scatter_reduce(0, i, y[:, :2], "amax"); x.scatter_reduce(0, i, y[:, :2], "amin", include_self=False)
        x.index_add(1, j, y, alpha=2); x.index_fill(1, j, -1); x.index_copy(1, i[0], y[:, :2]); x.where(m, y)
        x.masked_fill(m, -1e9); x.masked_fill(m[0] == 0, float("-inf")).softmax(-1); i.masked_fill(i > 0, 7)
    """,
    "arithmetic": """
        x.mul(y).sub(v, alpha=2).div(3).neg().pow(2); torch.div(j - 2, 2, rounding_mode="trunc"); x.abs().rsqrt()
        x.add(y, alpha=-2); x.new(2, 1).zero_(); i.new([1.5]); torch.fft.fftfreq(4); torch.einsum("ij,j->i", [x, v])
        x.div(0.3, rounding_mode="floor"); x.eq(y) | x.ne(y) & x.lt(0) | x.le(y) ^ x.gt(v) & torch.ge(x, 1)
        x.clamp(-0.5, 0.5); torch.clamp(x, min=0); x.clamp_max(0.1); x.clamp_min(y); x.lerp(y, 0.3); x.abs().lgamma()
        x.addcmul(x, y, value=2); x.addcdiv(x, y); x.mm(y.t()); torch.bmm(b, b.mT); x.mv(v); x[:, :3].det()
        torch.addmm(v, x.t(), y, beta=2); torch.baddbmm(v, b.mT, b, alpha=0.5); x[:, :3].inverse(); x.atan2(y)
        torch.view_as_real(torch.view_as_complex(x.view(3, 2, 2)) * torch.polar(v[:2], v[2:]) * torch.complex(v, v)[0])
    """,
    "in place": """
        x.clone().add_(y, alpha=2).mul_(3).sub_(1).div_(2); (x * 1).clamp_(min=0); (x * 1).masked_fill_(m, 0)
        torch.zeros(3, 4).scatter_(1, i, 1.0); torch.zeros(3, 4).index_add_(1, j, y); x.clone().lerp_(y, 0.5)
        torch.zeros_like(x).scatter_add_(0, i, y[:, :2]); x.clone().relu_(); x.clone().exp_(); x.clone().addcmul_(y, v)
        (lambda z: (z[1].mul_(2), z.view(-1)[:2].neg_(), z)[-1])(x.clone()); x.clone().triu_(diagonal=1)
        (lambda z: (z.t().contiguous().add_(1), z.contiguous().mul_(2), z.flip(0).zero_(), z)[-1])(x.clone())
    """,
    "dtypes": """
        i.float(); x.double(); x.long(); m.int(); x.bool(); x.type(torch.long); i.type(torch.FloatTensor); i.type_as(x)
        i.to(x); x.to(x.device, non_blocking=True); i.to(torch.float); x.new_zeros(2, 3); i.new_full((2,), 3)
        x.new_ones((2,), dtype=torch.bool); x.new_tensor([1, 2]); torch.FloatTensor([[1, 2]]); torch.LongTensor([1.5])
        torch.zeros(2, 3); torch.ones(x.size()); torch.eye(2); torch.full((2,), 0.5)
        torch.full(size=(2,), fill_value=1)
        torch.tensor(0.5); torch.tensor([[0.5, 1]]); torch.tensor([1, 2]); torch.tensor(np.ones(2))
        torch.as_tensor([0.5])
        torch.from_numpy(np.ones(2)); torch.arange(0, 1, 0.25); torch.arange(start=1, end=4)
        torch.linspace(0, 1, steps=3)
        torch.ones(2, dtype=torch.double); torch.tensor([1j]); torch.tensor([x.size(0) / 2, 1])
        i / 2; i / (i + 1); i * 0.5; j * v; m * 0.5; m.sum() / 12; torch.exp(j); torch.where(m, 1.0, 0.0); 2.0**j
        x / np.sqrt(2); np.sqrt(3) * x; x.double() * j; x.double() / np.sqrt(2); torch.cat([j, v]); i.byte() / 255
        j // 2; torch.Tensor(2, 3).zero_(); torch.LongTensor(2).fill_(1); torch.Tensor([0.5])
        torch.Tensor(np.ones(2)); torch.ByteTensor([1, 0]); 2 * j + 1 - j
    """,
}
FAMILIES = {
    name: [x.strip() for line in text.strip().splitlines() for x in line.split(";")] for name, text in FAMILIES.items()
}

AMBIGUOUS = """
    x.max(1); torch.min(x, 0); x.std(); x.var(0); torch.median(x); torch.sort(x); x.clone().sort(); torch.split(x, 3)
    v.repeat(2); x.repeat(2, 1); torch.meshgrid(v, v); m.nonzero(); torch.Tensor(3); torch.Tensor([1, 2])
"""
AMBIGUOUS = [x.strip() for line in AMBIGUOUS.strip().splitlines() for x in line.split(";")]
"""Both libraries take these, and give different results."""
