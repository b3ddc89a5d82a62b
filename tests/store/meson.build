redis_server_source = files('redis_server.c')
store_fixture = declare_dependency(dependencies: [test_dep, kiln_internal_dep],
  link_with: static_library('store-fixture', 'fixture.c', 'holders.c', redis_server_source,
    dependencies: [test_dep, kiln_internal_dep]))

store_tests = ['application', 'bundle', 'claims', 'crashes', 'disk', 'golden', 'properties', 'staleness', 'url']
if hiredis.found()
  store_tests += 'remote'
endif

file_system_wraps = []
foreach call : ['close', 'flock', 'ftruncate64', 'mkdirat', 'read', 'renameat', 'unlinkat', 'write']
  file_system_wraps += '-Wl,--wrap=' + call
endforeach

foreach name : store_tests
  program = executable(name, name + '.c', dependencies: store_fixture,
    link_args: name == 'crashes' ? file_system_wraps : [])
  test('store_' + name, program, args: name == 'golden' ? meson.current_source_dir() / 'golden' : [], env: test_env,
    depends: [kiln_command, kiln_worker], suite: 'store', timeout: 600)
endforeach

test('store_command', find_program('command.py'), args: [kiln_command, sim_driver], env: test_env,
  depends: kiln_worker, suite: 'store', timeout: 600)

fuzzers += {
  'bundle': files('fuzz_bundle.c'),
  'entry': files('fuzz_entry.c'),
  'record': files('fuzz_record.c') + recorded_source,
  'url': files('fuzz_url.c'),
}
