DEPLOY := $(VENV)/deploy.stamp
# Validators that need no engine or cluster, and the nginx release that deploy/compose.yml runs.
DEPLOY_TOOLS := build/deploy-tools

.PHONY: test-deploy test-image

test-ecosystem: test-deploy

# Needs nginx and micromamba.
test-deploy: $(DEV) $(DEPLOY) $(DEPLOY_TOOLS)/tools.stamp compiled
	PATH="$(abspath $(BIN)):$$PATH:/usr/sbin" \
		$(BIN)/pytest tests/ecosystem/test_manifests.py $(wildcard tests/ecosystem/test_nginx*.py) $(ARGS)

# Needs root, buildah and debootstrap.
test-image: $(DEV)
	tests/image/build build/image
	$(BIN)/pytest tests/image/test_image.py $(ARGS)

$(DEPLOY): $(RUNTIME) requirements/deploy.txt
	$(INSTALL) -r requirements/deploy.txt
	touch $@

$(DEPLOY_TOOLS)/tools.stamp: make/deploy.mk
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge docker-compose=5.5.1 kustomize=5.8.1 nginx=1.30.0
	touch $@
