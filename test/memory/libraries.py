"""What jax-arguments.test.ts and torch-sharing.test.ts call. Each function imports its library for itself."""

from functools import cache

seen = []


@cache
def _slow_mean():
    import jax

    weights = jax.numpy.eye(384)
    compute = jax.jit(lambda w, x: (x * (w @ w @ w @ w)[0, 0]).mean())
    return lambda x: compute(weights, x)


def start_mean(x):
    seen.append(_slow_mean()(x))


def start_means(next_batch, count):
    for _ in range(count):
        start_mean(next_batch())


def mean(x):
    return _slow_mean()(x)


def put(x):
    import jax

    return jax.device_put(x)


def keep(x):
    seen.append(put(x))


def keep_shared(size):
    import tensorspan

    seen.append(tensorspan.zeros(size, arrays="jax"))
    return seen[-1]


def take_seen():
    values = [float(array.mean()) for array in seen]
    seen.clear()
    return values


def share_then_write(x, how):
    import torch

    x = torch.as_tensor(x)
    if how == "module":
        module = torch.nn.Module()
        module.register_buffer("x", x)
        x = module.share_memory().x
    elif how == "pickle":
        from multiprocessing.reduction import ForkingPickler

        x = ForkingPickler.loads(ForkingPickler.dumps(x))
    else:
        x[1:].share_memory_()
    x += 1
    return x.is_shared()


def share_a_private_tensor():
    import torch

    x = torch.ones(4)
    return x.is_shared(), x.share_memory_().is_shared()


def resize(x):
    x.resize_(2 * len(x))


def load_rows(x, method):
    """With no batching, the children send back views of the argument."""
    from torch.utils.data import DataLoader, TensorDataset

    rows = [row for (row,) in DataLoader(TensorDataset(x), None, num_workers=1, multiprocessing_context=method)]
    values = [row.tolist() for row in rows]
    x += 1
    return values


def _add_one_on_request(requests, answers):
    x = requests.get()
    answers.put("received")
    requests.get()
    x += 1
    answers.put(x.tolist())


def send_to_a_child(x, method):
    import torch.multiprocessing

    context = torch.multiprocessing.get_context(method)
    requests, answers = context.SimpleQueue(), context.SimpleQueue()
    child = context.Process(target=_add_one_on_request, args=(requests, answers))
    child.start()
    requests.put(x)
    answers.get()
    seen.append((child, requests, answers))


def finish_child():
    child, requests, answers = seen.pop()
    requests.put("go")
    values = answers.get()
    child.join()
    return values
