redis_server_source = files('redis_server.c')
store_fixture = declare_dependency(dependencies: [test_dep, command_files_dep],
  link_with: static_library('store-fixture', 'fixture.c', 'holders.c', redis_server_source,
    dependencies: [test_dep, kiln_internal_dep]))

store_tests = ['application', 'batches', 'bundle', 'claims', 'crashes', 'disk', 'golden', 'kept', 'properties',
  'staleness', 'url', 'symbols', 'variants']
if with_redis
  store_tests += ['client', 'failures', 'remote']
endif

wrapped_calls = {
  'crashes': ['close', 'flock', 'ftruncate64', 'mkdirat', 'read', 'renameat', 'unlinkat', 'write'],
  'failures': ['calloc', 'malloc', 'realloc', 'strdup', 'pthread_create', 'poll'],
  'symbols': ['strcmp'],
  'claims': ['directory_create_file'],
  'client': ['getaddrinfo'],
}

foreach name : store_tests
  wraps = []
  foreach call : wrapped_calls.get(name, [])
    wraps += '-Wl,--wrap=' + call
  endforeach
  test('store_' + name, executable(name, name + '.c', dependencies: store_fixture, link_args: wraps),
    args: name == 'golden' ? meson.current_source_dir() / 'golden' : [], env: test_env,
    depends: [kiln_command, kiln_worker], suite: 'store', timeout: 600)
endforeach

driver_only = executable('driver_only', 'driver_only.c', dependencies: [store_fixture, cuda_headers],
  kwargs: links_driver)
test('store_driver_only', driver_only, env: sim_env, depends: [kiln_command, kiln_worker, sim_driver], suite: 'store',
  timeout: 600)
test('store_driver_only_on_gpu', on_gpu, args: driver_only, env: test_env, depends: [kiln_command, kiln_worker],
  suite: 'gpu', timeout: 600)

fuzzers += {
  'bundle': files('fuzz_bundle.c'),
  'entry': files('fuzz_entry.c'),
  'record': files('fuzz_record.c'),
  'url': files('fuzz_url.c'),
}
