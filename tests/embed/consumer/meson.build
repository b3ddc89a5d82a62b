project('consumer', 'c', 'cpp', default_options: 'cpp_std=c++17')
kiln = dependency('kiln')
executable('consumer', 'main.c', dependencies: kiln, install: true)

kernel_headers = custom_target('kernel_headers', output: 'kernel_headers.h', depfile: 'kernel_headers.d',
  command: [find_program('kiln'), 'embed', meson.current_source_dir() / 'kernels', '--name', 'kernel_headers',
    '-o', '@OUTPUT@', '--depfile', '@DEPFILE@'])
executable('embedding', 'main.cpp', kernel_headers, dependencies: kiln)
