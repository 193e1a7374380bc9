"""Lists that a compiled loop or branch appends to."""

import pytest
from cells import table
from twins import TRANSFORMS, agreeing, assert_kept

KEPT = table("""
## in a while
def f(p):
    y = p[0] + 2
    path = []
    while y.sum() > 0.5:
        y = y * 0.7 + 0.01 * np.sin(y * p[1])
        path.append(y)
    return np.stack(path).var() + path[-1][0] * path[0][1]
## under an if
def f(p):
    path = [v * v for v in p.ravel() if v > 0]
    return np.stack(path).mean() + sum(path)
## in nested loops
def f(p):
    found = []
    for i in range(10):
        for j in range(9):
            found.append(np.sin(p[0, 1] * i + j))
    return (np.stack(found) ** 2).sum()
## the last two items are read
def f(p):
    u = [p[0], p[1]]
    for t in range(20):
        u.append(1.2 * np.sin(u[-1]) - 0.5 * u[-2])
    return (u[-1] * u[5]).sum()
## read by the loop variable, and sliced
def f(p):
    u = [p[0]]
    for t in range(20):
        u.append(np.sin(u[t]) + p[1])
    return (np.stack(u[3::2]) ** 2).sum()
## the length is read
def f(p):
    path = []
    y = p[0, 1]
    for t in range(30):
        y = np.sin(y + len(path))
        path.append(y)
    return y
## the list is a condition
def f(p):
    path = []
    y = p[0, 1]
    for t in range(30):
        y = np.sin(y + (path[-1] if path else 5))
        path.append(y)
    return y
## two items in each pass
def f(p):
    path = [p[0, 1]]
    for t in range(20):
        path.append(path[-1] * 0.5 + 1)
        path.append(np.sin(path[-1]))
    return sum(path)
## a second loop goes on from the first
def f(p):
    path = [p[0, 0], p[0, 1]]
    for t in range(12):
        path.append(np.sin(p[1, 1] * t))
    for t in range(12):
        path.append(np.sin(path[-1] - path[-2]))
    return sum(path)
## a loop goes on from an item that may be missing
def f(p):
    path = [p[0, 0], p[0, 1]]
    if p[0, 1] > 0:
        path.append(p[2, 2])
    for t in range(12):
        path.append(np.sin(path[-1] + 1))
    return sum(path)
## a for goes on from a while
def f(p):
    path = [p[0, 0], p[0, 1]]
    b = abs(p[1, 1]) + 1
    while b > 0.3:
        b = b * 0.6
        path.append(b)
    for t in range(12):
        path.append(np.sin(path[-1] - path[-2]))
    return np.stack(path).sum()
## the last item is read in nested whiles
def f(p):
    path = [p[0, 0], p[0, 1]]
    a = p[0, 1]
    b = abs(p[1, 1]) + 1
    while b > 0.3:
        b = b * 0.6
        c = b + 1
        while c > 0.3:
            c = c * 0.6
            path.append(c * p[2, 2])
            a = a + path[-1]
    return a
## items that are set by index
def f(p):
    items = [0.0] * 12
    for t in range(12):
        items[3] = items[3] + 1
        items[t] = items[t] + p[1, 1] * items[3]
        items[-1] = items[-1] * 0.5
    return sum(items)
## a new list in each pass
def f(p):
    found = []
    for t in range(12):
        path = []
        y = abs(p[t % 8, 1]) + 1
        while y > 0.2:
            y = y * 0.6
            path.append(y)
        found.append(sum(path) / len(path))
    return sum(found)
## lists in a dict
def f(p):
    s = {"a": 1.0, "b": p[0]}
    h = {"a": [], "b": []}
    for t in range(15):
        s["a"] = np.sin(s["a"] + s["b"][1])
        s["b"] = s["b"] * s["a"] + p[1]
        for k in s:
            h[k].append(s[k])
    return np.stack(h["a"]).sum() + np.stack(h["b"]).var()
""")

