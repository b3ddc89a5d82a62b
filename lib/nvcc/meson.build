lib_sources += files('absent.c', 'addresses.c', 'attributes.c', 'blank.c', 'choose.c', 'classes.c', 'condition.c',
  'declarators.c', 'doubts.c', 'expand.c', 'field_names.c', 'gnu.c', 'host_declarations.c', 'host_half.c',
  'host_launches.c', 'host_macros.c', 'host_unnamed.c', 'idle_kernels.c', 'locals.c', 'long_long.c', 'members.c',
  'outline.c', 'own_types.c', 'parse.c', 'preamble.c',
  'pushed_macros.c', 'reading.c', 'scan.c', 'shared_calls.c', 'signs.c', 'spelling.c', 'stand_ins.c', 'statics.c',
  'torch.c', 'walk.c', 'wording.c', 'write.c')

lib_sources += custom_target('nvcc-headers', output: 'own_headers.h', command: [embed, '@OUTPUT@', '@INPUT@'],
  input: files('include/__nvcc/cstdint.in', 'include/__nvcc/gnu.cuh', 'include/__nvcc/prelude.cuh',
    'include/__nvcc/thrust.in', 'include/__nvcc/torch.cuh', 'include/cub/cub.cuh.in', 'include/thrust/complex.h.in'))
lib_sources += custom_target('host-macros', input: 'host_macros.txt', output: 'host_macro_tables.h',
  command: [find_program('host_macros.py'), '@OUTPUT@', '@INPUT@'])
