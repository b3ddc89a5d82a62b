foreach name : ['architectures', 'globals', 'lifetimes', 'startup', 'targets']
  program = executable(name, name + '.c', kwargs: launching)
  test('context_' + name, program, kwargs: simulated, suite: 'context')
  test('context_' + name + '_on_cuda12', program, kwargs: simulated_12, suite: 'context')
  test('context_' + name + '_on_gpu', on_gpu, args: program, kwargs: no_driver, suite: 'gpu')
endforeach

foreach name : ['addresses', 'quiet']
  program = executable(name, name + '.c', kwargs: links_driver + {'dependencies': [driver_rig, kiln_internal_dep]})
  test('context_' + name, program, kwargs: simulated, suite: 'context')
  test('context_' + name + '_on_gpu', on_gpu, args: program, kwargs: no_driver, suite: 'gpu')
endforeach
