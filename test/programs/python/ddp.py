"""Trains on gloo, with rank 1 stuck in its Dataset. The argument is the number of DataLoader workers."""

import os
import sys
import time

import torch
import torch.distributed as dist


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        if index == 2 and os.environ["RANK"] == "1":
            fetch_sample()
        return torch.ones(4)


def fetch_sample():
    print("stuck", flush=True)
    time.sleep(1000)  # stuck here


def train(workers, context=None):
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    loader = torch.utils.data.DataLoader(Samples(), num_workers=int(workers), multiprocessing_context=context)
    for batch in loader:
        model(batch).sum().backward()


if __name__ == "__main__":
    train(*sys.argv[1:])
