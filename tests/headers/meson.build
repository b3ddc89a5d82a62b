foreach name : ['against_nvrtc', 'changes', 'includes', 'links', 'tracking']
  test('headers_' + name, executable(name, name + '.c', dependencies: source_rig), kwargs: no_driver,
    suite: ['headers', 'any_toolkit'])
endforeach

fuzzers += {'manifest': files('fuzz_manifest.c'), 'paths': files('fuzz_paths.c')}
