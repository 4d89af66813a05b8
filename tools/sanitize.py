"""Run the kernels' tests with Cython's bounds checks and AddressSanitizer on: ``make sanitize``.

Needs Linux and GCC. Arguments go to pytest, in place of the kernels' test files.
"""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "sanitize"
OPTIONS = "-Dbounds_checks=true", "-Db_sanitize=address", "-Doptimization=1", "-Dc_args=-g1"
PARTS = (
    "graph/test_graph.py",
    "ppr/test_push.py",
    "ppr/test_auto.py",
    "ppr/test_seeds.py",
    "ppr/test_related.py",
    "neighbors",
    "kernels/test_fused.py",
    "_helpers",
)
TESTS = [f"tests/pprcore/{part}" for part in PARTS]
# Python leaves memory to the system at exit, and a failed allocation must become a MemoryError.
ASAN_OPTIONS = "detect_leaks=0:allocator_may_return_null=1"


def output(*command: str | Path, env: dict[str, str] | None = None) -> str:
    return subprocess.check_output(command, cwd=ROOT, env=env, text=True).strip()


def build() -> Path:
    """Make an environment with the checked kernels that borrows this one's other packages; return its Python."""
    home = BUILD / "venv"
    venv.create(home, clear=True, symlinks=True)
    packages = Path(sysconfig.get_path("platlib", "venv", {"platbase": str(home)}))
    # Python does not run the .pth files of a borrowed folder, so the editable install stays out.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
    env = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    place = f"-Dpython.platlibdir={packages}"
    for step in (["setup", "--reconfigure", *OPTIONS, place], ["install", "--quiet", "-C"]):
        subprocess.run(["meson", *step, BUILD / "meson"], cwd=ROOT, env=env, check=True)
    return home / "bin" / "python"


def main() -> None:
    python = build()
    # Python itself is not sanitized, so the runtime must load first; it looks for the C++ runtime only then.
    runtimes = (output("gcc", f"-print-file-name={name}") for name in ("libasan.so", "libstdc++.so.6"))
    env = os.environ | {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": ASAN_OPTIONS}
    probe = "from pprcore import kernels; print(kernels.push.__file__, *kernels.SUPPORTED, sep='\\n')"
    module, *instruction_sets = output(python, "-c", probe, env=env).splitlines()
    if not Path(module).is_relative_to(BUILD):
        sys.exit(f"{module} hides the checked kernels. Remove it")

    failed = []
    for name in instruction_sets:
        print(f"\nThe {name} build", flush=True)
        # Tests that choose a build run in its turn. A forked child can hang on a lock of the sanitizer's allocator.
        others = " or ".join(word for word in [*instruction_sets, "fork"] if word != name)
        # A fault ends the process, and pytest's default capture would take the report with it.
        command = [
            str(python),
            "-m",
            "pytest",
            "-q",
            "--capture=sys",
            "-k",
            f"not ({others})",
            *(sys.argv[1:] or TESTS),
        ]
        if subprocess.run(command, cwd=ROOT, env=env | {"PPRCORE_ISA": name}).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
