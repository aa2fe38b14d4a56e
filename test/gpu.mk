# make check-gpu    the tests that need an NVIDIA GPU; PYTHON should be the one that has PyTorch and the like
# make bench-gpu    what the shim costs there

.PHONY: check-gpu bench-gpu

check-gpu: all
	nvidia-smi -L
	$(PYTEST) test/gpu

bench-gpu: all
	BUILD='$(BUILD)' PYTHONPATH=test $(PYTHON) test/bench/gpu.py
	BUILD='$(BUILD)' PYTHONPATH=test $(PYTHON) test/bench/nccl.py
