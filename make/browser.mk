# The playground and Swagger UI, in the chromium-headless-shell and firefox-esr on PATH. Copied
# snippets need curl and npm, and Firefox's driver comes from micromamba.
BROWSER_TOOLS := $(VENV)/browser.stamp
GECKODRIVER := build/geckodriver

VENDORED := service/tensorwire/api/playground/vendor
LIBRARIES := build/playground-libraries

.PHONY: test-browser screenshot playground-libraries

test-ecosystem: test-browser

test-browser: $(BROWSER_TOOLS) $(GECKODRIVER)/tools.stamp $(LIBRARIES)/built.stamp compiled
	diff -rq $(LIBRARIES)/vendor $(VENDORED)
	$(BIN)/pytest $(wildcard tests/ecosystem/test_playground*.py) $(ARGS)

# Retakes the README's picture.
screenshot: $(BROWSER_TOOLS)
	$(BIN)/python -m tests.ecosystem.playground_screenshot docs/playground.png

# The editor and the charts are committed as bundles, so that an install needs no Node.
playground-libraries: $(LIBRARIES)/built.stamp
	cp $(LIBRARIES)/vendor/* $(VENDORED)

$(LIBRARIES)/built.stamp: $(wildcard playground-libraries/*.js playground-libraries/*.json)
	rm -rf $(@D) && mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error && node build.js vendor
	touch $@

$(BROWSER_TOOLS): $(DEV) requirements/browser.txt
	$(INSTALL) -r requirements/browser.txt
	touch $@

$(GECKODRIVER)/tools.stamp: make/browser.mk
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge geckodriver=0.37.1
	touch $@
