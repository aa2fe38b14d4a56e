# make check-generated   diagnose 200 generated MPI programs; FIRST_SEED and END_SEED pick others
# make check-conda       run the MPI tests on conda-forge's Open MPI 5 and MVAPICH; needs micromamba

FIRST_SEED = 0
END_SEED   = 200
CONDA_MPIS = $(abspath $(BUILD))/conda

.PHONY: check-generated check-conda

check-generated: all
	FIRST_SEED=$(FIRST_SEED) END_SEED=$(END_SEED) $(PYTEST) -s test/e2e/test_generated.py

$(CONDA_MPIS)/openmpi/bin/mpirun:
	micromamba create -q -y -p $(CONDA_MPIS)/openmpi -c conda-forge 'openmpi>=5'

$(CONDA_MPIS)/mvapich/bin/mpirun:
	micromamba create -q -y -p $(CONDA_MPIS)/mvapich -c conda-forge 'mvapich>=4'

# Open MPI 5 refuses to be confined to loopback, so the tests get a network that has nothing else.
check-conda: all $(CONDA_MPIS)/openmpi/bin/mpirun $(CONDA_MPIS)/mvapich/bin/mpirun
	CONDA_MPIS=$(CONDA_MPIS) OMPI_CC='$(CC)' MPICH_CC='$(CC)' unshare --map-root-user --net \
	    sh -c "ip link set lo up && $(PYTEST) -k 'openmpi5 or mvapich or generated' \
	        test/e2e/test_who.py test/e2e/test_mpi_calls.py test/e2e/test_generated.py \
	        test/e2e/test_mpi_other_waits.py test/e2e/test_forwarding.py test/e2e/test_hosts.py"
