#!/usr/bin/env bash
# setup.sh run|install|test|sanitize|lint|peers|frameworks|conformance|launchers|gpu-check BUILD [CMAKE FLAGS...]
# Gets what that job lacks, and configures BUILD. As root on Debian or Ubuntu it installs packages.
# Otherwise it changes nothing outside BUILD: CMake downloads the libraries at pinned versions.
#
# setup.sh torch BUILD only makes the environment of tests/impl, so it can run beside a build.
set -euo pipefail
job=$1 build=$2
shift 2
cd "$(dirname "$0")/.."
mkdir -p "$build/deps/bin"
deps=$(realpath "$build/deps")
PATH=$deps/bin:$PATH

have() { command -v "$1" >/dev/null; }
installed() { [[ $(dpkg-query -W -f '${Status}' "$1" 2>/dev/null) == *'ok installed' ]]; }

# A package that this release does not carry is left to the download.
install_packages() {
  [[ $(id -u) == 0 ]] && have apt-get || return 0
  local missing=() available=() package
  for package in "$@"; do installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  apt-get update -qq || echo "warning: the package lists could not be updated" >&2
  for package in "${missing[@]}"; do
    if apt-get install -s "$package" >/dev/null 2>&1; then available+=("$package"); fi
  done
  ((${#available[@]})) || return 0
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${available[@]}" ||
    echo "warning: could not install ${available[*]}" >&2
}

# unpack_packages NAME PACKAGE...
# Unpacks Debian's packages, and what they need that is missing, into a folder. Installing them would
# start their services, write to /etc and could change which MPI is the default.
unpack_packages() {
  local folder=$deps/$1 needed archive
  shift
  [[ $(cat "$folder/holds" 2>/dev/null) == "$*" ]] && return
  [[ $(id -u) == 0 ]] && have apt-get ||
    { echo "error: \`make $job\` needs root on Debian or Ubuntu" >&2 && exit 1; }
  apt-get update -qq || echo "warning: the package lists could not be updated" >&2
  needed=$(apt-get install -s --reinstall --no-install-recommends "$@" | awk '/^Inst/ { print $2 }')
  rm -rf "$folder"
  mkdir -p "$folder/archives"
  (cd "$folder/archives" && xargs apt-get download -qq <<<"$needed")
  for archive in "$folder"/archives/*.deb; do dpkg --extract "$archive" "$folder"; done
  rm -r "$folder/archives"
  echo "$*" >"$folder/holds"
}

has_new_cmake() {
  have cmake && printf '3.22\n%s\n' "$(cmake --version | grep -oE '[0-9]+\.[0-9]+' | head -1)" | sort -CV
}

download_cmake() {
  local name url
  name=cmake-3.28.6-linux-$(uname -m)
  url=${RINGBENCH_MIRROR:-https://github.com/Kitware/CMake/releases/download/v3.28.6}/$name.tar.gz
  echo "Downloading $url"
  if [[ -f $url ]]; then cat "$url"; elif have curl; then curl -fsSL "$url"; else wget -qO- "$url"; fi |
    tar -xz -C "$deps" || { echo "error: CMake 3.22 or later is needed, and could not be downloaded" >&2 && exit 1; }
  ln -sf "$deps/$name"/bin/{cmake,cpack,ctest} "$deps/bin"
}

# python_environment NAME REQUIREMENT...
python_environment() {
  local folder=$deps/$1
  shift
  [[ $(cat "$folder/holds" 2>/dev/null) == "$*" ]] && return
  python3 -m venv "$(realpath "$folder")" &&
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" &&
    echo "$*" >"$folder/holds"
}

mapfile -t test_requirements < <(grep '^[^#]' tests/requirements.txt)

set_up_pytest() { python_environment pytest "${test_requirements[@]}"; }

# uv unpacks large packages several times as fast as pip, and links them from its cache. If it finds
# no Python of the version that it is asked for, it downloads one.
uv=$deps/uv/bin/uv
set_up_uv() {
  python_environment uv uv==0.14.0
  export UV_CACHE_DIR=${UV_CACHE_DIR:-$deps/uv-cache} UV_PYTHON_INSTALL_DIR=$deps/uv-python
}

# The tests expect one PyTorch everywhere, so this environment takes a Python for which the pins
# have wheels. Without bytecode, every import of PyTorch would take more than twice as long.
set_up_torch() {
  local folder=$deps/torch wanted=(torch==2.16.0 "${test_requirements[@]}")
  [[ $(cat "$folder/holds" 2>/dev/null) == "${wanted[*]}" ]] && return
  echo "Installing ${wanted[0]} in $folder, which takes 6 GB"
  rm -f "$folder/holds"
  set_up_uv
  "$uv" venv --quiet --no-project --allow-existing --python '>=3.11,<3.15' "$folder"
  "$uv" pip install --quiet --compile-bytecode --python "$folder" "${wanted[@]}"
  echo "${wanted[*]}" >"$folder/holds"
}

set_up_linters() {
  local wanted=(ruff==0.17.8 mypy==2.5.0) tool
  have clang-tidy-22 && have clang-format-22 || wanted+=('clang-format==22.*' 'clang-tidy==22.*')
  python_environment lint "${wanted[@]}"
  for tool in ruff mypy clang-format clang-tidy; do
    ln -sf "$(command -v "$tool-22" || echo "$deps/lint/bin/$tool")" "$deps/bin/$tool"
  done
}

# Each of $FRAMEWORKS has an environment of its own, since they pin different versions of the same
# packages. Megatron-LM needs Python 3.12.
set_up_frameworks() {
  local name
  set_up_uv
  for name in $FRAMEWORKS; do
    "$uv" venv --quiet --allow-existing --python "${PYTHON:-3.12}" "$deps/frameworks/$name"
    "$uv" pip install --quiet --python "$deps/frameworks/$name" -r "tests/peers/frameworks/$name.txt"
    # A server depends on many gigabytes of GPU kernels, so it is installed without them.
    if [[ -f tests/peers/frameworks/$name.no-deps ]]; then
      "$uv" pip install --quiet --python "$deps/frameworks/$name" --no-deps -r "tests/peers/frameworks/$name.no-deps"
    fi
  done
}

# Every rank imports its library anew, so the bytecode is compiled here.
set_up_conformance() {
  local folder=$deps/conformance
  set_up_uv
  "$uv" venv --quiet --no-project --allow-existing --python "${PYTHON:->=3.11}" "$folder"
  "$uv" pip install --quiet --compile-bytecode --python "$folder" -r tests/peers/libraries/requirements.txt
}

if [[ $job == torch ]]; then
  set_up_torch
  exit
fi

packages=(ca-certificates g++ make cmake ninja-build libfmt-dev libcxxopts-dev nlohmann-json3-dev
  libhwy-dev zlib1g-dev rapidjson-dev)
mpi=(libopenmpi-dev openmpi-bin)
testing=(python3 python3-pip python3-venv libgtest-dev libbenchmark-dev librapidcheck-dev "${mpi[@]}")
case $job in
  install) have mpicxx || packages+=("${mpi[@]}") ;;
  test) packages+=("${testing[@]}" chromium zsh fish) ;;
  sanitize) packages+=(python3 python3-venv clang-22 libclang-rt-22-dev libomp5) ;;
  lint) packages+=("${testing[@]}" clang-format-22 clang-tidy-22) ;;
  launchers) packages+=("${testing[@]}" iproute2) ;;
  peers | frameworks | conformance | gpu-check) packages+=("${testing[@]}") ;;
esac
install_packages "${packages[@]}"

if [[ $job == sanitize ]]; then
  have clang++-22 || install_packages clang libclang-rt-dev
  export CXX=${SANITIZE_CXX:-$(command -v clang++-22 || echo clang++)}
fi
have "${CXX:-c++}" || { echo "error: there is no ${CXX:-c++}; it must know C++20 (g++ 11 or later, or clang 22)" >&2 && exit 1; }
has_new_cmake || download_cmake
case $job in
  test)
    if have nvcc || [[ -x /usr/local/cuda/bin/nvcc ]]; then
      scripts/get-cutlass.sh "$deps/cutlass"
      scripts/get-nccl-header.sh "$deps/nccl"
    fi
    # `make` and `make bench` share this job, and can do without the packages.
    set_up_pytest || echo "warning: the Python tests will fail without tests/requirements.txt" >&2
    ;;
  sanitize)
    # This build lies inside the main one, and shares its environment if there is one.
    if [[ -d $build/../deps/pytest && ! -e $deps/pytest ]]; then
      ln -sfn ../../deps/pytest "$deps/pytest"
    fi
    set_up_pytest
    ;;
  lint) set_up_linters ;;
  peers) python_environment peers torch transformers peft diffusers safetensors numpy ring-attention-pytorch ;;
  frameworks) set_up_frameworks ;;
  conformance) set_up_conformance ;;
  launchers)
    unpack_packages launchers slurm-wlm slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge \
      mpich libmpich12 libmpich-dev
    set_up_pytest
    python_environment torchrun torch numpy
    ;;
esac

# `run` and `install` need no test library, so on their own they leave the tests out.
flags=()
if [[ ! -f $build/CMakeCache.txt ]]; then
  if have ninja; then flags+=(-G Ninja); fi
  flags+=(-DRINGBENCH_TESTS=OFF)
fi
case $job in
  run | install) ;;
  # Any version of LLVM's OpenMP will do, and Debian lets only one be installed.
  sanitize) flags+=(-DRINGBENCH_SANITIZE=ON -DRINGBENCH_CUDA=OFF -DCMAKE_BUILD_TYPE=None
    -DOpenMP_CXX_FLAGS=-fopenmp -DOpenMP_CXX_LIB_NAMES=omp
    "-DOpenMP_omp_LIBRARY=$("$CXX" -print-file-name=libomp.so.5)") ;;
  *) flags+=(-DRINGBENCH_TESTS=ON) ;;
esac
cmake -S . -B "$build" "${flags[@]}" "$@" >"$build/configure.log" || { cat "$build/configure.log" && exit 1; }
grep -- '-- ringbench' "$build/configure.log"
