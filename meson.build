project('kiln', 'c',
  version: '0.2.0',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-DKILN_VERSION="@0@"'.format(meson.project_version()), language: 'c')
if get_option('assertions')
  add_project_arguments('-DKILN_ASSERTIONS=1', language: 'c')
endif
public_include = include_directories('include')

# The library needs no CUDA header, but NVTX ranges, the tests and the examples do.
toolkit_headers = get_option('toolkit_headers')
if toolkit_headers == ''
  toolkit_headers = run_command('sh', files('tools/find-cuda-headers.sh'), check: false).stdout().strip()
endif
# Naming the compiler's own directory would break its #include_next.
cuda_headers = declare_dependency(
  compile_args: toolkit_headers in ['', '/usr/include'] ? [] : ['-isystem' + toolkit_headers])

subdir('lib')
subdir('tools')
subdir('packaging')

# Whatever uses the library needs the worker built too. An empty header is the one way for a dependency to say so.
worker_built = custom_target('kiln-worker-built', output: 'kiln-worker-built.h', command: 'true', capture: true,
  depends: kiln_worker)
kiln_dep = declare_dependency(include_directories: public_include, sources: worker_built,
  link_with: get_option('default_library') == 'static' ? kiln_static : kiln_shared)
meson.override_dependency('kiln', kiln_dep)

tests_option = get_option('tests').disable_auto_if(meson.is_subproject()).require(toolkit_headers != '',
  error_message: 'found no cuda.h; set CUDA_HOME or -Dtoolkit_headers, or run tools/test.sh, which fetches it')
cmocka = dependency('cmocka', required: tests_option)
with_tests = cmocka.found() and add_languages('cpp', native: false, required: tests_option)
subdir('python')
if with_tests
  subdir('tests')
  subdir('bench')
endif
if with_tests or not meson.is_subproject()
  subdir('examples')
endif
if with_tests
  subdir('tests/examples')
endif

summary({'CUDA headers': toolkit_headers == '' ? 'none' : toolkit_headers, 'Tests and benchmarks': with_tests,
  'Python package': with_python}, bool_yn: true)
