"""Prints the nanoseconds of each of many training steps of a model so small that launches set the pace."""

import time

import torch

model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), 2).cuda()
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(8, 32, 64, device="cuda")
for step in range(300):
    began = time.perf_counter_ns()
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    loss.item()
    if step >= 100:
        print(time.perf_counter_ns() - began)
