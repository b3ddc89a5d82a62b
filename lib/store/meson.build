lib_sources += files('application.c', 'bundle.c', 'bundle_writer.c', 'directory.c', 'disk.c', 'leases.c', 'lookup.c',
  'prune.c', 'store.c', 'tiers.c', 'uploads.c')
lib_sources += files('../record.c')
lib_sources += files('remote_absent.c')
