PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-long test-slow test-peers lerobot-loop test-install test-slurm test-browser lint bench bench-compiled compile-check gpu-check demonstrators scene-gap engine-gap results pictures

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Trains a small agent from pixels, scores it and films it. It downloads nothing.
demo: $(INSTALLED)
	$(BIN)/python train.py agent=cqn_as task=drawer_top_close preset=quick wbc=builtin out=demo/runs
	$(BIN)/python evaluate.py runs=demo/runs episodes=10 out=demo/scores

# Tests mostly wait for the compiler. Where JAX still has its older code generator, that one takes far less time.
QUICK_COMPILER = $(shell ls -d .venv/lib/*/site-packages/jaxlib-0.10.* >/dev/null 2>&1 && echo --xla_cpu_use_fusion_emitters=false)
PYTEST = XLA_FLAGS="$(QUICK_COMPILER)" $(BIN)/pytest --numprocesses 2 --dist loadgroup
OPTIONAL := slow or peers or installed or slurm or browser
test: $(INSTALLED)
	$(PYTEST) -m 'not (long or $(OPTIONAL))'

# Whole commands, learning, Warp, servers and programs. CI runs it after `test`.
test-long: $(INSTALLED)
	$(PYTEST) -m 'long and not ($(OPTIONAL))'

# Every task on every engine, runs that are killed twenty times, and the other checks that take minutes.
test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow

# LeRobot brings PyTorch, so each of these environments takes 7 GB. The older release is one that reads v2.1.
PEERS ?= .venv-peers
OLD_PEERS ?= .venv-peers-v2
PEERS_PYTHON ?= python3.12
$(PEERS)/bin/lerobot-eval:
	$(PEERS_PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet 'lerobot[training,diffusion]==0.7.1' --editable . --editable integrations/lerobot
$(OLD_PEERS)/bin/lerobot-train:
	$(PYTHON) -m venv $(OLD_PEERS)
	$(OLD_PEERS)/bin/pip install --quiet lerobot==0.3.3

WITH_PEERS := PEERS=$(abspath $(PEERS)) OLD_PEERS=$(abspath $(OLD_PEERS)) $(BIN)/pytest -s -m peers
test-peers: $(INSTALLED) $(PEERS)/bin/lerobot-eval $(OLD_PEERS)/bin/lerobot-train
	$(WITH_PEERS)

# Exports, trains a small ACT with lerobot-train, and scores it both through our server and with lerobot-eval.
lerobot-loop: $(INSTALLED) $(PEERS)/bin/lerobot-eval
	$(WITH_PEERS) -k whole_loop

PYTHONS ?= python3.11 python3.12
test-install: $(INSTALLED)
	PYTHONS="$(PYTHONS)" $(BIN)/pytest -m installed

# It needs Debian's slurm-wlm, and root.
test-slurm: $(INSTALLED)
	$(BIN)/pytest -s -m slurm

# It needs chromium on the PATH.
test-browser: $(INSTALLED)
	$(BIN)/pytest -m browser

bench: $(INSTALLED)
	$(BIN)/mjxbigym bench

# XLA's compiler for NVIDIA cards needs no card. It is kept apart, so that nothing else finds it.
H100 := .venv/h100
$(H100)/.installed: $(INSTALLED)
	JAX=$$($(BIN)/python -c 'import jax; print(jax.__version__)') && $(BIN)/pip install --quiet --no-deps --upgrade \
		--target $(H100) jax-cuda12-pjrt==$$JAX jax-cuda12-plugin==$$JAX nvidia-cuda-nvcc-cu12==12.9.86
	touch $@

COMPILED := PYTHONPATH=$(abspath $(H100)) JAX_PLATFORMS=cpu $(BIN)/mjxbigym bench suite=compiled
bench-compiled: $(H100)/.installed
	$(COMPILED)

# It fails unless the main job's step fits 24 GB on an H100, and a step of scoring never waits for the host.
compile-check: $(H100)/.installed
	$(COMPILED) 'rows=[compiled_step,compiled_scoring]'

gpu-check: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[cuda]'
	$(BIN)/mjxbigym bench suite=gpu

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

demonstrators: $(INSTALLED)
	$(BIN)/python docs/measure_demonstrators.py

MUJOCO_GL ?= osmesa
scene-gap: $(INSTALLED)
	MUJOCO_GL=$(MUJOCO_GL) $(BIN)/python docs/measure_scene_gap.py

engine-gap: $(INSTALLED)
	$(BIN)/python docs/measure_engine_gap.py

# The commands of docs/results.md.
QUICK := $(BIN)/python train.py -m preset=quick
results: $(INSTALLED)
	$(QUICK) out=results/runs agent=cqn_as,deas,act,diffusion task=drawer_top_close
	$(QUICK) out=results/runs agent=drqv2 task=drawer_top_close seed=1,2,3
	$(QUICK) out=results/runs agent=deas task=reach_target_multi_modal
	$(BIN)/python evaluate.py runs=results/runs episodes=20 out=results/scores
	$(BIN)/python evaluate.py -m runs=results/runs episodes=20 out=results/robustness task=reach_target_multi_modal \
		perturb=none,lighting,colours,cameras,dynamics,pushes
	$(BIN)/python docs/draw_curves.py results docs/curves.png

pictures: $(INSTALLED)
	MUJOCO_GL=$(MUJOCO_GL) $(BIN)/python docs/draw_pictures.py
