# Every target sets up what it needs. PYTHON chooses the interpreter of a new environment.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.tools/bin:$(PATH)
export DO_NOT_TRACK := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: demo test test-pull-requests test-lowest lint schema docs bench bench-noise bench-optimize test-real test-install

demo: .venv/.floorline
	$(BIN)/floorline demo

test: lint
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto --dist worksteal

test-pull-requests: .venv/.dev
	SEQUENCES=2000 $(BIN)/pytest -q -s tests/gates/test_generated_pull_requests.py

test-lowest: .venv-lowest/.ready
	.venv-lowest/bin/python -m compileall -q src
	.venv-lowest/bin/pytest -q -n auto --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

schema: .venv/.floorline
	$(BIN)/floorline schema > floorline.schema.json

docs: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m support.generated

bench: .venv-bench/.ready
	.venv-bench/bin/python -m compileall -q src
	missed=0; for part in speed concurrency speed_models; do \
		.venv-bench/bin/python -m benchmarks.$$part || missed=1; done; exit $$missed

bench-noise: .venv/.dev
	$(BIN)/python -m benchmarks.noise
	$(BIN)/python -m benchmarks.noise_rules
	$(BIN)/python -m benchmarks.noise_models

bench-optimize: .venv/.floorline
	$(BIN)/python -m benchmarks.optimize

test-real: .venv-real/.ready
	.venv-real/bin/pytest -q tests_real

test-install: .venv-install/.ready
	.venv-install/bin/pytest -q tests_install

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.floorline: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ .venv/.floorline

.venv-lowest/.ready: pyproject.toml tests/packaging/lowest.py
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python tests/packaging/lowest.py > .venv-lowest/pins.txt
	.venv-lowest/bin/python -m pip install -q -e '.[test]' -r .venv-lowest/pins.txt
	touch $@

.venv-bench/.ready: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q -e . -r benchmarks/requirements.txt
	touch $@

.venv-real/.ready: pyproject.toml tests_real/requirements.txt
	$(PYTHON) -m venv .venv-real
	.venv-real/bin/python -m pip install -q -e '.[dev]' -r tests_real/requirements.txt
	touch $@

.venv-install/.ready: pyproject.toml tests_install/requirements.txt
	$(PYTHON) -m venv .venv-install
	.venv-install/bin/python -m pip install -q -e . -r tests_install/requirements.txt
	touch $@
