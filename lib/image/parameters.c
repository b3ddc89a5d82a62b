#include "image/parameters.h"

#include "image/demangle.h"
#include "image/resources.h"
#include "image/types.h"

#include <stdlib.h>

/* A signature is the lowered name of __kiln_probe::__tell<__list<void(TYPES), FACTS> *>: its start, the mangled types,
 * "EJ", each fact as "Ly" NUMBER "E", and its end. The facts of the parameters come first, then those of their
 * pointees. See compile/probe.c. Signatures are stored, so this form stays readable. */
static const char signature_start[] = "_ZN12__kiln_probe6__tellIPNS_6__listIFv", signature_end[] = "EEEEEvv";

enum { NOT_AN_ENUM, SIGNED_ENUM, UNSIGNED_ENUM, BOOL_ENUM };

bool parameters_is_signature(const char *lowered)
{
    return string_starts_with(lowered, signature_start);
}

void parameters_free(struct parameters *parameters)
{
    buffer_free(&parameters->list);
    buffer_free(&parameters->spellings);
}

/* ---- Types ---- */

/* Reads the list in round brackets that ends at `close`. */
static bool read_types(const char *text, const char *close, struct parameters *out)
{
    const char *open = *close == ')' ? demangled_opening(text, close) : NULL;
    int depth = 0;
    if (!open || open + 1 == close)
        return open != NULL;
    for (const char *start = open + 1, *at = start; at <= close; at++) {
        if (at == close || (depth == 0 && *at == ',')) {
            kiln_parameter parameter = {0};
            /* An empty pack leaves its comma behind. */
            if (at > start) {
                type_read(start, (size_t)(at - start), &parameter, &out->spellings);
                buffer_append(&out->spellings, "", 1);
                buffer_append(&out->list, &parameter, sizeof parameter);
            }
            start = at + 2;
        }
        depth += (strchr("(<[{", *at) != NULL) - (strchr(")>]}", *at) != NULL);
    }
    /* An expression's < or > has upset the count. */
    return depth == -1;
}

static bool read_symbol(const char *symbol, struct parameters *out)
{
    struct buffer text = {0};
    bool read = demangle(symbol, &text) && read_types(text.data, text.data + text.size - 1, out);
    out->list.failed |= text.failed;
    buffer_free(&text);
    return read;
}

/* ---- Signatures ---- */

const char *parameters_find_note(const struct image *image, const char *prefix, const char *symbol)
{
    const struct name_pair *pairs;
    const char *found = NULL;
    for (size_t i = name_table_find(&image->kernel_notes, symbol, &pairs); i-- > 0;) {
        const struct lowered_name *note = (const struct lowered_name *)pairs[i].value;
        if (!string_starts_with(note->expression, prefix))
            continue;
        if (found && strcmp(found, note->symbol) != 0)
            return NULL;
        found = note->symbol;
    }
    return found && parameters_is_signature(found) ? found : NULL;
}

static uint32_t element_of(uint64_t facts)
{
    uint64_t size = facts >> 24;
    if ((facts & 3) == NOT_AN_ENUM || size == 0 || size > 16)
        return KILN_TYPE_OTHER;
    if ((facts & 3) == BOOL_ENUM)
        return KILN_TYPE_BOOL;
    uint32_t first = (facts & 3) == SIGNED_ENUM ? KILN_TYPE_INT8 : KILN_TYPE_UINT8;
    return first + (uint32_t)__builtin_ctzll(size) * (KILN_TYPE_INT16 - KILN_TYPE_INT8);
}

static void apply_facts(uint64_t facts, uint32_t *size, uint32_t *alignment)
{
    if (facts && facts >> 24 <= UINT32_MAX) {
        *size = (uint32_t)(facts >> 24);
        *alignment = (uint32_t)(facts & 0xffffff) >> 2;
    }
}

/* With no spellings, nothing says which parameters are pointers, and so their types stay unknown. */
static void add_facts(const uint64_t *facts, struct parameters *out)
{
    size_t count = parameters_count(out);
    for (size_t i = 0; i < count; i++) {
        kiln_parameter *parameter = &parameters_list(out)[i];
        apply_facts(facts[i], &parameter->size, &parameter->alignment);
        apply_facts(facts[count + i], &parameter->pointee_size, &parameter->pointee_alignment);
        if (out->spellings.size > 0 && !(parameter->type & KILN_TYPE_ELEMENT_MASK))
            parameter->type |= element_of(facts[parameter->type & KILN_TYPE_POINTER ? count + i : i]);
    }
}

