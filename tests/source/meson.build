foreach name : ['description', 'keys']
  test('source_' + name, executable(name, name + '.c', dependencies: source_rig), kwargs: no_driver,
    suite: ['source', 'any_toolkit'])
endforeach
