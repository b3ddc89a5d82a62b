server_deps = [rig_dep, kiln_dep]
profiler = []
if '-DHAVE_NVTX' in lib_args
  profiler = shared_module('profiler', 'profiler.c', dependencies: [cuda_headers, dependency('threads')])
endif

foreach name : ['budgets', 'counters', 'dlclose', 'exit', 'graphs']
  program = executable('test_' + name, 'test_@0@.c'.format(name),
    dependencies: name == 'dlclose' ? [rig_dep, kiln_dep.partial_dependency(includes: true)] : server_deps,
    kwargs: links_driver)
  test(name, program, env: sim_env, depends: [kiln_shared, profiler], suite: 'server', timeout: 600)
  if has_gpu
    test(name + '_on_gpu', program, env: test_env, depends: [kiln_shared, profiler], suite: 'gpu', timeout: 600)
  endif
endforeach

test('growth', executable('test_growth', 'test_growth.c', dependencies: server_deps, kwargs: links_driver),
  env: sim_env, suite: ['server', 'slow'], timeout: 600)
test('model', executable('test_model', 'test_model.c', 'workload.c', dependencies: server_deps, kwargs: links_driver),
  env: sim_env, suite: 'server', timeout: 600)
test('soak', executable('soak', 'soak.c', 'workload.c', dependencies: server_deps, kwargs: links_driver),
  args: ['2', '128'], env: sim_env, suite: ['server', 'slow'], timeout: 600)
