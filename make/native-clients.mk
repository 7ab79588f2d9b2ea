# The clients in go/, java/ and javascript/, and Python's. They share the generated client's tsc.
.PHONY: test-native-clients

test-ecosystem: test-native-clients

test-native-clients: $(DEV) build/clients/typescript/installed.stamp compiled
	$(BIN)/pytest tests/ecosystem/clients $(ARGS)
