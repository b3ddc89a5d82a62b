foreach name : ['batching', 'builds', 'burst']
  test('jobs_' + name, executable(name, name + '.c', dependencies: jobs_rig), kwargs: no_driver,
    suite: 'jobs')
endforeach

test('jobs_priority', executable('priority', 'priority.c', dependencies: jobs_rig), kwargs: simulated,
  suite: 'jobs')

random_batches = executable('random_batches', 'random_batches.c', 'random_template.c', 'cubin.c', dependencies: jobs_rig)
test('jobs_random_batches', random_batches, kwargs: no_driver, suite: ['jobs', 'any_nvrtc'])
test('jobs_random_cub_batches', random_batches, args: 'cub', kwargs: no_driver, suite: ['jobs', 'slow'])