OTHERS = table("""
## copies do not grow
def f(p):
    path = [np.sin(p[0, 1] * t) for t in range(20)]
    k = path.copy()
    j = list(path)
    m = path + [p[1, 1]]
    path.append(p[2, 2])
    k.pop()
    return sum(path) + 2 * sum(k) + 3 * sum(j) + 4 * sum(m)
## the whole list is read in each pass
def f(p):
    path = [p[0, 0]]
    y = p[0, 1]
    for t in range(30):
        y = np.sin(y + sum(path))
        path.append(y)
    return y
## the last item is replaced after the append
def f(p):
    path = [p[0, 0]]
    for t in range(20):
        path.append(np.sin(path[-1] + 1))
        path[-1] = path[-1] * 2
    return sum(path)
## the last item is replaced before the append
def f(p):
    path = [p[0, 0]]
    for t in range(20):
        path[-1] = path[-1] * 2
        path.append(np.sin(path[-1] + 1))
    return sum(path)
## the only item is replaced
def f(p):
    path = [p[0, 0]]
    for t in range(20):
        path[0] = path[0] + 1
        path.append(path[0] * p[1, 1])
    return sum(path)
## it grows while a loop goes through it
def f(p):
    path = [p[0, 1] * t for t in range(12)]
    n = 0
    s = 0.0
    for x in path:
        s = s + x
        n += 1
        if n < 5:
            path.append(x + 1)
    return s
## it starts again
def f(p):
    path = []
    s = 0.0
    for t in range(20):
        path.append(p[t % 8, 1])
        if t % 5 == 4:
            s = s * 0.5 + sum(path)
            path = []
    return s
## it is printed
def f(p):
    path = [0.5]
    y = p[0, 1]
    for t in range(12):
        y = y * 0.5
        path.append(t)
        print(path)
    return y
## it stays empty
def f(p):
    path = [v for v in p.ravel() if v > 0.99]
    return np.array(path), np.sum(path), np.array(path).shape, bool(path)
## an item is a dict that is changed later
def f(p):
    path = []
    x = p[0, 1]
    for t in range(20):
        x = np.sin(x)
        path.append({"x": x})
    path[3]["x"] = p[2, 2]
    return path[3]["x"]
## an item is a list that is changed later
def f(p):
    path = [[p[0, 1] * j for j in range(12)] for t in range(12)]
    path[2][3] = p[1, 1] * 100
    return path[2][3] + path[2][4]
## one list is appended again and again
def f(p):
    s = [p[0, 0], p[0, 1]]
    path = []
    for t in range(20):
        s[0] = np.sin(s[0] + s[1])
        path.append(s)
    return sum(x[0] for x in path)
## the last item of a list from outside
history = [0.3]
def f(p):
    for t in range(20):
        history.append(np.sin(history[-1] + p[0, 1]))
    return history[-1]
def call(i):
    return step(sample(i)), list(history)
## the length of a list from outside
history = []
def f(p):
    y = p[0, 1]
    for t in range(20):
        y = np.sin(y + len(history))
        history.append(y)
    return y, history[-1], len(history)
def call(i):
    return step(sample(i)), list(history)
## an argument
def f(items, p):
    for t in range(20):
        items.append(p[0, 1] * t)
    items[0] = p[1, 1]
def call(i):
    items = [1.0]
    step(items, sample(i))
    return items
""")

# Later calls append more items than the first program has room for.
OUTGROWN = table("""
## with a print and a draw, which happen once
def f(n, p):
    path = []
    y = p[0, 1]
    t = 0
    while t < n:
        y = np.sin(y + 1)
        path.append(y)
        t += 1
    print(len(path))
    np.random.rand()
    return sum(path), path[-1], path[len(path) // 2]
def call(i):
    return step([10, 5000, 11000, 7][i], sample(i)), np.random.rand()
## with a check on the last items
def f(n, p):
    path = [p, p + 1]
    while len(path) < n:
        assert path[-1][0, 0] > path[-2][0, 0]
        path.append(path[-1] + 1)
    return path[-1]
def call(i):
    return step([10.0, 200.0, 450.0, 7.0][i], sample(i))
## with training steps, which happen once
model = nn.MLP([3, 4, 1]).to("float64")
optimizer = optim.SGD(model.parameters(), lr=0.1)
def train(x):
    optimizer.zero_grad()
    loss = (model(x) ** 2).mean()
    loss.backward()
    optimizer.step()
    return loss
def f(n, x):
    path = []
    t = 0
    while t < n:
        path.append(train(x).item() + x)
        t += 1
    return path[-1]
def call(i):
    return step([10, 200, 7, 220][i], sample(i)), model(sample(0)).detach()
""")


@pytest.mark.parametrize("case", KEPT.values(), ids=KEPT)
def test_the_loop_is_kept(case):
    assert_kept(case, "gradient")


@pytest.mark.parametrize("case", OTHERS.values(), ids=OTHERS)
def test_other_uses_are_right(case):
    agreeing(case)


@pytest.mark.parametrize("case", OUTGROWN.values(), ids=OUTGROWN)
def test_a_list_outgrows_its_buffer(case):
    assert_kept(case)


@pytest.mark.parametrize("way", TRANSFORMS)
@pytest.mark.parametrize("name", ["in a while"])
def test_under_a_transform(name, way):
    agreeing(KEPT[name], way)
