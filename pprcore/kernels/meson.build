fs = import('fs')

if meson.get_compiler('c').get_argument_syntax() != 'gcc'
  error('The kernels use the vector extensions of GCC and Clang: build with one of those.')
endif

checked = get_option('bounds_checks') ? 'True' : 'False'
directives = [
  '-Xboundscheck=' + checked, '-Xwraparound=False', '-Xinitializedcheck=' + checked, '-Xcdivision=True',
  '-I', meson.current_source_dir(),
]

# One source, one module per instruction set; kernels/__init__.py chooses at import.
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx2', '-mfma', '-mavx512f', '-mavx512vl', '-mavx512dq', '-mavx512bw'],
  }
endif

# The push must give the same bits on every machine, so it may not contract. Its loops run out of
# registers when they are inlined into one function, and those with conditions vectorise only if nothing traps.
kernels = {'push': ['-ffp-contract=off', '-fno-inline', '-fno-trapping-math'], 'attention': ['-ffp-contract=fast']}

foreach kernel, kernel_flags : kernels
  foreach instruction_set, flags : instruction_sets
    name = '_@0@_@1@'.format(kernel, instruction_set)
    py.extension_module(
      name,
      fs.copyfile(kernel + '.pyx', name + '.pyx'),
      c_args: flags + kernel_flags + ['-fno-strict-aliasing'],
      cython_args: directives,
      install: true,
      subdir: 'pprcore/kernels',
    )
  endforeach
endforeach

# These wait on memory, so one build is enough.
foreach kernel : ['batch', 'curves']
  name = '_@0@_baseline'.format(kernel)
  py.extension_module(
    name,
    fs.copyfile(kernel + '.pyx', name + '.pyx'),
    c_args: ['-fno-strict-aliasing'],
    cython_args: directives,
    install: true,
    subdir: 'pprcore/kernels',
  )
endforeach
