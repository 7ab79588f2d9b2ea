# The long sweeps over NumPy and SciPy: their docstrings' examples, and odd input for each function.
.PHONY: test-libraries

test-ecosystem: test-libraries

test-libraries: $(DEV) compiled
	$(BIN)/pytest -n 2 $(addprefix tests/ecosystem/test_,docstrings.py odd_input.py library_table.py) $(ARGS)
