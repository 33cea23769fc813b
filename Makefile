PYTHON ?= python3
BIN := .venv/bin
BIND ?= 127.0.0.1:8443
IMAGE = berth
# Of `make test-image`: an image, or `debootstrap` to make one where no registry can be reached. Empty is the Dockerfile's.
BASE =
TAG =

# The control planes of `make differential`. The newest comes with the tests' other programs.
VERSIONS ?= 1.30 1.31 1.32 1.33 1.34
PLANES := $(addprefix .tools/.,$(filter-out 1.34,$(VERSIONS)))
OBJECTS ?= 15000
PODS ?= 4800
DIFFERENTIAL := $(BIN)/pytest --timeout=0 -s
GENERATOR ?= ../shared/bench/realistic_cluster.py
BENCHMARKS := bench-check bench-explain bench-disruption bench-volumes bench-webhook

.PHONY: run test test-quick lint demo certs bench $(BENCHMARKS) generate clean
.PHONY: release test-image test-upgrade
.PHONY: differential differential-validation differential-scheduler differential-played

run: .venv/.runtime certs/tls.crt ## serve on loopback
	@echo "Try, in another terminal:"
	@echo "  curl --cacert certs/ca.crt --data-binary @examples/review.json https://$(BIND)/validate"
	$(BIN)/berth serve --bind $(BIND) --cert-dir certs

test: .tools/.test .tools/.1.30 ## everything, with the oldest and the newest real control plane
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

test-quick: .tools/.test ## all but the tests that start programs or generate many cases
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow" $(ARGS)

test-image: .tools/.test ## build the image and run it as the Deployment does; needs root, buildah and bubblewrap
	BERTH_BASE="$(BASE)" $(BIN)/pytest --timeout=1800 tests/image $(ARGS)

test-upgrade: .tools/.test .tools/.1.30 ## upgrade, rollback and uninstall in more ways, and under more load
	BERTH_LONG_UPGRADE=1 $(BIN)/pytest -s tests/e2e/test_upgrade.py tests/e2e/test_uninstall.py $(ARGS)

release: .tools/.test ## into dist/; IMAGE is the repository that the chart and the manifests name
	rm -rf dist
	$(BIN)/python -m tools.release dist --image "$(IMAGE)" --tag "$(TAG)"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .tools/.test ## kubectl being denied, warned and patched, a drain that hangs, and an alert
	$(BIN)/python -m tools.demo

certs: .venv/.runtime ## renew the loopback pair
	$(BIN)/berth certs --dir certs --host 127.0.0.1 localhost

bench: $(BENCHMARKS) bench-realistic bench-forecasts bench-monitor

bench-realistic bench-forecasts bench-monitor: bench-%: .tools/.test
	$(BIN)/python -m compileall -q webhook
	$(BIN)/python -m bench.$* $(GENERATOR)
	$(if $(filter monitor,$*),NODES="100 5000" $(BIN)/python -m bench.monitor $(GENERATOR))

$(BENCHMARKS): bench-%: .tools/.test .tools/.bench
	$(BIN)/python -m compileall -q webhook # as an installed berth is
	$(BIN)/python -m bench.$*
	$(if $(filter explain,$*),$(BIN)/python -m bench.growth)

differential: differential-validation differential-scheduler differential-played

differential-validation: .tools/.test $(PLANES) ## generated objects against each version's API server
	BERTH_DIFFERENTIAL_VERSIONS="$(VERSIONS)" BERTH_DIFFERENTIAL_OBJECTS=$(OBJECTS) \
		$(DIFFERENTIAL) tests/e2e/test_validation_differential.py

differential-scheduler: .tools/.test $(PLANES) ## generated pods against each version's scheduler
	BERTH_DIFFERENTIAL_VERSIONS="$(VERSIONS)" BERTH_DIFFERENTIAL_PODS=$(PODS) \
		$(DIFFERENTIAL) tests/e2e/test_scheduler_differential.py

differential-played: .tools/.test ## drains, outages, preemption, quota, rollouts and capacity plans against the real controllers
	BERTH_DIFFERENTIAL_CASES=5000 BERTH_DIFFERENTIAL_PLANS=500 \
		$(DIFFERENTIAL) tests/e2e/played tests/scheduling/test_capacity_search.py

generate: .venv/.dev ## files made from the code; tests fail when they are stale
	$(BIN)/berth rules --format markdown > docs/rules.md
	$(BIN)/python -m tools.generate

clean:
	rm -rf .venv .tools build dist *.egg-info

certs/tls.crt: | .venv/.runtime
	$(MAKE) --no-print-directory certs

.venv/.runtime: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "berth needs Python 3.11 or later; set PYTHON=")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	@touch $@

.venv/.dev: .venv/.runtime
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[dev]'
	@touch $@

.tools/.%: tools/install.py | .venv/.dev
	$(BIN)/python tools/install.py $*
	@touch $@

.tools/.test .tools/.bench: .venv/.dev
