# The playground and Swagger UI in the chromium on PATH. Copied snippets need curl and node.
BROWSER_TOOLS := $(VENV)/browser.stamp

.PHONY: test-browser screenshot

test-ecosystem: test-browser

test-browser: $(BROWSER_TOOLS)
	$(BIN)/pytest $(wildcard tests/ecosystem/test_playground*.py) $(ARGS)

# Retakes the README's picture.
screenshot: $(BROWSER_TOOLS)
	$(BIN)/python -m tests.ecosystem.playground_screenshot docs/playground.png

$(BROWSER_TOOLS): $(DEV) requirements/browser.txt
	$(INSTALL) -r requirements/browser.txt
	touch $@
