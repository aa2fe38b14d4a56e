# make check-generated   diagnose 200 generated MPI programs; FIRST_SEED and END_SEED pick others
# make check-correct     run 200 correct ones over a slow link, and look for a false accusation
# make check-proof       look for proofs of deadlock in 1,000 of them, half of which are correct
# make check-conda       run the MPI tests on conda-forge's Open MPI 5 and MVAPICH, and on Intel MPI; needs micromamba

FIRST_SEED = 0
END_SEED   = 200

.PHONY: check-generated check-correct check-proof check-conda

check-generated: all
	FIRST_SEED=$(FIRST_SEED) END_SEED=$(END_SEED) $(PYTEST) -s test/e2e/test_generated.py

check-correct: all
	FIRST_SEED=$(FIRST_SEED) END_SEED=$(END_SEED) MOMENTS=1000 $(PYTEST) $(PARALLEL) test/e2e/test_slow_is_not_stuck.py

check-proof: END_SEED = 1000
check-proof: all
	FIRST_SEED=$(FIRST_SEED) END_SEED=$(END_SEED) $(PYTEST) -s test/e2e/test_proof.py -k generated

# Intel MPI buffers the messages of send_ring and unreceived_buffer, so there they do not hang.
check-conda: all
	tools/bootstrap conda openmpi mvapich
	tools/bootstrap intel
	CONDA_MPIS=1 $(PYTEST) $(PARALLEL) \
	    -k 'openmpi5 or mvapich or (intel and not send_ring and not unreceived_buffer) or generated' \
	    $(patsubst %,test/e2e/test_%.py,who mpi_calls generated mpi_other_waits forwarding hosts)
