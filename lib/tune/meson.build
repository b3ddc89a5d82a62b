lib_sources += files('candidates.c', 'checks.c', 'compare.c', 'data.c', 'guarded.c', 'hidden_addresses.c', 'passed.c',
  'race.c', 'reach.c', 'rehearsal.c', 'saved.c', 'search.c', 'space.c', 'stopwatch.c', 'stored.c', 'stretches.c',
  'tables.c', 'trial.c', 'tune.c', 'tuned.c')
