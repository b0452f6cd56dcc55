#!/usr/bin/env bash
# setup.sh run|test|lint|peers BUILD [CMAKE FLAGS...]
# Gets what that job lacks, and configures BUILD. As root on Debian or Ubuntu it installs packages.
# Otherwise it changes nothing outside BUILD: CMake downloads the libraries at pinned versions.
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
  ln -sf "$deps/$name"/bin/{cmake,ctest} "$deps/bin"
}

# python_environment NAME REQUIREMENT...
python_environment() {
  local folder=$deps/$1
  shift
  [[ $(cat "$folder/holds" 2>/dev/null) == "$*" ]] && return
  python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
  echo "$*" >"$folder/holds"
}

set_up_linters() {
  local wanted=(ruff==0.17.8 mypy==2.5.0) tool
  have clang-tidy-22 && have clang-format-22 || wanted+=('clang-format==22.*' 'clang-tidy==22.*')
  python_environment lint "${wanted[@]}"
  for tool in ruff mypy clang-format clang-tidy; do
    ln -sf "$(command -v "$tool-22" || echo "$deps/lint/bin/$tool")" "$deps/bin/$tool"
  done
}

packages=(ca-certificates g++ make cmake ninja-build libfmt-dev libcxxopts-dev nlohmann-json3-dev
  libhwy-dev zlib1g-dev)
if [[ $job != run ]]; then
  packages+=(python3 python3-pip python3-venv libgtest-dev libbenchmark-dev librapidcheck-dev
    libopenmpi-dev openmpi-bin python3-jsonschema chromium)
fi
if [[ $job == lint ]]; then packages+=(clang-format-22 clang-tidy-22 libomp-dev clang libclang-rt-dev); fi
install_packages "${packages[@]}"

have "${CXX:-c++}" || { echo "error: a C++20 compiler is needed (g++ 11 or later)" >&2 && exit 1; }
has_new_cmake || download_cmake
case $job in
  test) if have nvcc || [[ -x /usr/local/cuda/bin/nvcc ]]; then scripts/get-cutlass.sh "$deps/cutlass"; fi ;;
  lint) set_up_linters ;;
  peers) python_environment peers torch transformers safetensors numpy ;;
esac

# `run` needs no test library, so on its own it leaves the tests out.
flags=()
if [[ ! -f $build/CMakeCache.txt ]]; then
  if have ninja; then flags+=(-G Ninja); fi
  if [[ $job == run ]]; then flags+=(-DRINGBENCH_TESTS=OFF); fi
fi
if [[ $job != run ]]; then flags+=(-DRINGBENCH_TESTS=ON); fi
cmake -S . -B "$build" "${flags[@]}" "$@" >"$build/configure.log" || { cat "$build/configure.log" && exit 1; }
grep -- '-- ringbench' "$build/configure.log"
