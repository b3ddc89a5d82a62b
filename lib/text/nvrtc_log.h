/* The words of NVRTC's log. No other file spells them, so a new NVRTC's wording is met here. */
#pragma once

#include <stdbool.h>

/* For those who rewrite a log. The first four follow a file's name and line. */
#define LOG_ERROR "): error"
#define LOG_WARNING "): warning"
#define LOG_CALL_IN_CONDITION LOG_ERROR ": function call"
#define LOG_CONTINUATION "): here was" /* NVRTC 12.0 breaks a message there */
#define LOG_DEPRECATED(reason) " was declared deprecated (\"" reason "\")"
#define LOG_FUNCTION "function \""
#define LOG_UNDEFINED(prefix) "identifier \"" prefix
#define LOG_MISSING_FILE(path) "file \"" path "\""
#define LOG_REMARK "remark: "
#define LOG_INLINED " inlined into "

/* Pairs of phrases, by which wording.c knows a failure that it has advice for. */
#define LOG_OF_CUB_DEVICE_CLASS "class \"cub::Device", ""
#define LOG_OF_SMALL_ALIGNMENT "alignment cannot be set to less than", ""
#define LOG_OF_LONG_POINTER "long *\")", "long long *\""
#define LOG_OF_HOST_FUNCTION "is considered a host function", ""
#define LOG_OF_CALL_IN_CONDITION "function call is not allowed in a constant", "must have integral or enum type"

/* Whether the compile ended at once, as for a header that is missing. */
bool nvrtc_log_is_catastrophe(const char *log);
/* Whether the front end gave a place for an error. Those of ptxas have none. */
bool nvrtc_log_places_error(const char *log);
/* Whether it speaks of the end of the source, or of the name expressions, which NVRTC need not quote. */
bool nvrtc_log_speaks_past_the_text(const char *log);
/* Whether a compile or a link missed a function of NVIDIA's device runtime. */
bool nvrtc_log_misses_runtime(const char *log);

/* Whether the log blames the name expression. */
bool nvrtc_log_blames_name(const char *log, const char *name);

/* Whether the errors are in the source, and mention no instantiation. */
bool nvrtc_log_blames_source(const char *log);

/* Whether the only trouble is that the template that `name` instantiates does not exist. */
bool nvrtc_log_misses_template(const char *log, const char *name);
