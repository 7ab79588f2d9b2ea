# `make bench ARGS=--help` lists the options. The peers' pins conflict, so each has its own venv.
BENCH_PEERS := $(foreach peer,kernels triton mlserver,.venv-bench-$(peer)/peer.stamp)
BENCH_INSTALL := -m pip install --quiet --disable-pip-version-check --no-deps
BENCH_TORCH ?= torch==2.13.0+cpu

.PHONY: bench stress

bench: $(RUNTIME) $(BENCH_PEERS) .venv-bench-kernels/torch.stamp .venv-bench-postgres compiled
	exec $(BIN)/python -m benchmarks $(ARGS)

stress: $(DEV) compiled
	exec $(BIN)/python -m benchmarks.stress $(ARGS)

.venv-bench-%/peer.stamp: requirements/bench-%.txt
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(BENCH_INSTALL) -r $<
	touch $@

.venv-bench-kernels/torch.stamp: .venv-bench-kernels/peer.stamp
	$(@D)/bin/python $(BENCH_INSTALL) '$(BENCH_TORCH)' || { \
		echo "Set PIP_EXTRA_INDEX_URL to PyTorch's index of CPU builds, or BENCH_TORCH to a wheel."; \
		exit 1; }
	touch $@

# Without micromamba, the search part looks for pgvector in the system's PostgreSQL.
.venv-bench-postgres:
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge postgresql pgvector; fi
