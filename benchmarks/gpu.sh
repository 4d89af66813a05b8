#!/usr/bin/env bash
# Builds with plain meson, runs the GPU tests, then compares with PyG. It needs no network and installs nothing.
# "tests" or "compare" as the argument runs one half. TRITON_INTERPRET=1 rehearses on the CPU.
set -euo pipefail
cd "$(dirname "$0")/.."

part="${1:-both}"
[[ $part =~ ^(both|tests|compare)$ ]] || { echo "usage: $0 [tests|compare]" >&2; exit 2; }
python="${PYTHON:-python3}"
build="$PWD/build/gpu"
scripts="$("$python" -c 'import sysconfig; print(sysconfig.get_path("scripts"))')"
export PATH="$scripts:$PATH" PYTHONPATH="$PWD:$build/site${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1

# Without a GPU the tests would skip, and that must not look like a pass.
"$python" -c '
import os, sys, torch, triton
print(f"torch {torch.__version__}, Triton {triton.__version__}")
if not (torch.cuda.is_available() or os.environ.get("TRITON_INTERPRET") == "1"):
    sys.exit("There is no CUDA GPU. TRITON_INTERPRET=1 rehearses on the CPU.")'

meson=("$python" -m mesonbuild.mesonmain)
mkdir -p "$build"
{
    "${meson[@]}" setup --reconfigure "$build" --prefix "$build" -Dpython.{plat,pure}libdir="$build/site" &&
        "${meson[@]}" install -C "$build"
} >"$build.log" 2>&1 || { cat "$build.log"; exit 1; }

status=0
if [[ $part != compare ]]; then
    "$python" -m pytest -q --tb=short --disable-warnings --noconftest tests/backends/torch/test_{triton,cuda}.py || status=1
fi
if [[ $part != tests ]]; then
    "$python" -m benchmarks.reports.gpu || status=1
fi
exit $status
