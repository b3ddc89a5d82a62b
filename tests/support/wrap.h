/* For a test that is linked with --wrap=NAME. */
#pragma once

/* Declares real_NAME, and begins the definition that takes NAME's place. meson.build lists each NAME. */
#define WRAP(type, name, parameters)                                                                                   \
    type real_##name parameters __asm__("__real_" #name);                                                              \
    type wrap_##name parameters __asm__("__wrap_" #name);                                                              \
    type wrap_##name parameters
