foreach file : ['__init__.py', '_architectures.py', '_blame.py', '_device.py', '_extension.py', '_flags.py', '_host.py',
    '_install.py', '_kept.py', '_library.py', '_operators.py', '_prelude.py', '_real_headers.py', '_refusal.py',
    '_source.py', '_symbols.py', 'bindings.h', 'launch.h', 'prelude.h', 'registration.cpp', 'runtime.cpp', 'runtime.h']
  python_package += custom_target('python-extension-' + file, input: file, output: file,
    command: ['cp', '@INPUT@', '@OUTPUT@'], build_by_default: true,
    kwargs: installed + {'install_dir': python.get_install_dir(pure: false, subdir: 'kiln_jit/cpp_extension')})
endforeach
