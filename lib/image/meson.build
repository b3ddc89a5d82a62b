lib_sources += files('code_spots.c', 'cubin_edit.c', 'cubin_info.c', 'demangle.c', 'elf.c', 'equivalent.c', 'fatbin.c',
  'fields.c', 'globals.c', 'image.c', 'image_table.c', 'name_table.c', 'parameters.c', 'pointer_uses.c', 'ptx.c',
  'ready.c', 'resources.c', 'symbol_list.c', 'symbol_table.c', 'symbols.c', 'types.c', 'variable_type.c')

# GCC's demangler is one object of plain C in its C++ support library. Taking only that keeps libstdc++ out of the
# host's process, and a name of kiln's own keeps it apart from the host's copy.
demangler = custom_target('demangler', output: 'demangler.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-u', '__gcclibcxx_demangle_callback', '-l:libsupc++.a', '-o', '@OUTPUT@'])
lib_sources += custom_target('gcc-demangle', input: demangler, output: 'gcc_demangle.o',
  command: [find_program('objcopy'), '--redefine-sym', '__gcclibcxx_demangle_callback=gcc_demangle',
    '--keep-global-symbol', 'gcc_demangle', '@INPUT@', '@OUTPUT@'])
