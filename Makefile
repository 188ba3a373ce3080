PYTHON ?= python$(file < .python-version)
BIN := .venv/bin
# Few of the installed modules are ever imported, so compiling them all would waste a minute.
PIP := $(BIN)/pip install --quiet --no-compile
# Those that are must be cached, or each process spends seconds on compiling PyTorch again.
unexport PYTHONDONTWRITEBYTECODE
NATIVE_SOURCES := $(shell find csrc -type f)

.PHONY: demo test test-opencv5 test-opencv4 lint format install-check sanitize arm-check gpu-check clean

demo: .venv/built
	$(BIN)/python examples/demo.py matches.png

# Every test on OpenCV 5, then those that use OpenCV's interfaces again on OpenCV 4.
test: test-opencv5 test-opencv4

test-opencv5: .venv/built .venv/tools
	$(BIN)/python -m pytest -q

test-opencv4: .venv/built .venv/tools
	PYTHONPATH=$(CURDIR)/.venv/opencv4 $(BIN)/python -m pytest -q \
	  -k "not (_kernel or training or speed or cuda_engine or nothing_lost or processes or limits)"

lint: .venv/built .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

format: .venv/tools
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE_SOURCES)

install-check:
	.ci/install

sanitize: .venv/built .venv/tools
	.ci/sanitize

# Compiles and links the extension for 64-bit Arm. Nothing runs it.
FOR_ARM := CMAKE_SYSTEM_NAME=Linux;CMAKE_SYSTEM_PROCESSOR=aarch64
arm-check: .venv/built
	CXX=aarch64-linux-gnu-g++ CXXFLAGS=-O1 \
	  SKBUILD_CMAKE_DEFINE="CVLEARNEDKP_CUDA=OFF;CVLEARNEDKP_STRICT=ON;$(FOR_ARM)" \
	  $(BIN)/pip wheel --quiet --no-deps -Ccmake.build-type=None --wheel-dir build/arm .

# Offline, in the current environment. docs/cuda.md lists what it needs.
KERNEL_TESTS := -m pytest -q -m gpu tests/test_centroid_kernel.py \
  tests/test_hypercolumn_kernel.py tests/test_pruning_kernel.py
gpu-check: PYTHON = python3
gpu-check:
	CUDAARCHS=native SKBUILD_CMAKE_DEFINE=CVLEARNEDKP_CUDA=ON \
	  $(PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation \
	  --ignore-requires-python --editable .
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
