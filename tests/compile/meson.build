foreach name : ['compile', 'in_process', 'link', 'pointers', 'uses']
  test('compile_' + name, executable(name, name + '.c', dependencies: compiler_rig), kwargs: simulated,
    suite: ['compile', 'any_nvrtc'])
endforeach
