# The long sweeps over NumPy and SciPy: their docstrings' examples, and odd input for each function.
.PHONY: test-libraries

test-ecosystem: test-libraries

test-libraries: $(DEV) compiled
	$(BIN)/pytest -n 2 tests/ecosystem/test_docstrings.py tests/ecosystem/test_odd_input.py $(ARGS)
