# Clients generated from the committed specs, and an example program for each. Go and Java are made
# from the core spec and, as go-whole and java-whole, from the whole one.
CLIENTS := build/clients
CLIENT_LANGUAGES := java go typescript python
CLIENT_VENV := .venv-clients
CLIENT_TOOLS := $(CLIENT_VENV)/tools.stamp
CLIENT_SPEC := openapi/openapi.json
CORE_SPEC := openapi/core.json
GENERATOR_JAR = $$(echo $(CLIENT_VENV)/lib/*/site-packages/openapi_generator_cli/openapi-generator.jar)
# These JVMs end too soon to gain from the optimising compiler.
QUICK_JVM := -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
OPENAPI_GENERATOR = java $(QUICK_JVM) -Dlog.level=warn -jar $(GENERATOR_JAR) generate
# The generator's jar holds Jackson, so the Java example builds without Maven.
ANNOTATIONS_JAR ?= /usr/share/java/geronimo-annotation-1.3-spec.jar
HTTPMIME_JAR ?= /usr/share/java/httpmime.jar
CLIENT_JARS = $(ANNOTATIONS_JAR):$(HTTPMIME_JAR):$(GENERATOR_JAR)

.PHONY: clients examples test-clients $(addprefix example-,$(CLIENT_LANGUAGES) java-whole go-whole)

clients: $(CLIENT_LANGUAGES:%=$(CLIENTS)/%/generated.stamp)

examples: clients $(CLIENTS)/java/classes/Example.class $(CLIENTS)/go/example \
		$(CLIENTS)/typescript/example.js $(CLIENTS)/go-whole/generated.stamp

test-ecosystem: test-clients

# The examples' tests build them, while the fuzzer runs on the other core.
test-clients: $(DEV) $(CLIENT_TOOLS) compiled
	$(BIN)/pytest -n 2 --dist loadfile \
		tests/ecosystem/test_schemathesis.py tests/ecosystem/test_generated_clients.py $(ARGS)

# Each builds an example and runs it against TENSORWIRE_URL.
example-python: $(CLIENTS)/python/generated.stamp
	@PYTHONPATH=$(CLIENTS)/python $(CLIENT_VENV)/bin/python openapi/python/example.py $(ARGS)

example-typescript: $(CLIENTS)/typescript/example.js
	@node $< $(ARGS)

example-java example-java-whole: example-%: $(CLIENTS)/%/classes/Example.class
	@java $(QUICK_JVM) -cp $(<D):$(CLIENT_JARS) Example $(ARGS)

example-go example-go-whole: example-%: $(CLIENTS)/%/example
	@$< $(ARGS)

$(CLIENT_TOOLS): requirements/clients.txt
	test -x $(CLIENT_VENV)/bin/python || $(PYTHON) -m venv $(CLIENT_VENV)
	$(CLIENT_VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps \
		--no-compile -r $<
	touch $@

$(CLIENTS)/python/generated.stamp: openapi/python/config.yaml $(CLIENT_SPEC) $(CLIENT_TOOLS)
	rm -rf $(@D) && mkdir -p $(CLIENTS)
	PATH="$(abspath $(CLIENT_VENV))/bin:$$PATH" openapi-python-client generate --fail-on-warning \
		--path $(CLIENT_SPEC) --config $< --meta setup --output-path $(@D)
	touch $@

$(CLIENTS)/typescript/installed.stamp: $(addprefix openapi/typescript/,package.json package-lock.json)
	mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	touch $@

$(CLIENTS)/typescript/generated.stamp: $(CLIENT_SPEC) $(CLIENTS)/typescript/installed.stamp
	$(@D)/node_modules/.bin/openapi-typescript $< -o $(@D)/tensorwire.ts
	touch $@

$(CLIENTS)/java/generated.stamp $(CLIENTS)/go/generated.stamp: \
$(CLIENTS)/%/generated.stamp: openapi/%/config.yaml $(CORE_SPEC) $(CLIENT_TOOLS)
	rm -rf $(@D)
	$(OPENAPI_GENERATOR) -i $(CORE_SPEC) -c $< -o $(@D)
	touch $@

$(CLIENTS)/%-whole/generated.stamp: openapi/%/config.yaml $(CLIENT_SPEC) $(CLIENT_TOOLS)
	rm -rf $(@D)
	$(OPENAPI_GENERATOR) -i $(CLIENT_SPEC) -c $< -o $(@D)
	touch $@

$(CLIENTS)/typescript/example.js: $(addprefix openapi/typescript/,example.ts tsconfig.json) \
		$(CLIENTS)/typescript/generated.stamp
	cp $(filter openapi/%,$^) $(@D)
	$(@D)/node_modules/.bin/tsc -p $(@D)

$(CLIENTS)/java/classes/Example.class: openapi/java/Example.java $(CLIENTS)/java/generated.stamp
$(CLIENTS)/java-whole/classes/Example.class: openapi/java/whole/Example.java \
		$(CLIENTS)/java-whole/generated.stamp
$(CLIENTS)/java/classes/Example.class $(CLIENTS)/java-whole/classes/Example.class:
	javac $(QUICK_JVM:%=-J%) -proc:none -encoding UTF-8 -cp $(CLIENT_JARS) -d $(@D) \
		$(filter %.java,$^) $$(find $(dir $(@D))src/main -name '*.java')

$(CLIENTS)/go/example: $(addprefix openapi/go/,main.go go.mod) $(CLIENTS)/go/generated.stamp
$(CLIENTS)/go-whole/example: $(addprefix openapi/go/whole/,main.go go.mod) \
		$(CLIENTS)/go-whole/generated.stamp
$(CLIENTS)/go/example $(CLIENTS)/go-whole/example:
	cd $(dir $(filter %.go,$^)) && go build -buildvcs=false -o $(abspath $@) .
