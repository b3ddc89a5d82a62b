foreach name : ['linked', 'ready', 'writes']
  program = executable(name, name + '.c', kwargs: launching)
  test('cache_' + name, program, kwargs: simulated, suite: 'cache')
  test('cache_' + name + '_on_cuda12', program, kwargs: simulated_12, suite: 'cache')
  test('cache_' + name + '_on_gpu', on_gpu, args: program, kwargs: no_driver, suite: 'gpu')
endforeach

if '-DHAVE_NVTX' in lib_args
  profiler = shared_module('profiler', 'profiler.c', dependencies: [cuda_headers, dependency('threads')])
endif
foreach name : ['budgets', 'counters']
  program = executable(name, name + '.c', link_depends: [sim_driver, get_variable('profiler', [])],
    link_args: sim_driver.full_path(), dependencies: [driver_rig, kiln_dep])
  test('cache_' + name, program, kwargs: simulated, suite: 'cache')
  test('cache_' + name + '_on_gpu', on_gpu, args: program, kwargs: no_driver, suite: 'gpu')
endforeach

program = executable('growth', 'growth.c', kwargs: launching)
test('cache_growth', program, kwargs: simulated, suite: ['cache', 'slow'])

program = executable('hits', 'hits.c', kwargs: with_faults)
test('cache_hits', program, kwargs: simulated, suite: 'cache')
test('cache_hits_on_cuda12', program, kwargs: simulated_12, suite: 'cache')

program = executable('keys', 'keys.c', kwargs: with_faults)
test('cache_keys', program, kwargs: simulated, suite: 'cache')

foreach name : ['hit_table', 'settings']
  test('cache_' + name, executable(name, name + '.c', dependencies: jobs_rig), kwargs: no_driver,
    suite: 'cache')
endforeach
