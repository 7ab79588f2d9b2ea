# The store on a real S3 server, and with an entry of 2 GB. Needs micromamba, and 5 GB of disk.
S3_TOOLS := build/s3-tools

.PHONY: test-store

test-ecosystem: test-store

test-store: $(DEV) $(S3_TOOLS)/tools.stamp compiled
	$(BIN)/pytest $(wildcard tests/ecosystem/test_store_*.py) $(ARGS)

$(S3_TOOLS)/tools.stamp: make/store.mk
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge minio-server=2025.01.20.14.49.07
	touch $@
