lib_sources += files('standard.c')
embed = find_program('embed.py')

# A program can get these for using one of their names, which belongs to the first that has it.
c_headers = []
foreach name : ['stddef.h', '__signed_integers', '__system_types', 'limits.h', 'stdint.h', 'float.h', 'math.h',
    'stdlib.h', 'string.h', 'stdio.h', 'time.h', 'ctype.h', 'errno.h', 'inttypes.h', 'wchar.h']
  c_headers += files('include' / name + '.in')
endforeach
other_headers = []
foreach name : ['__basic_algorithms', '__basic_utility', '__config', '__libcudacxx', '__operators', '__special_values', 'algorithm',
    'array', 'assert.h', 'atomic', 'bit', 'bitset', 'chrono', 'compare', 'complex', 'concepts',
    'cstddef', 'expected', 'functional', 'initializer_list', 'iterator', 'limits', 'mdspan',
    'memory', 'new', 'numbers', 'numeric', 'optional', 'ranges', 'ratio', 'source_location', 'span',
    'stdalign.h', 'stdarg.h', 'stdbool.h', 'string_view', 'tuple', 'type_traits', 'utility',
    'variant']
  other_headers += files('include' / name + '.in')
endforeach

lib_sources += custom_target('standard-headers', input: c_headers + other_headers, output: 'standard_headers.h',
  command: [embed, '@OUTPUT@', '@INPUT@'])
lib_sources += custom_target('standard-names', input: c_headers, output: 'standard_names.h',
  command: [embed, '--names', '@OUTPUT@', '@INPUT@'])
