project('kiln', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-DKILN_VERSION="@0@"'.format(meson.project_version()), language: 'c')

# The library needs no CUDA header, but NVTX ranges, the tests and the examples do.
toolkit_headers = get_option('toolkit_headers')
cuda_headers = declare_dependency(compile_args: ['-isystem' + toolkit_headers])
public_include = include_directories('include')

subdir('lib')
subdir('tools')
subdir('tests')
subdir('bench')
subdir('examples')
