installed = {'install': python_option.enabled(), 'install_tag': 'python-runtime',
  'install_dir': python.get_install_dir(pure: false, subdir: 'kiln_jit')}

# The stable ABI has had vectorcall since 3.12. Free-threaded builds have no stable ABI.
stable_abi = {}
if meson.version().version_compare('>=1.3')
  if python.language_version().version_compare('>=3.12') and python.get_variable('Py_GIL_DISABLED', 0) != 1
    stable_abi = {'limited_api': '3.12'}
  endif
endif

# A launch passes through most of these files, and LTO makes one run of code of it.
python_package = [python.extension_module('_core', core_sources, include_directories: public_include,
  link_with: kiln_static, link_args: '-Wl,--exclude-libs,ALL', dependencies: [python_dep, cc.find_library('m')],
  c_args: cc.get_supported_arguments('-fno-plt'), gnu_symbol_visibility: 'hidden',
  override_options: cc.get_id() == 'gcc' ? ['b_lto=true'] : [], kwargs: installed + stable_abi)]

foreach file : [kiln_command, kiln_worker]
  python_package += custom_target('python-' + file.name(), input: file, output: file.name(),
    command: ['cp', '@INPUT@', '@OUTPUT@'], build_by_default: true, kwargs: installed)
endforeach
foreach file : ['__init__.py', '__main__.py', '_advice.py', '_arrays.py', '_buffers.py', '_build.py', '_cache.py',
    '_core.pyi', '_dtypes.py', '_errors.py', '_fit.py', '_handle.py', '_jax.py', '_kernel.py', '_parameter.py',
    '_program.py', '_records.py', '_refusals.py', '_search.py', '_signature.py', '_space.py', '_streams.py',
    '_torch_op.py', '_tuner.py', '_tuning.py', '_variable.py', 'py.typed']
  python_package += custom_target('python-' + file, input: file, output: file, command: ['cp', '@INPUT@', '@OUTPUT@'],
    build_by_default: true, kwargs: installed)
endforeach
subdir('cpp_extension')
