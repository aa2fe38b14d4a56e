# make check-python   run the Python tests on 3.8 to 3.14; PYTHONS='...' picks environments or programs, DUMPS a count

PYTHONS = $(addprefix python3.,8 9 10 11 12 13 14)
DUMPS   = 1000

.PHONY: check-python

check-python: all
	tools/bootstrap conda $(filter python%,$(PYTHONS)) python3.7 python3.14t py-spy
	PYTHONS='$(PYTHONS)' DUMPS=$(DUMPS) $(PYTEST) test/e2e/test_python.py test/e2e/test_python_reading.py
