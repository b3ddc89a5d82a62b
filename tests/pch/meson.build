foreach name : ['kept_pch', 'layouts', 'pch']
  test('pch_' + name, executable(name, name + '.c', dependencies: compiler_rig), kwargs: simulated,
    suite: ['pch', 'any_nvrtc'])
endforeach

test('pch_heavy', executable('heavy', 'heavy.c', dependencies: compiler_rig), kwargs: simulated,
  suite: ['pch', 'any_nvrtc', 'slow'])

test('pch_kept_libraries', find_program('kept_libraries.py'), args: kiln_command, kwargs: no_driver,
  suite: ['pch', 'slow'])
