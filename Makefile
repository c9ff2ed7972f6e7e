PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint typecheck docs

demo: .venv/product
	$(BIN)/tilesat solve wan21-vae-decoder

test: .venv/development
	$(BIN)/pytest -n auto

docs: .venv/product
	$(BIN)/python docs/reference_tables.py

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow the editable install's folder mapping, so it reads a copy laid out as installed.
typecheck: .venv/development
	tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && \
	cp -Rp app "$$tree/tilesat" && cp -Rp models solver scenarios "$$tree/tilesat" && \
	cd "$$tree" && "$(CURDIR)/$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" \
		--cache-dir "$(CURDIR)/.mypy_cache" -p tilesat

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/development: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev,onnx,dask]'
	touch $@ .venv/product
