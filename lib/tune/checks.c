#include "tune/checks.h"

/* Each try compares everything, and a list of arrays may be long. */
enum { MOST_GUESSES = 8 };

static bool has_reference(const struct data *data, const struct guarded *output)
{
    return !output->is_variable && (data->has_reference || output->given.reference);
}

/* ---- Comparing ---- */

static const char *authority_for(const struct data *data, const struct guarded *output)
{
    if (!has_reference(data, output))
        return "the first that ran gave";
    return output->is_unchanged && !output->given.reference && !data->has_passed
               ? "the reference, which must work in place, left it at"
               : "the reference has";
}

static kiln_status compare_variable(struct data *data, struct guarded *output, bool is_as_given, struct buffer *why)
{
    if (output->may_be_own && !(output->expected && output->saved.copy))
        return KILN_OK;
    /* If the first to pass left it alone, so must this one, whose program may have another value in it. */
    if (data->has_passed && output->saved.copy && (!output->expected || output->is_unchanged))
        TRY(guarded_expect(&data->inspection, output, output->saved.copy));
    if (output->expected && output->saved.copy)
        TRY(guarded_check(&data->inspection, output, authority_for(data, output), is_as_given, why));
    else if (output->expected && !output->is_unchanged)
        buffer_printf(why, "it does not write %s, but the first that ran did", output->given.name);
    if (why->size > 0)
        buffer_printf(why, "; if that may differ, name it as scratch");
    return buffer_status(why);
}

/* With a buffer cleared, a right kernel may well leave an element of another as it was. */
static kiln_status compare(struct data *data, bool is_as_given, struct buffer *why)
{
    FOR_EACH_OUTPUT (data, output) {
        if (output->is_variable)
            TRY(compare_variable(data, output, is_as_given, why));
        else if (output->expected)
            TRY(guarded_check(&data->inspection, output, authority_for(data, output), is_as_given, why));
        if (why->size > 0)
            return KILN_OK;
    }
    FOR_EACH_OUTPUT (data, output)
        if (!data->has_passed && output->saved.copy && !output->expected)
            TRY(guarded_expect(&data->inspection, output, output->saved.address));
    data->has_passed = true;
    return KILN_OK;
}

/* ---- Clearing ---- */

/* An input looks as if it held the answer too, and other threads may be reading it. */
static bool is_the_kernels_to_write(const struct guarded *output)
{
    unsigned uses = output->reach & (POINTER_READ | POINTER_WRITTEN | POINTER_ESCAPES);
    return uses != POINTER_READ &&
           ((output->reach & (POINTER_WRITTEN | REACH_WRITABLE)) || !output->is_unchanged || output->given.reference);
}

/* A right kernel must come to no harm by the zeros. */
static bool may_be_cleared(const struct data *data, const struct guarded *output)
{
    return !output->is_variable && output->held_a_part && is_the_kernels_to_write(output) &&
           !(output->reach & POINTER_STEERS) && !((output->reach & POINTER_ESCAPES) && data->guesses == MOST_GUESSES);
}

/* For the present configuration. */
static bool is_to_be_cleared(const struct guarded *output)
{
    return output->clearing == CLEARING_HARMLESS && !(output->reach & POINTER_STEERS);
}

static struct guarded *next_to_try(struct data *data)
{
    FOR_EACH_OUTPUT (data, output)
        if (output->clearing == CLEARING_UNTRIED && !output->was_cleared && may_be_cleared(data, output))
            return output;
    return NULL;
}

static kiln_status settle_clearing(struct data *data)
{
    struct guarded *tried = next_to_try(data);
    struct buffer why = {0};
    kiln_status status = compare(data, false, &why);
    tried->was_cleared = true;
    data->guesses += (tried->reach & POINTER_ESCAPES) != 0;
    /* Beside a reference, it may be this configuration that is at fault, so the next is tried too. */
    if (why.size == 0)
        tried->clearing = CLEARING_HARMLESS;
    else if (!has_reference(data, tried) || (tried->reach & POINTER_ESCAPES))
        tried->clearing = CLEARING_HARMFUL;
    buffer_free(&why);
    return status;
}

/* ---- Poison ---- */

static bool is_never_read(const struct data *data, const struct guarded *wanted)
{
    FOR_EACH_OUTPUT (data, other)
        if (!other->is_variable && (other->reach & (POINTER_READ | POINTER_ESCAPES)) &&
            other->saved.address < wanted->saved.address + wanted->saved.size &&
            wanted->saved.address < other->saved.address + other->saved.size)
            return false;
    return true;
}

