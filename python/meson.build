# In a build tree: ninja -C build python-package, and then PYTHONPATH=build/python.
# A library built with a sanitizer cannot be loaded into a plain Python.
python_option = get_option('python').disable_auto_if(not with_tests or get_option('b_sanitize') != 'none')
python = import('python').find_installation('python3', required: python_option)
with_python = python.found()
if with_python
  python_option = python_option.require(python.language_version().version_compare('>=3.10'),
    error_message: 'kiln_jit needs Python 3.10 or later')
  python_dep = python.dependency(required: python_option)
  with_python = python_dep.found() and cc.has_header('Python.h', dependencies: python_dep, required: python_option)
endif

if with_python
  core_sources = files('core/arguments.c', 'core/arrays.c', 'core/cache_calls.c', 'core/events.c', 'core/gather.c',
    'core/handles.c', 'core/kernel_calls.c', 'core/keywords.c', 'core/launcher.c', 'core/module.c', 'core/numbers.c',
    'core/placement.c', 'core/program_calls.c', 'core/signature.c', 'core/trial.c', 'core/tuned_call.c',
    'core/tuning_calls.c', 'core/variable_calls.c', 'core/xla.c')
  subdir('kiln_jit')
  alias_target('python-package', python_package)
endif
