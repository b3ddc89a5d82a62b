/* Putting NVRTC at chosen addresses, with address randomisation left on for all else.
 *
 * A precompiled header holds pointers into NVRTC and into its heap, so another process can use it only if both lie
 * where they did. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HEAP_SPACE ((uint64_t)16 << 30)

struct address_plan {
    struct {
        void *start;
        size_t size;
    } plugs[256];
    size_t count;
    uint64_t heap, top;
};

/* Under `ulimit -s unlimited`, the kernel maps far below the addresses that headers use. This then starts the program
 * again with an ordinary limit. It is to be called first of all. */
void address_plan_suit_stack(char **argv);

/* Keeps the space from `heap` up for the header's heap, and has the next large mapping end at `top`, which is no
 * higher. False, with nothing changed, if that cannot be arranged. */
bool address_plan_begin(struct address_plan *plan, uint64_t heap, uint64_t top);
/* Once the library with that function is loaded. False, with all the space given back, if it went elsewhere. */
bool address_plan_end(struct address_plan *plan, const void *function);
