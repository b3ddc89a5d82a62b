test('stdlib_standard', executable('standard', 'standard.c', dependencies: source_rig), kwargs: no_driver,
  suite: ['stdlib', 'any_toolkit'])

test('stdlib_libraries', executable('libraries', 'libraries.c', dependencies: source_rig,
    c_args: '-DKERNEL_FOLDER="@0@"'.format(meson.current_source_dir() / 'kernels')),
  kwargs: no_driver, suite: ['stdlib', 'slow'])
