store_fixture = declare_dependency(dependencies: [test_dep, kiln_internal_dep],
  link_with: static_library('store-fixture', 'fixture.c', 'holders.c', 'server.c',
    dependencies: [test_dep, kiln_internal_dep]))

store_tests = ['application', 'bundle', 'claims', 'crashes', 'disk', 'properties', 'staleness', 'url']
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
  test('store_' + name, program, env: test_env, depends: [kiln_command, kiln_worker], suite: 'store', timeout: 600)
endforeach
