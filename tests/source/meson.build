source_test_support = static_library('source-test-support', 'build.c', dependencies: [test_dep, kiln_internal_dep])

foreach name : ['against_nvrtc', 'bundled_headers',
    'changes', 'description', 'dialects', 'encodings', 'includes', 'keys', 'libraries', 'links',
    'lto', 'options', 'standard', 'tracking']
  test('source-' + name, executable(name, name + '.c', link_with: source_test_support,
      c_args: '-DKERNEL_FOLDER="@0@"'.format(meson.current_source_dir() / 'kernels'),
      dependencies: [test_dep, kiln_internal_dep]),
    env: test_env, depends: kiln_worker, timeout: 600, suite: name == 'libraries' ? ['source', 'slow'] : 'source')
endforeach

foreach name : ['against_nvcc', 'random_against_nvcc']
  test('source-' + name, find_program(name + '.py'), args: kiln_command, env: test_env, depends: kiln_worker,
    timeout: 900, suite: 'slow')
endforeach

foreach name : ['manifest', 'options', 'paths', 'reading', 'text']
  fuzzers += {name: files('fuzz_' + name + '.c')}
endforeach
