project(
  'pprgat', 'c', 'cython',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

subdir('pprcore/kernels')

caches = ['__pycache__']
foreach folder : ['kernels', 'torch', 'torch/triton_kernels', 'tf', 'cli', 'datasets', 'reading']
  caches += folder / '__pycache__'
endforeach

foreach package : ['pprcore', 'backends', 'pprgat']
  install_subdir(
    package,
    install_dir: py.get_install_dir(),
    install_tag: 'python-runtime',
    exclude_files: package == 'pprcore' ? kernel_sources : [],
    exclude_directories: caches,
  )
endforeach
