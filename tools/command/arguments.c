#include "arguments.h"

#include "base/table.h"
#include "fatal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const struct {
    const char *name;
    enum command_option option;
} known_options[] = {{"--kernel", OPTION_KERNEL},   {"--arch", OPTION_ARCH},       {"--emit", OPTION_EMIT},
                     {"-o", OPTION_OUTPUT},         {"--record", OPTION_RECORD},   {"--json", OPTION_JSON},
                     {"--as", OPTION_READING},      {"--details", OPTION_DETAILS}, {"--name", OPTION_NAME},
                     {"--depfile", OPTION_DEPFILE}, {"--", OPTION_COMPILER}};

static void add(struct words *words, const char *word)
{
    words->items[words->count++] = word;
}

static enum command_option find_option(const char *word, unsigned allowed)
{
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < COUNT_OF(known_options); i++)
        if (strlen(known_options[i].name) == length && strncmp(word, known_options[i].name, length) == 0 &&
            (allowed & known_options[i].option))
            return known_options[i].option;
    die(EXIT_USAGE, "there is no option %.*s here%s", (int)length, word,
        allowed & OPTION_COMPILER ? "; options for the compiler go after --" : "");
}

/* --kernel and --arch take several values, up to an option or a word that looks like a file. */
static bool continues(enum command_option option, const char *word)
{
    bool is_name = word[strcspn(word, "./<")] == '<' || !strpbrk(word, "./");
    if (option == OPTION_ARCH)
        return is_name && (strncmp(word, "sm_", 3) == 0 || strncmp(word, "compute_", 8) == 0);
    return option == OPTION_KERNEL && is_name;
}

static void set_once(const char **field, const char *name, const char *value)
{
    if (*field)
        die(EXIT_USAGE, "%s is given twice", name);
    *field = value;
}

static void take_value(struct arguments *arguments, enum command_option option, const char *value)
{
    switch (option) {
    case OPTION_KERNEL:
        arguments->file_of_kernel[arguments->kernels.count] = arguments->files.count ? arguments->files.count - 1 : 0;
        add(&arguments->kernels, value);
        break;
    case OPTION_ARCH:
        add(&arguments->archs, value);
        break;
    case OPTION_RECORD:
        add(&arguments->records, value);
        break;
    case OPTION_EMIT:
        set_once(&arguments->emit, "--emit", value);
        break;
    case OPTION_READING:
        if (strcmp(value, "nvcc") != 0 && strcmp(value, "nvrtc") != 0)
            die(EXIT_USAGE, "--as takes nvcc or nvrtc, and not \"%s\"", value);
        set_once(&arguments->reading, "--as", value);
        break;
    case OPTION_NAME:
        set_once(&arguments->name, "--name", value);
        break;
    case OPTION_DEPFILE:
        set_once(&arguments->depfile, "--depfile", value);
        break;
    case OPTION_OUTPUT:
        set_once(&arguments->output, "-o", value);
        break;
    case OPTION_COMPILER:
        add(&arguments->compiler_options, value);
        break;
    default:
        add(&arguments->files, value);
    }
}

static void make_room(char **words, struct arguments *out)
{
    size_t count = 0;
    while (words[count])
        count++;
    *out = (struct arguments){.file_of_kernel = allocate(count, sizeof(size_t))};
    struct words *lists[] = {&out->files, &out->kernels, &out->archs, &out->records, &out->compiler_options};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        lists[i]->items = allocate(count, sizeof(char *));
}

/* Takes the option that *words starts with, and its first value. */
static enum command_option take_option(char ***words, unsigned allowed, struct arguments *out)
{
    const char *word = *(*words)++, *value = strchr(word, '=');
    enum command_option option = find_option(word, allowed);
    if (option == OPTION_JSON || option == OPTION_DETAILS || option == OPTION_COMPILER) {
        if (value)
            die(EXIT_USAGE, "%.*s takes no value", (int)(value - word), word);
        out->json |= option == OPTION_JSON;
        out->details |= option == OPTION_DETAILS;
        return option;
    }
    if (value)
        value++;
    else if (**words && ((**words)[0] != '-' || !(**words)[1]))
        value = *(*words)++;
    if (!value || !value[0])
        die(EXIT_USAGE, "%s needs a value", word);
    take_value(out, option, value);
    return option;
}

static void protect_inputs(const struct words *inputs, const char *output_or_null)
{
    struct stat input, output;
    for (size_t i = 0; output_or_null && i < inputs->count; i++)
        if (stat(inputs->items[i], &input) == 0 && stat(output_or_null, &output) == 0 &&
            input.st_dev == output.st_dev && input.st_ino == output.st_ino)
            die(EXIT_USAGE, "-o %s would overwrite the input %s", output_or_null, inputs->items[i]);
}

void arguments_parse(char **words, unsigned allowed, struct arguments *out)
{
    make_room(words, out);
    for (enum command_option last = OPTION_FILE; *words;) {
        if (last != OPTION_COMPILER && (*words)[0] == '-') {
            last = take_option(&words, allowed, out);
            continue;
        }
        if (last != OPTION_COMPILER && !continues(last, *words))
            last = OPTION_FILE;
        if (!(allowed & last))
            die(EXIT_USAGE, "\"%s\" is not expected here", *words);
        take_value(out, last, *words++);
    }
    protect_inputs(&out->files, out->output);
    protect_inputs(&out->files, out->depfile);
    protect_inputs(&out->records, out->output);
}

void arguments_free(struct arguments *arguments)
{
    free(arguments->files.items);
    free(arguments->kernels.items);
    free(arguments->archs.items);
    free(arguments->records.items);
    free(arguments->compiler_options.items);
    free(arguments->file_of_kernel);
}
