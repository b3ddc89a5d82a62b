lib_sources += files('access.c', 'cache.c', 'configuration.c', 'declared.c', 'hit_table.c', 'kernel.c', 'keys.c',
  'lifetime.c', 'listing.c', 'program.c', 'program_linked.c', 'program_ready.c', 'replay.c', 'settings.c',
  'signature.c', 'unit.c', 'writes.c')
