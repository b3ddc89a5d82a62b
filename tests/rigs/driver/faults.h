/* Stands between kiln's static archive and libc, through ld --wrap: fails one call, and tracks allocations. */
#pragma once

#include <stddef.h>

enum fault_kind { FAULT_NONE, FAULT_MEMORY, FAULT_FILE };

/* Of the calls of this kind that are made while faults are on, from any thread, `skip` pass and the next fails. */
void faults_plan(enum fault_kind kind, long skip);
void faults_on(void);
void faults_off(void);
const char *faults_fired(void); /* the call that failed, or NULL */

/* Since the plan was made. */
size_t faults_live_allocations(void);

/* How often the calling thread has allocated, and has taken a mutex. */
extern _Thread_local unsigned long thread_allocations, thread_locks;
