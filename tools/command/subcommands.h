/* The subcommands. Each returns the exit status. */
#pragma once

#include "arguments.h"

int run_compile(const struct arguments *arguments);
int run_bundle(const struct arguments *arguments);
int run_bundle_list(const struct arguments *arguments);
int run_bundle_verify(const struct arguments *arguments);
int run_embed(const struct arguments *arguments);
int run_cache_stats(const struct arguments *arguments);
int run_cache_list(const struct arguments *arguments);
int run_cache_verify(const struct arguments *arguments);
int run_cache_prune(const struct arguments *arguments);
int run_cache_clear(const struct arguments *arguments);
int run_doctor(const struct arguments *arguments);
