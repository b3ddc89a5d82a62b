server_deps = [rig_dep, kiln_dep]
profiler = []
if '-DHAVE_NVTX' in lib_args
  profiler = shared_module('profiler', 'profiler.c', dependencies: [cuda_headers, dependency('threads')])
endif

foreach name : ['budgets', 'counters', 'dlclose', 'exit', 'globals_model', 'graphs']
  program = executable('test_' + name, 'test_@0@.c'.format(name),
    dependencies: name == 'dlclose' ? [rig_dep, kiln_dep.partial_dependency(includes: true)] : server_deps,
    kwargs: links_driver)
  test(name, program, env: sim_env, depends: [kiln_shared, profiler], suite: 'server', timeout: 600)
  test(name + '_on_gpu', on_gpu, args: program, env: test_env, depends: [kiln_shared, profiler], suite: 'gpu',
    timeout: 600)
endforeach

test('growth', executable('test_growth', 'test_growth.c', dependencies: server_deps, kwargs: links_driver),
  env: sim_env, suite: ['server', 'slow'], priority: 1, timeout: 600)
test('model', executable('test_model', 'test_model.c', 'workload.c', dependencies: server_deps, kwargs: links_driver),
  env: sim_env, suite: 'server', timeout: 600)
test('soak', executable('soak', 'soak.c', 'workload.c', dependencies: server_deps, kwargs: links_driver),
  args: ['2', '128'], env: sim_env, suite: ['server', 'slow'], timeout: 600)

wraps = [sim_driver.full_path()]
foreach call : ['access', 'aligned_alloc', 'calloc', 'fchmod', 'fdopendir', 'free', 'fstat64', 'fstatat64',
  'ftruncate64', 'futimens', 'getcwd', 'lstat64', 'malloc', 'memfd_create', 'mkdir', 'mkdirat', 'mmap64', 'open64',
  'openat64', 'posix_spawn', 'pread64', 'pthread_create', 'pthread_mutex_lock', 'read', 'readdir64', 'realloc',
  'realpath', 'recv', 'recvmsg', 'renameat', 'send', 'sendmsg', 'socketpair', 'stat64', 'strdup', 'strndup', 'unlinkat',
  'utimensat', 'write']
  wraps += '-Wl,--wrap=' + call
endforeach
wrapped = {'link_args': wraps, 'link_depends': sim_driver, 'dependencies': [rig_dep, kiln_internal_dep]}

hits = executable('test_hits', 'test_hits.c', 'faults.c', kwargs: wrapped)
test('hits', hits, env: sim_env, suite: 'server', timeout: 600)
test('hits_on_cuda12', hits, env: cuda12_sim_env, depends: cuda12_sim_driver, suite: 'server', timeout: 600)
test('program_keys', executable('test_keys', 'test_keys.c', 'faults.c', kwargs: wrapped), env: sim_env, suite: 'server',
  timeout: 600)
test('hit_table', executable('test_hit_table', 'test_hit_table.c', dependencies: [test_dep, kiln_internal_dep]),
  suite: 'server', timeout: 600)
failures = executable('test_failures', 'test_failures.c', 'faults.c', 'scenario.c', kwargs: wrapped)
# The longest test of all, so it starts first and in two halves.
foreach name, cases : {'failures': 'except', 'failures_in_process': 'only'}
  test(name, failures, args: [cases, '*_in_this_process_*'], env: sim_env, depends: kiln_worker, suite: 'server',
    priority: 2, timeout: 1200)
endforeach

test('guarantees', find_program('guarantees.sh'), suite: 'server')
