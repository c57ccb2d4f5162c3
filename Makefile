PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-slow lint pictures

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Trains a small agent from pixels, scores it and films it. It downloads nothing.
demo: $(INSTALLED)
	$(BIN)/python train.py agent=cqn_as task=drawer_top_close preset=quick wbc=builtin out=demo/runs
	$(BIN)/python evaluate.py runs=demo/runs episodes=10 out=demo/scores

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# The demonstrators on all 100 evaluation seeds, and whole episodes and training on the MJX engines.
test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

pictures: $(INSTALLED)
	$(BIN)/python docs/draw_pictures.py
