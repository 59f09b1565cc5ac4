PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALLED := $(VENV)/.installed

# For the sweeps: make comparison ARGS="data=veri data.root=VeRi" SEEDS=0,1,2 RUNS=outputs/veri
ARGS ?=
SEEDS ?= 0
RUNS ?= outputs/study
SWEEP = $(BIN)/python -m src.train -m seed=$(SEEDS) output_dir="$(RUNS)" $(ARGS)
REPORT = $(BIN)/python -m src.report runs="$(RUNS)" output_dir="$(RUNS)/tables"
PYTEST = OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile
METHODS := baseline,vrcf,voc,dmt,cal,vehiclex,transreid,pven,hrcn
EXPERIMENTS_IN = $(shell cd conf/experiment && ls $(1)/*.yaml | sed 's/.yaml$$//' | paste -sd, -)

.PHONY: install demo test test-all bench lint format wheel-check comparison ablations haze-gap plus-ablations stock

install: $(INSTALLED)

$(INSTALLED): setup.cfg pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/python -m src.train experiment=rvsl

test: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-all: $(INSTALLED)
	$(PYTEST)

bench: $(INSTALLED)
	for part in commands embedding training retrieval mining data footage serving; do $(BIN)/python benchmarks/$$part.py || exit; done

# A failed job stops neither the other jobs nor the report, but make fails in the end.
comparison: $(INSTALLED)
	failed=0; \
	$(SWEEP) experiment=untrained,rvsl,rvsl_f,rvsl_plus || { failed=$$?; [ $$failed = 1 ] || exit $$failed; }; \
	$(SWEEP) experiment=baseline method=$(METHODS) setting=clear,haze,dehaze,all || failed=$$?; \
	$(REPORT) && exit $$failed

ablations: $(INSTALLED)
	$(SWEEP) experiment=rvsl,$(call EXPERIMENTS_IN,ablation); failed=$$?; $(REPORT) && exit $$failed

# A controlled experiment: the ablations and RVSL-F, with training haze that does not cover the test haze.
haze-gap: $(INSTALLED)
	$(SWEEP) control=thin_haze experiment=rvsl,rvsl_f,$(call EXPERIMENTS_IN,ablation); failed=$$?; \
	$(REPORT) && $(BIN)/python benchmarks/terms.py "$(RUNS)" && exit $$failed

plus-ablations: $(INSTALLED)
	$(SWEEP) scale=quick experiment=rvsl_plus,$(call EXPERIMENTS_IN,plus_ablation); failed=$$?; $(REPORT) && exit $$failed

# make stock HIGHWAY=highway/manifest.csv replaces the stock model. Only the manifest's training rows are learnt from.
stock: $(INSTALLED)
	$(BIN)/python -m src.train experiment=stock data=manifest data.root="$(HIGHWAY)" output_dir=outputs/stock
	$(BIN)/python -c "from rvsl.inference.stock import write_stock; write_stock('outputs/stock/checkpoints/best.ckpt')"

# mypy finds a package by its folder's name, so it reads src/ through a link called rvsl.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .mypy_cache/source && ln -sfn ../../src .mypy_cache/source/rvsl
	MYPYPATH=.mypy_cache/source $(BIN)/mypy -p rvsl

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

wheel-check: $(INSTALLED)
	bash .ci/wheel-check $(BIN)/python
