# A front door to CMake. Each target first installs what it lacks (scripts/setup.sh).
# Not from the environment, where conda's compilers set it to the machine's name.
BUILD = build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
export PATH := $(abspath $(BUILD))/deps/bin:$(PATH)
MAKEFLAGS += --no-print-directory

# $(call build,WHAT TO SET UP,TARGETS)
build = scripts/setup.sh $(1) $(BUILD) $(CMAKE_FLAGS) && cmake --build $(BUILD) -j $(JOBS) --target $(2)

.PHONY: all run test install package sanitize lint format bench peers installs frameworks conformance launchers gpu-check clean

all:
	@$(call build,test,binaries)

run:
	@$(call build,run,ringbench)
	$(BUILD)/ringbench validate
	$(BUILD)/ringbench sweep --config quick-sweep
	$(BUILD)/ringbench advise --gpu-count 8 --max-length 128k

# PyTorch downloads while the compiler runs. The pipe carries nothing: unlike `&`, it lets Ctrl-C
# reach both sides. If the download fails, tests/impl/run.sh deals with that.
test:
	@scripts/setup.sh test $(BUILD) $(CMAKE_FLAGS)
	@scripts/setup.sh torch $(BUILD) >&2 | cmake --build $(BUILD) -j $(JOBS) --target all
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --timeout 900
	@grep -h '^no CUTLASS' $(BUILD)/Testing/Temporary/LastTest.log | sed 's/^/Calibration was skipped: /'
	@grep -h '^no PyTorch' $(BUILD)/Testing/Temporary/LastTest.log | sed 's/^/tests\/impl was skipped: /;q'

install:
	@$(call build,install,ringbench)
	cmake --install $(BUILD) --prefix "$(PREFIX)"

package:
	@$(call build,install,ringbench)
	cd $(BUILD) && cpack

# A build of its own, with clang. FUZZ is the fuzzer's effort (tests/fuzz/run.sh).
sanitize: export PATH := $(abspath $(BUILD))/sanitize/deps/bin:$(PATH)
sanitize:
	@scripts/setup.sh sanitize $(BUILD)/sanitize $(CMAKE_FLAGS)
	cmake --build $(BUILD)/sanitize -j $(JOBS)
	tests/sanitize.sh $(BUILD)/sanitize $(JOBS)
	RINGBENCH_BUILD=$(BUILD)/sanitize tests/fuzz/run.sh $(FUZZ)

lint format:
	@scripts/setup.sh lint $(BUILD) $(CMAKE_FLAGS)
	scripts/lint.sh $@ $(BUILD) $(JOBS)

bench:
	@$(call build,test,ringbench ringbench-bench)
	OMP_WAIT_POLICY=passive $(BUILD)/ringbench-bench
	python3 tests/benchmarks/targets.py $(BUILD)/ringbench

peers:
	@$(call build,peers,ringbench)
	$(BUILD)/deps/peers/bin/python tests/peers/real_model.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/peers/autograd.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/peers/dense_masks.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/peers/false_alarms.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/peers/check_pytorch.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/peers/masks_and_caches.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/peers/planted_bugs.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/peers/planted_functions.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/peers/model_sizes.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/peers/saved_activations.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/benchmarks/impl_overhead.py $(BUILD)/ringbench
	$(BUILD)/deps/peers/bin/python tests/peers/speed.py $(BUILD)/ringbench

# Installs the Python package with pip in each of three ways, compiling it every time.
installs:
	@scripts/setup.sh torch $(BUILD)
	CMAKE_ARGS="$(CMAKE_FLAGS)" $(BUILD)/deps/torch/bin/python -m pytest tests/package/full_installs.py $(PYTEST_FLAGS)

# Gives each framework the settings that `advise` prints. FRAMEWORKS="megatron trl" picks some, and
# PYTHON=PATH names a Python 3.12, which is otherwise found or downloaded.
frameworks: export FRAMEWORKS ?= $(basename $(notdir $(wildcard tests/peers/frameworks/*.txt)))
frameworks:
	$(if $(strip $(FRAMEWORKS)),,$(error FRAMEWORKS names no framework))
	@$(call build,frameworks,ringbench)
	@status=0; for name in $(FRAMEWORKS); do \
	  $(BUILD)/deps/frameworks/$$name/bin/python tests/peers/frameworks/check_$$name.py $(BUILD)/ringbench || status=1; \
	done; exit $$status

# Runs the conformance suite on each built-in adapter, and rewrites results/conformance.md.
# DEVICE=cuda also needs the libraries' own kernels in $(BUILD)/deps/conformance.
conformance: DEVICE = cpu
conformance:
	@$(call build,conformance,ringbench)
	$(BUILD)/deps/conformance/bin/python tests/peers/libraries/conformance.py $(BUILD)/ringbench \
	  $(BUILD)/conformance --device $(DEVICE)

# Real Slurm, MPICH and torchrun. It needs root. PYTEST_FLAGS="-k Srun" picks some of the tests.
launchers:
	@$(call build,launchers,binaries)
	tests/launchers/run.sh $(BUILD) $(PYTEST_FLAGS)

# A prebuilt binary (BINARY=PATH, or one copied into $(BUILD)) needs no compiler. The `kernels` stage
# is built with the test libraries. Where they are missing and cannot be fetched, it says so.
BINARY ?= $(if $(wildcard $(BUILD)/CMakeCache.txt),,$(wildcard $(BUILD)/ringbench))
gpu-check:
ifeq ($(BINARY),)
	@{ grep -qs RINGBENCH_TESTS:BOOL=ON $(BUILD)/CMakeCache.txt && test -f $(BUILD)/CTestTestfile.cmake; } || \
	  scripts/setup.sh gpu-check $(BUILD) $(CMAKE_FLAGS) || \
	  scripts/setup.sh run $(BUILD) $(CMAKE_FLAGS) -DRINGBENCH_TESTS=OFF
	@cmake --build $(BUILD) -j $(JOBS) --target ringbench \
	  $$(cmake --build $(BUILD) --target help | grep -o ringbench-kernel-check | sort -u)
endif
	scripts/gpu-check.sh $(or $(BINARY),$(BUILD)/ringbench) $(OUT)

clean:
	rm -rf $(BUILD)
