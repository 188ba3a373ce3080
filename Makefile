PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet
NATIVE_SOURCES := $(shell find csrc -type f)

.PHONY: demo test lint format install-check gpu-check clean

demo: .venv/built
	$(BIN)/python examples/demo.py matches.png

# Every test on OpenCV 5, then those that use OpenCV's interfaces again on OpenCV 4.
test: .venv/built .venv/tools
	$(BIN)/python -m pytest -q
	PYTHONPATH=$(CURDIR)/.venv/opencv4 $(BIN)/python -m pytest -q -k "not _kernel.py and not training"

lint: .venv/built .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

format: .venv/tools
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE_SOURCES)

# Installs from a git URL as a user without nvcc or PyTorch would, and runs it elsewhere.
install-check:
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; mkdir "$$folder/source"; \
	cp -r .gitignore CMakeLists.txt LICENSE README.md pyproject.toml csrc cvlearnedkp "$$folder/source"; \
	cd "$$folder"; git -C source init -q; git -C source add .; \
	git -C source -c user.name=check -c user.email= commit -qm Check; \
	$(PYTHON) -m venv env; \
	SKBUILD_CMAKE_DEFINE=CVLEARNEDKP_CUDA=OFF \
	  env/bin/pip install --quiet "cvlearnedkp[headless,demo] @ git+file://localhost$$PWD/source"; \
	env/bin/python "$(CURDIR)/examples/demo.py" matches.png; \
	env/bin/cvlearnedkp info | grep "no CUDA kernels"

# Offline, in the current environment. docs/cuda.md lists what it needs.
KERNEL_TESTS := -m pytest -q -m gpu tests/test_centroid_kernel.py \
  tests/test_hypercolumn_kernel.py tests/test_pruning_kernel.py
gpu-check:
	CUDAARCHS=native SKBUILD_CMAKE_DEFINE=CVLEARNEDKP_CUDA=ON \
	  $(PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation --editable .
	$(PYTHON) -c "import cvlearnedkp; cvlearnedkp.create_detector(device='cuda')"
	$(PYTHON) $(KERNEL_TESTS) tests/test_cuda_engine.py
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 \
	  compute-sanitizer --tool memcheck --error-exitcode 1 $(PYTHON) $(KERNEL_TESTS)
	compute-sanitizer --tool racecheck --error-exitcode 1 $(PYTHON) $(KERNEL_TESTS)
	$(PYTHON) -m benchmarks.gpu $(GPU_BENCHMARK)

clean:
	rm -rf .venv build dist results matches.png

.venv/built: pyproject.toml CMakeLists.txt $(NATIVE_SOURCES)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Building cvlearnedkp; this takes a minute or two."
	$(PIP) --editable ".[headless,demo]"
	touch $@

# The stitching package goes in without its requirements, which would replace our OpenCV.
.venv/tools: requirements-dev.txt | .venv/built
	$(PIP) --requirement requirements-dev.txt
	$(PIP) --no-deps stitching==0.7.0
	$(PIP) --no-deps --upgrade --target .venv/opencv4 "opencv-contrib-python-headless==4.14.*"
	touch $@
