import datetime
import os

import torch
import torch.distributed as dist

from rules.linalg import cdist, det, norm


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.A = torch.nn.Parameter(torch.diag(torch.arange(3.0)).double())

    def forward(self, x):
        return det(self.A) + norm(x @ self.A, 3, axis=-1).mean() + cdist(x, self.A).mean()


BATCH = torch.linspace(-1, 2, 12).reshape(4, 3).double()


def train(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    timeout = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", f"file://{folder}/store", timeout, world_size=2, rank=rank)
    model = torch.nn.parallel.DistributedDataParallel(Model())
    for _ in range(2):  # DDP notices a parameter without a gradient only in the next step.
        model.zero_grad()
        model(BATCH.chunk(2)[rank]).backward()
    torch.save(model.module.A.grad, folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_processes_get_the_gradient_of_the_whole_batch(tmp_path):
    torch.multiprocessing.spawn(train, (tmp_path,), nprocs=2)
    model = Model()
    model(BATCH).backward()
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), model.A.grad)
