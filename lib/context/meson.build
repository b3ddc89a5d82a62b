lib_sources += files('devices.c', 'function.c', 'modules.c', 'records.c', 'resolve.c', 'streams.c', 'target.c')
