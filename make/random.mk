.PHONY: test-random

test-ecosystem: test-random

test-random: $(DEV) compiled
	$(BIN)/pytest tests/ecosystem/test_native_draws.py $(ARGS)
