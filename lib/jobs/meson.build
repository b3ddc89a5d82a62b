lib_sources += files('attempt.c', 'batching.c', 'burst.c', 'device_runtime.c', 'dispatch.c', 'failure.c', 'fragments.c',
  'history.c', 'job.c', 'lookup.c', 'recipe.c', 'scheduler.c', 'threads.c')
