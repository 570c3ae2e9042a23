PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
RFBOF = $(BIN)/rfbof

.PHONY: demo test lint reproduce study best pretrained honesty retrieval bench

demo: $(VENV)/.has-rfbof  ## A short run on generated pictures.
	$(RFBOF) run configs/demo.yaml

test: $(VENV)/.has-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Caltech goes first, so that its tables are written even if Corel cannot be downloaded.
reproduce: $(VENV)/.has-rfbof  ## Both papers' experiments, always computed afresh.
	$(RFBOF) run configs/caltech5.yaml --fresh
	$(RFBOF) run configs/caltech10.yaml --fresh
	$(RFBOF) run configs/caltech5-forests.yaml --fresh
	$(RFBOF) run configs/caltech10-forests.yaml --fresh
	$(RFBOF) run configs/corel5.yaml --fresh
	$(RFBOF) run configs/corel10.yaml --fresh

study: $(VENV)/.has-rfbof  ## When do the codebook paper's claims hold?
	$(BIN)/python scripts/study.py

best: $(VENV)/.has-rfbof  ## The most accurate recipes.
	for name in caltech5-best caltech10-best caltech101 corel5-best; do $(RFBOF) run configs/$$name.yaml --fresh || exit; done
	$(BIN)/python scripts/held_out.py

pretrained: $(VENV)/.has-pretrained  ## What a network adds. It downloads DINOv2-small.
	for name in caltech101-pretrained caltech10-tokens corel10-pretrained; do $(RFBOF) run configs/$$name.yaml || exit; done
	$(BIN)/python -m scripts.presets

honesty: $(VENV)/.has-bench  ## Are the estimate and the confidence true?
	$(BIN)/python -m scripts.honesty $(ONLY)

retrieval: $(VENV)/.has-bench  ## Does search find copies, and duplicates only those?
	$(BIN)/python -m scripts.retrieval $(ONLY)

bench: $(VENV)/.has-bench  ## Each path beside its fastest peer.
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m scripts.bench $(ONLY)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rfbof needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-rfbof: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
