project(
  'pprgat', 'c', 'cython',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

subdir('pprcore/kernels')

# install_subdir takes no patterns, so Python lists what stays out: caches, kernel sources and stray files.
shipped = ['.py', '.pyi', '.typed', '.toml', '.sha256']
list_others = '''
import pathlib, sys
root = pathlib.Path(sys.argv[1])
for path in root.rglob("*"):
    if path.is_file() and (path.suffix not in sys.argv[2:] or path.name.startswith(".")):
        print(path.relative_to(root))
'''

foreach package : ['pprcore', 'backends', 'pprgat']
  others = run_command(py, '-c', list_others, meson.current_source_dir() / package, shipped, check: true)
  install_subdir(
    package,
    install_dir: py.get_install_dir(),
    install_tag: 'python-runtime',
    exclude_files: others.stdout().splitlines(),
  )
endforeach
