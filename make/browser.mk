# The playground and Swagger UI, in the chromium and firefox-esr on PATH. Copied snippets need curl
# and npm, and Firefox's driver comes from micromamba.
BROWSER_TOOLS := $(VENV)/browser.stamp
GECKODRIVER := build/geckodriver

.PHONY: test-browser screenshot

test-ecosystem: test-browser

test-browser: $(BROWSER_TOOLS) $(GECKODRIVER)/tools.stamp compiled
	$(BIN)/pytest $(wildcard tests/ecosystem/test_playground*.py) $(ARGS)

# Retakes the README's picture.
screenshot: $(BROWSER_TOOLS)
	$(BIN)/python -m tests.ecosystem.playground_screenshot docs/playground.png

$(BROWSER_TOOLS): $(DEV) requirements/browser.txt
	$(INSTALL) -r requirements/browser.txt
	touch $@

$(GECKODRIVER)/tools.stamp: make/browser.mk
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge geckodriver=0.37.1
	touch $@
