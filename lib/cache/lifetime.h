/* How long programs, units and kernels live: their holders, eviction, and every free.
 *
 * A held kernel holds its unit, and a held unit its program. What loses its last holder joins the idle list, where it
 * stays ready for the next caller until the memory budget evicts it.
 *
 * That is true of the holds that are counted under the lock. A kernel that was found in an image also has an entry in
 * the cache's hit table (hit_table.h), and a hold that is taken there moves nothing. So an idle unit may yet be in use.
 * Before the unit, or a module of it, is evicted, its kernels' entries are closed. If they had holds, those are counted
 * from then on, the entries open again, and the unit is no longer idle. Otherwise an entry stays closed until its
 * kernel is next got. A budget also passes over a unit that had a hit since it last stood first in line.
 *
 * A program that has had a key (keys.h) has an entry too, and is treated in the same way.
 *
 * A unit whose module anchors some of the program's globals (context/variables.h) is evicted only if the whole program
 * proves to be idle, and then all of its globals go together. Otherwise the unit is *pinned*: it leaves the idle lists
 * until the program loses its last holder. */
#pragma once

#include "cache/objects.h"

void cache_lock(kiln_cache *cache);
/* Evicts down to the budget and drops the lock. It frees a closed cache that has no programs left. */
void cache_unlock(kiln_cache *cache);

/* ---- With the lock held ---- */

void program_hold(kiln_program *program);
void program_release(kiln_program *program);
void unit_hold(struct unit *unit);
void unit_release(struct unit *unit);
void kernel_hold(kiln_kernel *kernel);
void kernel_release(kiln_kernel *kernel);
/* As module_table.close_owner. */
bool unit_owner_close(struct module_owner *owner, bool spare_if_used);
void cache_evict_all(kiln_cache *cache);
void unit_free(struct unit *unit); /* of one that is in no table */

/* ---- For what no other thread can reach ---- */

void program_free(kiln_program *program); /* of one that is in no table and holds no other */
void cache_free(kiln_cache *cache);
