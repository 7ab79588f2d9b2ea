"""PyTorch on the CPU, with its inputs already tensors."""

from typing import Any

import torch
from torch import Tensor

from benchmarks.kernels.contestants import Formulations, from_texts


def formulations(op: str, fields: dict[str, Any], threads: int) -> Formulations:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    if op == "evaluate":
        inputs = {name: torch.from_numpy(each) for name, each in fields["inputs"].items()}
        yield from from_texts(fields["torch"], inputs, {"torch": torch})
        return
    if op == "concat":
        tensors = [torch.from_numpy(each) for each in fields["tensors"]]
        yield "cat", lambda: torch.cat(tensors, fields["axis"])
        return
    x = torch.from_numpy(fields["x"])
    match op:
        case "inverse":
            # Left in the column-major order that it comes in.
            yield "linalg.inv", lambda: torch.linalg.inv(x)
        case "segment_sum":
            ids = torch.from_numpy(fields["segment_ids"])
            yield from _segment_sum(x, ids, fields["num_segments"])
        case "transpose":
            view = x.permute(fields["perm"])
            yield "contiguous", view.contiguous
            # A matrix takes a blocked path on one thread; with a batch axis it is threaded.
            yield "batched contiguous", lambda: view[None].contiguous()[0]
        case "expand":
            yield "contiguous", lambda: x.expand(fields["shape"]).contiguous()


def _segment_sum(x: Tensor, ids: Tensor, count: int) -> Formulations:
    shape = count, x.shape[1]
    rows = x.squeeze(1)

    def zeros() -> Tensor:
        return x.new_zeros(shape).squeeze(1)

    def offsets() -> Tensor:
        return torch.searchsorted(ids, torch.arange(count + 1, dtype=ids.dtype))

    def scatter_add() -> Tensor:
        return x.new_zeros(shape).scatter_add_(0, ids.long()[:, None].expand_as(x), x)

    def embedding_bag() -> Tensor:
        return torch.nn.functional.embedding_bag(
            torch.arange(len(x)), x, offsets(), mode="sum", include_last_offset=True
        )

    yield "index_add", lambda: zeros().index_add_(0, ids, rows).view(shape)
    yield "scatter_add", scatter_add
    if (ids.diff() >= 0).all():
        yield (
            "segment_reduce",
            lambda: torch.segment_reduce(rows, "sum", offsets=offsets(), unsafe=True).view(shape),
        )
        yield "embedding_bag", embedding_bag
