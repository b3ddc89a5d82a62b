lib_sources += files('access.c', 'cache.c', 'declared.c', 'hit_table.c', 'kept_attributes.c', 'kernel.c',
  'kernel_facts.c', 'keys.c', 'lifetime.c', 'listing.c', 'program.c', 'program_linked.c', 'program_ready.c', 'replay.c',
  'settings.c', 'unit.c', 'writes.c')
