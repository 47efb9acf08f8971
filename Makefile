PYTHON ?= python3
BIN := .venv/bin
TESTS ?= -n 2

.PHONY: demo test test-lowest fuzz lint

demo: .venv/run
	$(BIN)/catmc demo

test: .venv/dev
	$(BIN)/pytest -q -n 2

# The tests with the lowest version of each dependency that pyproject.toml allows.
test-lowest: .venv/dev
	$(BIN)/pip install -q uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile -q pyproject.toml --python $(BIN)/python --no-deps \
		--extra files --extra report --extra interior --extra cluster \
		--resolution lowest-direct -o .venv/lowest/lowest.txt
	$(BIN)/uv pip install -q --python .venv/lowest -c .venv/lowest/lowest.txt -e ".[dev]"
	.venv/lowest/bin/pytest -q $(TESTS)

fuzz: .venv/dev
	FUZZ_FILES=100 $(BIN)/pytest -q -n 2 tests/files/test_damaged.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/run
