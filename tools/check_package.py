"""Install the package as users do, in a new environment outside the checkout, and run it: ``make check-package``."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = "pprcore", "backends", "pprgat"
KERNEL_SOURCES = ".pyx", ".pxd", ".pxi", ".h", ".build"
#: For each extra, a use that needs it.
USES = {
    "torch": "pprgat train demo",
    "tf": "pprgat train demo --backend keras",
    "plot": "pprgat train --edges edges.csv --labels labels.csv --out model --plot curves.png",
    "search": "pprgat search demo",
    "dask": "python -c 'import pprcore.ppr.cluster'",
}


def run(*command: str | Path, folder: Path, scripts: str | Path, status: int = 0) -> str:
    """What the command printed. `scripts` goes first on the PATH."""
    print("$", *command, flush=True)
    env = os.environ | {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
    result = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != status:
        sys.exit(f"{result.stdout}\nThe exit status was {result.returncode}, not {status}")
    return result.stdout


def here(*command: str | Path) -> str:
    return run(*command, folder=ROOT, scripts=sysconfig.get_path("scripts"))


def expect(text: str, printed: str) -> None:
    if text not in printed:
        sys.exit(f"{printed}\nThat does not say {text!r}")


class User:
    """An empty folder with an environment of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        venv.create(folder / "venv", with_pip=True)
        (folder / "edges.csv").write_text("source,target\nann,bo\n")
        (folder / "labels.csv").write_text("id,label\nann,x\nbo,y\n")

    def run(self, *command: str | Path, status: int = 0) -> str:
        return run(*command, folder=self.folder, scripts=self.folder / "venv" / "bin", status=status)

    def install(self, *arguments: str) -> None:
        self.run("pip", "uninstall", "--yes", "pprgat")
        self.run("pip", "install", "--no-compile", "--constraint", ROOT / "requirements" / "run.txt", *arguments)

    def check_ppr(self) -> None:
        expect("predict", self.run("pprgat", "--help"))
        self.run("pprgat", "ppr", "edges.csv", "--out", "ppr.csv")
        expect("ann,ann,0.571", (self.folder / "ppr.csv").read_text())  # 4/7
        (self.folder / "ppr.csv").unlink()

    def check_demo(self) -> None:
        self.check_ppr()
        expect("pprgat on demo: test accuracy", self.run("pprgat", "train", "demo"))


def build(kind: str, folder: Path, *options: str) -> Path:
    # meson-python asks for patchelf, which only bundled libraries need.
    unchecked = "--no-isolation", "--skip-dependency-check"
    here(sys.executable, "-m", "build", f"--{kind}", *unchecked, "--outdir", folder / kind, *options)
    (built,) = (folder / kind).iterdir()
    (ROOT / "dist").mkdir(exist_ok=True)
    return Path(shutil.copy(built, ROOT / "dist"))


def check_contents(wheel: Path) -> None:
    """Beside the compiled modules, it holds what git does, without the kernels' sources."""
    known = here("git", "ls-files", "--cached", "--others", "--exclude-standard", *PACKAGES).splitlines()
    expected = {name for name in known if not name.endswith(KERNEL_SOURCES)}
    expected |= {f"{package}/py.typed" for package in PACKAGES}
    with zipfile.ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if ".dist-info/" not in name and not name.endswith(".so")}
    if found != expected:
        sys.exit(f"{wheel.name} lacks {sorted(expected - found)}, and should not hold {sorted(found - expected)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the wheel, without extras")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The editable install's folder, where the kernels are compiled already.
        wheel = build("wheel", folder, f"-Cbuild-dir=build/cp{sysconfig.get_config_var('py_version_nodot')}")
        check_contents(wheel)
        user = User(folder / "user")
        user.install(str(wheel))
        user.check_ppr()
        for extra, command in USES.items():
            expect(f"`{extra}` extra", user.run(*shlex.split(command), status=1))
        if quick:
            return
        user.install(f"{wheel}[torch]")
        user.check_demo()

        # These two hold the last commit, whatever the working tree does.
        user.install(f"pprgat[torch] @ git+{ROOT.as_uri()}")
        user.check_demo()
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())
        required = project["build-system"]["requires"] + project["project"]["dependencies"]
        user.install("ninja", *(requirement.replace(">=", "==") for requirement in required))
        user.install("--no-build-isolation", f"{build('sdist', folder)}[torch]")
        user.check_demo()


if __name__ == "__main__":
    main()
