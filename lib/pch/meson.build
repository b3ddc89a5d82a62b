lib_sources += files('pch.c', 'pch_disk.c', 'pch_file.c', 'pch_folder.c', 'pch_layout.c', 'pch_maker.c',
  'pch_manifest.c', 'pch_prefix.c', 'pch_table.c', 'pch_thread.c', 'pch_use.c')
