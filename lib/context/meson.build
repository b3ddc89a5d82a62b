lib_sources += files('binding.c', 'devices.c', 'function.c', 'launch_attributes.c', 'load_failure.c', 'module_table.c',
  'modules.c', 'streams.c', 'target.c', 'target_choose.c', 'transfer.c', 'variables.c')
