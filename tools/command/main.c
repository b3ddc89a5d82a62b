/* The kiln command: finds the subcommand, and runs it. */
#include "arguments.h"
#include "base/table.h"
#include "fatal.h"
#include "subcommands.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: kiln compile FILE [--kernel NAME...] [--arch ARCH...] [--emit cubin|ptx] [-o OUT] [--details] [--json]\n"
    "                    [--as nvcc|nvrtc] [-- COMPILER OPTIONS]\n"
    "       kiln bundle [--record FILE]... [FILE --kernel NAME...]... [--arch ARCH...] -o OUT [--json]\n"
    "                   [--as nvcc|nvrtc] [-- COMPILER OPTIONS]\n"
    "       kiln bundle list|verify BUNDLE [--json]\n"
    "       kiln embed DIRECTORY|BUNDLE --name NAME -o OUT.h [--depfile FILE]\n"
    "       kiln cache stats|list|verify|prune|clear [--json]\n"
    "       kiln doctor\n"
    "       kiln --version\n"
    "\n"
    "compile  builds kernels through the cache. With --arch, such as sm_90, it needs no GPU.\n"
    "         With no --kernel, it builds and lists the file's. --details adds parameters, registers and memory.\n"
    "bundle   builds the kernels that a run recorded (KILN_RECORD), or those named, into one file (KILN_BUNDLES).\n"
    "embed    writes a tree of headers, or a bundle, as C for your program to include.\n"
    "cache    looks after the disk cache (KILN_CACHE_DIR). prune brings it within KILN_MAX_DISK.\n"
    "doctor   shows the driver, devices, compiler, headers and stores that kiln finds, and any mismatch.\n";

enum {
    BUILD_OPTIONS =
        OPTION_FILE | OPTION_KERNEL | OPTION_ARCH | OPTION_OUTPUT | OPTION_JSON | OPTION_READING | OPTION_COMPILER
};

static const struct subcommand {
    const char *name, *action;
    unsigned options;
    int (*run)(const struct arguments *arguments);
} subcommands[] = {
    {"compile", NULL, BUILD_OPTIONS | OPTION_EMIT | OPTION_DETAILS, run_compile},
    {"bundle", "list", OPTION_FILE | OPTION_JSON, run_bundle_list},
    {"bundle", "verify", OPTION_FILE | OPTION_JSON, run_bundle_verify},
    {"bundle", NULL, BUILD_OPTIONS | OPTION_RECORD, run_bundle},
    {"embed", NULL, OPTION_FILE | OPTION_NAME | OPTION_OUTPUT | OPTION_DEPFILE, run_embed},
    {"cache", "stats", OPTION_JSON, run_cache_stats},
    {"cache", "list", OPTION_JSON, run_cache_list},
    {"cache", "verify", OPTION_JSON, run_cache_verify},
    {"cache", "prune", OPTION_JSON, run_cache_prune},
    {"cache", "clear", OPTION_JSON, run_cache_clear},
    {"doctor", NULL, 0, run_doctor},
};

static const struct subcommand *find_subcommand(char **words)
{
    for (const struct subcommand *each = subcommands; each < subcommands + COUNT_OF(subcommands); each++)
        if (strcmp(words[0], each->name) == 0 && (!each->action || (words[1] && strcmp(words[1], each->action) == 0)))
            return each;
    if (strcmp(words[0], "cache") == 0)
        die(EXIT_USAGE, "cache needs one of stats, list, verify, prune and clear");
    die(EXIT_USAGE, "there is no command \"%s\"", words[0]);
}

static bool asks_for_help(char **words)
{
    for (char **word = words; *word && strcmp(*word, "--") != 0; word++)
        if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0)
            return true;
    return false;
}

static int run(char **words)
{
    if (strcmp(words[0], "help") == 0 || asks_for_help(words))
        return fputs(usage, stdout) < 0;
    if (strcmp(words[0], "--version") == 0)
        return printf("kiln %s\n", kiln_version()) < 0;
    const struct subcommand *subcommand = find_subcommand(words);
    struct arguments arguments;
    arguments_parse(words + (subcommand->action ? 2 : 1), subcommand->options, &arguments);
    int status = subcommand->run(&arguments);
    arguments_free(&arguments);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    /* These are for a server, whose environment this command may share when it builds that server's kernels. */
    unsetenv("KILN_SEAL");
    unsetenv("KILN_WARM");
    int status = run(argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        die(EXIT_FAILURE, "cannot write to standard output: %s", error_text(errno));
    return status;
}
