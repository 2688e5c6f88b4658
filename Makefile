PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BIOME := npx --yes @biomejs/biome@2.6.11

.PHONY: demo test lint docs site bench fuzz

demo: $(VENV)/.base
	$(BIN)/cocobridge evaluate fixtures/shapes/gt.json fixtures/shapes/bbox.json

# Many tests start a process, which would compile the package again each time where Python writes no bytecode.
test: $(VENV)/.test
	$(BIN)/python -m compileall -q cocobridge
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings

fuzz: $(VENV)/.test
	.ci/fuzz $(BIN)/python

docs: $(VENV)/.docs
	$(BIN)/python tests/docs/write_keywords.py
	$(BIN)/python tests/docs/write_api_page.py
	$(BIN)/python tests/docs/write_codes_page.py
	$(BIN)/python tests/docs/write_flags_page.py

site: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

bench: $(VENV)/.bench
	$(BIN)/python tests/speed/run.py
	$(BIN)/python tests/speed/commands.py
	$(BIN)/python tests/speed/audit.py
	$(BIN)/python tests/speed/formats.py
	$(BIN)/python tests/speed/tasks.py

$(VENV)/.base: pyproject.toml setup.py $(wildcard cocobridge/_core/compiled/*.c)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
