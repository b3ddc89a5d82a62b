#include "options/lto_options.h"

#include "base/table.h"
#include "options/options.h"

#include <stdlib.h>
#include <string.h>

#define PTXAS "--ptxas-options="

/* Where fragments disagree, only an older bundle has the link. Its key has the value that keeps to IEEE 754. */
static const struct math_setting {
    const char *name, *link_name;
    bool normally, with_fast_math, exact;
} math_settings[] = {
    {"--ftz=", "-ftz=", false, true, false},
    {"--fmad=", "-fma=", true, true, false},
    {"--prec-div=", "-prec-div=", true, false, true},
    {"--prec-sqrt=", "-prec-sqrt=", true, false, true},
};

struct choice {
    const struct lto_link *link;
    uint16_t sm;
    struct buffer *options;
    const char *dispute;
};

/* What follows the prefix in the last option that has it, or NULL. */
static const char *find_value(const struct options *options, uint16_t sm, const char *prefix)
{
    for (size_t i = options->passed_count; i-- > 0;)
        if (options->passed[i].min_sm <= sm && strncmp(options->passed[i].text, prefix, strlen(prefix)) == 0)
            return options->passed[i].text + strlen(prefix);
    return NULL;
}

/* Finds the name after -Xptxas too, and with one dash or two. */
static bool link_sets(const struct lto_link *link, const char *name)
{
    name += name[0] == '-' && name[1] == '-';
    size_t size = strncmp(name, "-O", 2) == 0 ? 2 : strcspn(name, "=");
    for (size_t i = 0; i < link->option_count; i++)
        if (memmem(link->options[i], strlen(link->options[i]), name, size))
            return true;
    return false;
}

static void add(const struct choice *choice, const char *name, const char *value)
{
    buffer_printf(choice->options, "%s%s%c", name, value, '\0');
}

static void choose_math(struct choice *choice, const struct math_setting *setting)
{
    bool wanted[2] = {false, false};
    for (size_t i = 0; i < choice->link->fragment_count; i++) {
        const struct options *fragment = choice->link->fragments[i];
        const char *value = find_value(fragment, choice->sm, setting->name);
        bool fast = find_value(fragment, choice->sm, "--use_fast_math") != NULL;
        wanted[value ? strcmp(value, "true") == 0 : fast ? setting->with_fast_math : setting->normally] = true;
    }
    bool disagree = wanted[false] && wanted[true], chosen = disagree ? setting->exact : wanted[true];
    if (disagree)
        choice->dispute = setting->link_name;
    if (chosen != setting->normally)
        add(choice, setting->link_name, chosen ? "1" : "0");
}

/* The lowest limit keeps every fragment's. */
static void choose_registers(const struct choice *choice)
{
    const char *lowest = NULL;
    for (size_t i = 0; i < choice->link->fragment_count; i++) {
        const char *value = find_value(choice->link->fragments[i], choice->sm, "--maxrregcount=");
        long limit = value ? strtol(value, NULL, 10) : 0;
        if (limit > 0 && (!lowest || limit < strtol(lowest, NULL, 10)))
            lowest = value;
    }
    if (lowest)
        add(choice, "-maxrregcount=", lowest);
}

static bool leaves_code_alone(const char *ptxas_option)
{
    const char *name = ptxas_option + strspn(ptxas_option, "-");
    return strcmp(name, "v") == 0 || strcmp(name, "verbose") == 0 || strcmp(name, "w") == 0 ||
           strcmp(name, "Werror") == 0 || strcmp(name, "O3") == 0 || strstr(name, "warn");
}

static bool all_have(const struct choice *choice, const char *option)
{
    for (size_t i = 0; i < choice->link->fragment_count; i++) {
        const char *rest = find_value(choice->link->fragments[i], choice->sm, option);
        if (!rest || *rest)
            return false;
    }
    return true;
}

/* A file of controls was made for one compile's code, and a link does not track it. */
static void choose_for_ptxas(struct choice *choice, size_t fragment)
{
    const struct options *options = choice->link->fragments[fragment];
    for (const struct input_option *at = options->passed; at < options->passed + options->passed_count; at++) {
        if (at->min_sm > choice->sm || strncmp(at->text, PTXAS, strlen(PTXAS)) != 0)
            continue;
        const char *setting = at->text + strlen(PTXAS);
        if (leaves_code_alone(setting) || link_sets(choice->link, setting) || strstr(setting, "-apply-controls"))
            continue;
        bool is_shared = all_have(choice, at->text);
        if (is_shared && fragment == 0)
            add(choice, "-Xptxas=", setting);
        else if (!is_shared && strstr(setting, "fmad")) /* the others change only the speed */
            choice->dispute = "-Xptxas=--fmad=";
    }
}

const char *lto_options_for(const struct lto_link *link, uint16_t sm, struct buffer *out)
{
    struct choice choice = {link, sm, out, NULL};
    for (size_t i = 0; i < COUNT_OF(math_settings) && link->fragment_count > 0; i++)
        if (!link_sets(link, math_settings[i].link_name))
            choose_math(&choice, &math_settings[i]);
    if (!link_sets(link, "-maxrregcount"))
        choose_registers(&choice);
    for (size_t i = 0; i < link->fragment_count; i++)
        choose_for_ptxas(&choice, i);
    return choice.dispute;
}
