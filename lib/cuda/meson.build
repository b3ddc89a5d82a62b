lib_sources += files('arch.c', 'driver.c')
lib_sources += files('nvjitlink.c', 'nvrtc.c', 'toolkit.c', 'toolkit_identity.c', 'toolkit_places.c')
