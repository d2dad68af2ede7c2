PYTHON ?= python3
PYTEST_ARGS ?=
DEVICE ?= cuda

.PHONY: demo quick install test test-gpu lint bench

demo: .venv-demo/installed
	.venv-demo/bin/jitlap run -w resnet50,bert -b eager,onnxruntime,openvino

quick: .venv-quick/installed
	.venv-quick/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal tests/fast $(PYTEST_ARGS)

install: .venv/installed .venv-servers/installed

test: install
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadscope --no-loadscope-reorder $(PYTEST_ARGS)

# It installs nothing, and uses the compilers that PYTHON has.
test-gpu:
	$(PYTHON) tests/gpu/check.py --device $(DEVICE)

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# ONLY names some of the page's sections.
bench: .venv/installed .venv-optimum/installed
	.venv/bin/pip install --quiet --constraint constraints.txt asv==0.6.6 nncf==3.4.0 polygraphy==0.53.6 onnx-graphsurgeon
	.venv/bin/python benchmarks/page.py $(ONLY)

# optimum-benchmark 0.6 cannot import transformers 5. It gets the same PyTorch.
.venv-optimum/installed: constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet optimum-benchmark==0.6.0 transformers==4.57.6 $$(grep '^torch==' $<)
	touch $@

define NEW_VENV
@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jitlap needs Python 3.11 or later. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)")'
$(PYTHON) -m venv $(@D)
endef
PIP_INSTALL = $(@D)/bin/pip install --quiet --constraint constraints.txt
UV_INSTALL = $(@D)/bin/uv pip install --quiet --python $(@D) --compile-bytecode

.venv-demo/installed: pyproject.toml constraints.txt
	$(NEW_VENV)
	$(PIP_INSTALL) --editable '.[default]'
	touch $@

# uv is quicker, but only pip's settings may lead to a CPU build of PyTorch. timm comes without its torchvision.
.venv/installed: EXTRAS = dev
.venv-quick/installed: EXTRAS = test
.venv/installed .venv-quick/installed: pyproject.toml constraints.txt
	$(NEW_VENV)
	$(PIP_INSTALL) --no-deps uv $(if $(filter dev,$(EXTRAS)),torch timm)
	$(UV_INSTALL) --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

# The object stores that the tests start, whose packages conflict with those of their own clients, and actionlint.
.venv-servers/installed: tests/support/servers.txt
	$(NEW_VENV)
	$(PIP_INSTALL) uv
	$(UV_INSTALL) --requirement $<
	if command -v npm >/dev/null; then npm install --prefix $(@D) --silent --no-audit --no-fund --ignore-scripts azurite@3.35.0; fi
	if command -v micromamba >/dev/null; then micromamba create --quiet --yes --prefix $(abspath $(@D))/conda --channel conda-forge actionlint; fi
	touch $@
