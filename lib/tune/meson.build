lib_sources += files('candidates.c', 'compare.c', 'data.c', 'race.c', 'search.c', 'space.c', 'stopwatch.c', 'stored.c',
  'trial.c', 'tune.c', 'tuned.c')
