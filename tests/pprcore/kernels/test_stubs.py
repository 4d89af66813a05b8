import shutil
from pathlib import Path

from processes import python

from pprcore import kernels

SOURCES = Path(__file__).parents[3] / "pprcore" / "kernels"


def test_each_kernel_matches_its_stub(tmp_path, monkeypatch):
    """stubtest wants a stub of the module's own name, so each gets copied to that of the loaded build."""
    names = []
    for source in SOURCES.glob("*.pyx"):
        built = Path(shutil.copy(getattr(kernels, source.stem).__file__, tmp_path))
        names.append(built.name.split(".")[0])
        shutil.copy(source.with_suffix(".pyi"), tmp_path / f"{names[-1]}.pyi")
    monkeypatch.chdir(tmp_path)
    Path("cythons_own.txt").write_text(r".*\.__(test|reduce_cython|setstate_cython)__")
    Path("mypy.ini").write_text("[mypy]\nignore_missing_imports = True\n")
    arguments = [*names, "--allowlist", "cythons_own.txt", "--mypy-config-file", "mypy.ini"]
    printed = python(f"from mypy import stubtest; stubtest.test_stubs(stubtest.parse_options({arguments}))")
    assert f"no issues found in {len(names)} modules" in printed, printed