static bool changes_nothing(const struct data *data)
{
    FOR_EACH_OUTPUT (data, output)
        if (output->expected && !output->is_unchanged)
            return false;
    return true;
}

/* 0 if it gets none. Tuning on zeros shows nothing of a buffer that is also read, so that gets a harmless number. */
static char poison_for(const struct data *data, const struct guarded *output)
{
    const char vast_or_nan = 0x7f, small_or_one = 0x3c; /* in each floating-point type */
    if (output->is_variable || !output->expected || (output->reach & POINTER_ESCAPES) ||
        (!(output->reach & POINTER_WRITTEN) && output->may_leave == SIZE_MAX))
        return 0;
    if (is_never_read(data, output))
        return vast_or_nan;
    if (output->stays_zero && !(output->reach & POINTER_STEERS) && is_floating_point(output->tolerance.element) &&
        changes_nothing(data))
        return small_or_one;
    return 0;
}

/* The first sets the mark. Beside a reference it is not taken to be right, so any that writes more lowers it. */
static kiln_status count_unwritten(struct data *data, struct buffer *why)
{
    FOR_EACH_OUTPUT (data, output) {
        size_t count;
        if (!output->poison || why->size > 0)
            continue;
        TRY(guarded_count_unwritten(&data->inspection, output, &count));
        if (count > output->may_leave)
            buffer_printf(why, "it writes %zu fewer elements of %s than another configuration",
                          count - output->may_leave, output->given.name);
        else if (output->may_leave == SIZE_MAX || has_reference(data, output))
            output->may_leave = count;
    }
    return buffer_status(why);
}

/* ---- The rounds ---- */

kiln_status checks_prepare(struct data *data, enum round round)
{
    const struct guarded *tried = round == ROUND_TRYING ? next_to_try(data) : NULL;
    FOR_EACH_OUTPUT (data, output) {
        output->was_cleared &= round != ROUND_AS_GIVEN;
        output->missed = round == ROUND_AS_GIVEN ? NULL : output->missed;
        if (output == tried || (round == ROUND_CLEARED && is_to_be_cleared(output)))
            TRY(saved_fill(data->inspection.target, &output->saved, 0));
        else if (round == ROUND_POISONED && output->poison)
            TRY(saved_fill(data->inspection.target, &output->saved, (unsigned char)output->poison));
    }
    return KILN_OK;
}

kiln_status checks_judge(struct data *data, enum round round, struct buffer *why)
{
    if (round == ROUND_TRYING)
        return settle_clearing(data);
    return round == ROUND_POISONED ? count_unwritten(data, why) : compare(data, round == ROUND_AS_GIVEN, why);
}

enum round checks_after(struct data *data, enum round round)
{
    bool clears = false, poisons = false;
    if (round <= ROUND_TRYING && next_to_try(data))
        return ROUND_TRYING;
    FOR_EACH_OUTPUT (data, output) {
        clears |= is_to_be_cleared(output) && !output->was_cleared;
        output->poison = poison_for(data, output);
        poisons |= output->poison != 0;
    }
    if (round < ROUND_CLEARED && clears)
        return ROUND_CLEARED;
    return round < ROUND_POISONED && poisons ? ROUND_POISONED : NO_MORE_ROUNDS;
}

/* A buffer that is written anew may hold this configuration's own result, and another round has vouched for it. */
kiln_status checks_conclude(const struct data *data, struct buffer *why)
{
    FOR_EACH_OUTPUT (data, output) {
        if (!output->missed || output->poison || is_to_be_cleared(output) || why->size > 0)
            continue;
        uint32_t element = output->tolerance.element;
        buffer_printf(why, "element %zu of %s is left at ", output->missed->offset / number_size(element),
                      output->given.name);
        describe_element(element, output->missed->before, why);
        buffer_printf(why, ", but %s ", authority_for(data, output));
        describe_element(element, output->expected + output->missed->offset, why);
    }
    return buffer_status(why);
}

bool checks_are_blind(const struct data *data)
{
    bool compares = false;
    FOR_EACH_OUTPUT (data, output) {
        if (output->clearing == CLEARING_HARMLESS ||
            output->may_leave < output->saved.size / number_size(output->tolerance.element))
            return false;
        /* With no witness, a change within the tolerance is not missed. */
        if (output->expected && !output->is_unchanged && (!output->held_the_answer || output->witnesses.size > 0))
            return false;
        compares |=
            output->expected && (output->is_variable || (output->ever_reach & (POINTER_WRITTEN | POINTER_ESCAPES)));
    }
    return compares;
}
