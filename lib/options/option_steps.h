/* Carrying out what an option means. */
#pragma once

#include "base/common.h"
#include "options/option_words.h"
#include "options/parsed_options.h"

/* ---- option_parser.c ---- */

struct option_parser {
    const struct common *common;
    struct arena *arena;
    struct options *out;
    uint16_t min_sm;                   /* not 0 within arch_options */
    const char *host_standard;         /* the year in the host compiler's -std, or NULL */
    const struct option_rule *awaited; /* what the host compiler's next word is the value of */
    struct buffer passed, directories, system_directories, forced, canonical, doubts, macros, unknown_macros;
};

/* Each prefix is followed by a space. */
bool option_starts_with(const char *text, const char *prefixes);
const char *parser_spell(struct option_parser *parser, const struct option *option);
/* A record holds these in place of the options as they were written. */
void parser_add_canonical(struct option_parser *parser, const char *text);
kiln_status option_refuse(const struct option *option, const char *reason);
kiln_status parser_pass_text(struct option_parser *parser, const char *text);
kiln_status parser_pass(struct option_parser *parser, const struct option *option);
kiln_status parser_add_path(struct option_parser *parser, const struct option *option, char *path);
/* Keeps what the caller wrote with the options that were passed since there were `first` bytes of them. */
void parser_note_whole(struct option_parser *parser, size_t first, const char *whole);
/* For an option that is dropped. */
void parser_note_macros(struct option_parser *parser, const char *spelling);
kiln_status parser_drop(struct option_parser *parser, const struct option *option, const char *reason);
kiln_status parser_drop_idle(struct option_parser *parser, const struct option *option);

/* ---- option_forwarded.c ---- */

kiln_status parser_pass_to_ptxas(struct option_parser *parser, const struct option *option);
kiln_status parser_pass_to_front_end(struct option_parser *parser, const struct option *option);
kiln_status parser_read_host_options(struct option_parser *parser, const struct option *option);
