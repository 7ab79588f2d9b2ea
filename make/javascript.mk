# The npm package in javascript/. It needs Node.js 20, and shares the generated client's tsc.
.PHONY: test-javascript

test-ecosystem: test-javascript

test-javascript: $(DEV) build/clients/typescript/installed.stamp compiled
	$(BIN)/pytest tests/ecosystem/test_javascript.py $(ARGS)
