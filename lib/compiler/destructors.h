/* Exit handlers run last in, first out. NVRTC and nvJitLink register destructors in the middle of a call, and those
 * would run ahead of any handler that waits for the call to end. */
#pragma once

#include <stdbool.h>

/* Runs the handler at exit, ahead of the destructors registered so far, or else when kiln is unloaded. */
bool destructors_precede(void (*handler)(void *unused));

/* From now on, the library that holds this function registers no more destructors. They would only free memory at
 * exit, since the library is never unloaded. */
void destructors_disarm(const void *function);

/* On the main thread, makes exit wait for any library that another thread is loading, which would otherwise be
 * destroyed while it is being constructed. On other threads it does nothing. */
void destructors_await_loads(void);