bool signature_read_facts(const char *signature, struct buffer *facts)
{
    const char *pack = strrchr(signature, 'J'), *at = pack ? pack + 1 : "";
    for (char *end; string_starts_with(at, "Ly"); at = end + (*end == 'E'))
        buffer_append(facts, &(uint64_t){strtoull(at + 2, &end, 10)}, sizeof(uint64_t));
    return strcmp(at, signature_end) == 0;
}

static bool read_signature(const char *signature, size_t facts_of_each, struct parameters *out)
{
    struct buffer facts = {0}, bare = {0}, text = {0};
    const char *pack = strrchr(signature, 'J');
    bool read = signature_read_facts(signature, &facts);
    size_t count = facts.size / sizeof(uint64_t) / facts_of_each;

    /* Nothing refers back to a number, so they can go, and leave the demangler's limit to the types. */
    if (read)
        buffer_printf(&bare, "%.*s%s", (int)(pack + 1 - signature), signature, signature_end);
    const char *close = demangle(buffer_text(&bare), &text) ? memrchr(text.data, ')', text.size - 1) : NULL;
    if (!close || !read_types(text.data, close, out) || parameters_count(out) != count) {
        buffer_truncate(&out->list, 0);
        buffer_truncate(&out->spellings, 0);
        for (size_t i = 0; i < count; i++)
            buffer_append(&out->list, &(kiln_parameter){0}, sizeof(kiln_parameter));
    }
    out->list.failed |= facts.failed || bare.failed || text.failed;
    if (!out->list.failed && count > 0)
        add_facts((const uint64_t *)facts.data, out);
    buffer_free(&facts);
    buffer_free(&bare);
    buffer_free(&text);
    return read;
}

/* ---- Putting them together ---- */

/* Fills in the sizes that only the code knows. Empties *out if what was read cannot be this kernel's. */
static bool settle(bool read, const struct parameters *in_code, struct parameters *out)
{
    if (in_code->known)
        read = read && parameters_count(out) == parameters_count(in_code);
    for (size_t i = 0; read && i < parameters_count(in_code); i++) {
        uint32_t *size = &parameters_list(out)[i].size, true_size = parameters_list(in_code)[i].size;
        read = *size == 0 || *size == true_size;
        *size = true_size;
    }
    if (!read) {
        buffer_truncate(&out->list, 0);
        buffer_truncate(&out->spellings, 0);
    }
    return read;
}

static kiln_status point_to_spellings(struct parameters *out)
{
    out->list.failed |= out->spellings.failed;
    TRY(buffer_status(&out->list));
    const char *spelling = buffer_text(&out->spellings);
    for (size_t i = 0; i < parameters_count(out); i++) {
        parameters_list(out)[i].name = "";
        parameters_list(out)[i].spelling = spelling;
        spelling += *spelling ? strlen(spelling) + 1 : 0;
    }
    return KILN_OK;
}

kiln_status parameters_read_signature(const char *signature, size_t facts_of_each, struct parameters *out)
{
    *out = (struct parameters){0};
    out->known = parameters_is_signature(signature) && read_signature(signature, facts_of_each, out);
    if (!out->known)
        buffer_truncate(&out->list, 0);
    return point_to_spellings(out);
}

kiln_status parameters_read(const struct image *image, const char *symbol, struct parameters *out)
{
    struct parameters in_code = {0};
    const char *signature = parameters_find_note(image, SIGNATURE_PREFIX, symbol);
    *out = (struct parameters){0};
    out->counted = in_code.known = resources_list_parameters(image, symbol, &in_code.list);
    out->known = (signature && settle(read_signature(signature, FACTS_OF_A_PARAMETER, out), &in_code, out)) ||
                 settle(read_symbol(symbol, out), &in_code, out);
    if (!out->known) {
        out->known = in_code.known;
        buffer_append(&out->list, buffer_text(&in_code.list), in_code.list.size);
    }
    out->list.failed |= in_code.list.failed;
    parameters_free(&in_code);
    return point_to_spellings(out);
}
