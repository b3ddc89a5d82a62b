/* What NVRTC is given for a source. */
#pragma once

#include "headers/watch.h"

struct input_header {
    const char *name, *text;
};

/* Everything but the architecture and the options that compile/ adds. */
struct compile_input {
    const char *name; /* for messages and line information */
    const char *path; /* what NVRTC takes for the text's file, and looks beside; NULL for the name */
    const char *text;
    const char *outline, *field_names;  /* see struct reading; or NULL */
    const struct input_header *headers; /* which NVRTC matches by their exact names, ahead of any file */
    size_t header_count;
    const struct input_option *options;
    size_t option_count;
    struct hash seed; /* tells the source from others with the same text */
    bool is_stateful; /* one instantiation may change the next; only the host knows this */
    bool watched;     /* NVRTC's file calls must go to the watch */
};

/* For the watch's next call of NVRTC. All of *out lives as long as the watch. */
kiln_status prepare_input(struct watch *watch, struct compile_input *out);
