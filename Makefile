PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint services bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/fyke demo

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

services: install
	$(BIN)/python -m tests.services

bench: install
	$(BIN)/python -m benchmarks
