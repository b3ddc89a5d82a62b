lib_sources += files('bundle.c', 'callbacks.c', 'entry.c', 'index.c', 'leases.c', 'older_bundle.c',
  'record.c', 'record_chunk.c', 'recorded.c', 'store.c', 'tiers.c', 'uploads.c', 'variants.c')

subdir('disk')
subdir('redis')
