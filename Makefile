PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# pip leaves bytecode to the first import; without it every process would compile jax anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-training lint bench docs

demo: .venv/has-base
	$(BIN)/jaxrl-struct reproduce franklin2018 --out results/franklin2018

# JAX keeps what it compiles, for the tests' subprocesses and for the next run.
test test-slow test-training: export JAX_COMPILATION_CACHE_DIR ?= $(CURDIR)/build/compiled
test test-slow test-training: export JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS ?= 0.2

# XLA's older emitters compile in half the time, but make a few of the slow tests far slower.
test: export XLA_FLAGS ?= --xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true
test: .venv/has-test
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow and not training'

test-slow: .venv/has-test
	$(BIN)/pytest -n 2 --dist loadfile -m slow

test-training: .venv/has-test
	$(BIN)/pytest -n 2 -m training

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks

docs: .venv/has-docs
	$(BIN)/python docs/reference.py build/reference

$(BIN)/pip:
	@$(PYTHON) -c '' || { echo "Python 3.14 is needed: make PYTHON=/path/to/python3.14"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile -e '.$(if $(filter base,$*),,[$*])'
	@touch $@
