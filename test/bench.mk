# make bench              every cost limit, the report's too; it wants a quiet machine
# make bench-overhead     what the shim adds; ROWS='poll mpi' picks rows, and ROWS=--help lists them
.PHONY: bench bench-overhead
bench: bench-overhead

bench-overhead: all
	BUILD='$(BUILD)' PYTHONPATH=test $(PYTHON) test/bench/overhead.py $(ROWS)
