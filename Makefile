PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint e2e soak bench clean

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/dev-installed: $(VENV)/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev,postgres,semantic]'
	touch $@

demo: export THROUGHLINE_HOME = .demo
demo: $(VENV)/installed
	rm -rf .demo
	$(BIN)/throughline backfill --state-dir sample_state
	@echo
	$(BIN)/throughline recall "what happened to the fridge?" --agent-id front-desk --limit 3

test: $(VENV)/dev-installed
	$(BIN)/pytest

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Real OpenClaw and Claude Code, which need Node 24 on PATH, in a namespace that reaches only loopback.
OPENCLAW ?= .openclaw-releases
ISOLATED := $(BIN)/python tests/rig/isolation.py $(BIN)/pytest

$(OPENCLAW)/%/node_modules/.bin/openclaw:
	npm install --silent --no-fund --no-audit --prefix $(OPENCLAW)/$* openclaw@$*

CLAUDE_CODE := $(OPENCLAW)/claude-code/node_modules/.bin/claude

$(CLAUDE_CODE):
	npm install --silent --no-fund --no-audit --prefix $(OPENCLAW)/claude-code @anthropic-ai/claude-code@2.1.358

e2e: $(VENV)/dev-installed $(OPENCLAW)/2026.9.6/node_modules/.bin/openclaw $(OPENCLAW)/2026.7.35/node_modules/.bin/openclaw $(CLAUDE_CODE)
	OPENCLAW_BIN=$(word 2,$^) CLAUDE_CODE_BIN=$(CLAUDE_CODE) $(ISOLATED) tests/e2e/test_*.py
	OPENCLAW_BIN=$(word 3,$^) $(ISOLATED) tests/e2e/test_one_person.py

soak: $(VENV)/dev-installed $(OPENCLAW)/2026.9.6/node_modules/.bin/openclaw $(OPENCLAW)/2026.7.35/node_modules/.bin/openclaw
	SOAK=1 $(BIN)/pytest tests/soak tests/test_watch.py
	SOAK=1 OPENCLAW_BIN=$(word 2,$^) $(ISOLATED) tests/e2e/test_plugin.py -k busy
	SOAK=1 OPENCLAW_BIN=$(word 2,$^) $(ISOLATED) tests/e2e/test_control.py
	OPENCLAW_BIN=$(word 3,$^) $(ISOLATED) tests/e2e/test_control.py tests/e2e/test_recorder.py

# BENCH chooses a part, as in BENCH="--section jsonl --size usual".
bench: $(VENV)/dev-installed
	$(BIN)/python -m compileall -q throughline
	$(BIN)/python -m benchmarks --publish $(BENCH)

clean:
	rm -rf $(VENV) .demo dist
