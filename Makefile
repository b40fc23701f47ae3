# uv builds .venv from uv.lock. Where uv is absent, a private copy goes into .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin

.PHONY: demo test test-lowest lint benchmark

demo: .venv/synced
	$(BIN)/anabranch demo $(ARGS)

test: .venv/synced-dev
	$(BIN)/pytest $(or $(ARGS),--numprocesses 2 --dist loadfile)

# The lowest version of each direct dependency, in an environment of its own.
test-lowest: | $(UV)
	$(UV) venv --quiet --clear .venv-lowest
	$(UV) pip install --quiet --python .venv-lowest --resolution lowest-direct --editable . 'pytest>=8' 'pytest-timeout>=2.3' 'hypothesis>=6.120'
	.venv-lowest/bin/pytest tests/test_smoke.py

lint: .venv/synced-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: | $(UV)
	$(UV) sync --frozen --all-extras --all-groups --compile-bytecode
	$(BIN)/python -m benchmarks $(ARGS)

.venv/synced: uv.lock | $(UV)
	$(UV) sync --frozen --inexact --no-dev --compile-bytecode
	touch $@

.venv/synced-dev: uv.lock | $(UV)
	$(UV) sync --frozen --inexact --all-extras --compile-bytecode
	touch $@

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv
