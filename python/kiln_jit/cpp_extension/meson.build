foreach file : ['__init__.py', '_architectures.py', '_blame.py', '_device.py', '_extension.py', '_flags.py', '_host.py',
    '_install.py', '_kept.py', '_library.py', '_operators.py', '_prelude.py', '_real_headers.py', '_refusal.py',
    '_source.py', '_symbols.py', 'bindings.h', 'nvcc_host.h', 'prelude.h', 'registration.cpp', 'runtime.cpp', 'runtime.h',
    'tensors.h']
  python_package += custom_target('python-extension-' + file, input: file, output: file,
    command: ['cp', '@INPUT@', '@OUTPUT@'], build_by_default: true,
    kwargs: installed + {'install_dir': python.get_install_dir(pure: false, subdir: 'kiln_jit/cpp_extension')})
endforeach

# These are compiled on the user's machine. Here they are built only to be checked.
if with_tests and add_languages('cpp', native: false, required: false)
  static_library('extension-support', 'registration.cpp', 'runtime.cpp', cpp_args: '-DKILN_PYBIND11=0x030001',
    dependencies: python_dep, override_options: 'cpp_std=c++17')
endif
