#include "image/types.h"

#include "base/table.h"

#include <stdio.h>

enum { ELEMENT_SHIFT = 8, LANES_SHIFT = 16, POINTER_SIZE = 8, MAX_VECTOR_ALIGNMENT = 16 };

/* The first row of each element gives its name in messages. `vector` is how the names of its vectors start, and `end`
 * is what follows their number of lanes. */
static const struct element {
    const char *name;
    uint32_t type, size;
    const char *vector, *end;
} elements[] = {
    {"void", KILN_TYPE_VOID, 0, NULL, NULL},
    {"bool", KILN_TYPE_BOOL, 1, NULL, NULL},
    {"char", KILN_TYPE_CHAR, 1, NULL, NULL},
    {"signed char", KILN_TYPE_INT8, 1, "char", ""},
    {"unsigned char", KILN_TYPE_UINT8, 1, "uchar", ""},
    {"char8_t", KILN_TYPE_UINT8, 1, NULL, NULL},
    {"short", KILN_TYPE_INT16, 2, "short", ""},
    {"unsigned short", KILN_TYPE_UINT16, 2, "ushort", ""},
    {"char16_t", KILN_TYPE_UINT16, 2, NULL, NULL},
    {"int", KILN_TYPE_INT32, 4, "int", ""},
    {"unsigned int", KILN_TYPE_UINT32, 4, "uint", ""},
    {"char32_t", KILN_TYPE_UINT32, 4, NULL, NULL},
    {"wchar_t", KILN_TYPE_INT32, 4, NULL, NULL},
    {"long", KILN_TYPE_INT64, 8, "long", ""},
    {"unsigned long", KILN_TYPE_UINT64, 8, "ulong", ""},
    {"long long", KILN_TYPE_INT64, 8, "longlong", ""},
    {"unsigned long long", KILN_TYPE_UINT64, 8, "ulonglong", ""},
    {"__int128", KILN_TYPE_INT128, 16, NULL, NULL},
    {"unsigned __int128", KILN_TYPE_UINT128, 16, NULL, NULL},
    {"__half", KILN_TYPE_FLOAT16, 2, "__half", ""},
    {"_Float16", KILN_TYPE_FLOAT16, 2, NULL, NULL},
    {"__nv_bfloat16", KILN_TYPE_BFLOAT16, 2, "__nv_bfloat16", ""},
    {"float", KILN_TYPE_FLOAT32, 4, "float", ""},
    {"double", KILN_TYPE_FLOAT64, 8, "double", ""},
    {"__nv_fp8_e4m3", KILN_TYPE_FLOAT8_E4M3, 1, "__nv_fp8x", "_e4m3"},
    {"__nv_fp8_e5m2", KILN_TYPE_FLOAT8_E5M2, 1, "__nv_fp8x", "_e5m2"},
    {"__nv_fp8_e8m0", KILN_TYPE_FLOAT8_E8M0, 1, "__nv_fp8x", "_e8m0"},
    {"c10::Half", KILN_TYPE_FLOAT16, 2, NULL, NULL},
    {"c10::BFloat16", KILN_TYPE_BFLOAT16, 2, NULL, NULL},
    {"c10::Float8_e4m3fn", KILN_TYPE_FLOAT8_E4M3, 1, NULL, NULL},
    {"c10::Float8_e5m2", KILN_TYPE_FLOAT8_E5M2, 1, NULL, NULL},
};

/* ---- Reading ---- */

struct type_text {
    const char *text;
    size_t size;
};

struct layout {
    uint32_t type, size, alignment;
};

static bool equals(struct type_text span, const char *text)
{
    return span.size == strlen(text) && memcmp(span.text, text, span.size) == 0;
}

static bool drop_end(struct type_text *span, const char *end)
{
    size_t size = strlen(end);
    bool found = span->size >= size && memcmp(span->text + span->size - size, end, size) == 0;
    span->size -= found ? size : 0;
    return found;
}

/* Gives them as KILN_TYPE_CONST, and 1 for volatile. */
static uint32_t drop_qualifiers(struct type_text *span)
{
    for (uint32_t found = 0;;) {
        if (drop_end(span, " const"))
            found |= KILN_TYPE_CONST;
        else if (drop_end(span, " volatile"))
            found |= 1;
        else if (!drop_end(span, " restrict"))
            return found;
    }
}

static bool read_vector(struct type_text name, const struct element *element, struct layout *out)
{
    uint32_t alignment = drop_end(&name, "_32a") ? 32 : drop_end(&name, "_16a") ? 16 : 0;
    if (!element->vector || !drop_end(&name, element->end) || name.size == 0)
        return false;
    uint32_t lanes = (uint32_t)(name.text[--name.size] - '0'), size = lanes * element->size;
    if (lanes < 1 || lanes > 4 || !equals(name, element->vector))
        return false;
    if (!alignment)
        alignment = lanes == 3 ? element->size : size < MAX_VECTOR_ALIGNMENT ? size : MAX_VECTOR_ALIGNMENT;
    *out = (struct layout){element->type | (lanes > 1 ? lanes << LANES_SHIFT : 0), size, alignment};
    return true;
}

/* Narrows "cuda::std::complex<float>", in any namespace, to "float". */
static bool enter_complex(struct type_text *name)
{
    const char *open = memchr(name->text, '<', name->size);
    struct type_text head = {name->text, open ? (size_t)(open - name->text) : 0};
    if (!(equals(head, "complex") || drop_end(&head, "::complex")) || !drop_end(name, ">"))
        return false;
    *name = (struct type_text){open + 1, (size_t)(name->text + name->size - (open + 1))};
    return true;
}

static struct layout read_name(struct type_text name)
{
    struct layout layout;
    bool is_complex = enter_complex(&name);
    for (const struct element *each = elements; each < elements + COUNT_OF(elements); each++) {
        /* Libraries differ in how they align a complex. */
        if (equals(name, each->name) && is_complex)
            return (struct layout){each->type | KILN_TYPE_X2 | KILN_TYPE_COMPLEX, 2 * each->size, 0};
        if (equals(name, each->name))
            return (struct layout){each->type, each->size, each->size};
        if (!is_complex && read_vector(name, each, &layout))
            return layout;
    }
    return (struct layout){0};
}

/* As in "float (*)(int)" and "int (*) [3]". Returns that bracket, or NULL. */
static const char *points_to_function_or_array(struct type_text type)
{
    int angles = 0;
    for (size_t i = 0; i + 1 < type.size; i++) {
        angles += (type.text[i] == '<') - (type.text[i] == '>');
        if (angles == 0 && type.text[i] == '(' && type.text[i + 1] == '*')
            return type.text + i;
    }
    return NULL;
}

/* "float const* const*" becomes "const float * const *". */
static void respell(struct type_text type, struct buffer *out)
{
    struct type_text base = type;
    uint32_t qualifiers;
    size_t stars;
    do {
        stars = base.size;
        qualifiers = drop_qualifiers(&base);
    } while (drop_end(&base, "*"));
    buffer_printf(out, "%s%s%.*s", qualifiers & KILN_TYPE_CONST ? "const " : "", qualifiers & 1 ? "volatile " : "",
                  (int)base.size, base.text);
    for (size_t i = stars; i < type.size; i++) {
        buffer_append(out, " ", type.text[i] == '*' && i > 0 && !strchr("*:", type.text[i - 1]));
        buffer_append(out, type.text + i, 1);
    }
}

void type_read(const char *text, size_t size, kiln_parameter *parameter, struct buffer *spelling)
{
    struct type_text type = {text, size};
    drop_qualifiers(&type);
    respell(type, spelling);

    struct type_text pointee = type;
    struct layout layout = {KILN_TYPE_POINTER, POINTER_SIZE, POINTER_SIZE}, target = {0};
    const char *bracket = points_to_function_or_array(type);
    if (bracket) {
        /* Nothing writes a function. */
        bool is_function = type.text + type.size - bracket > 4 && memcmp(bracket, "(*)(", 4) == 0;
        target.type = KILN_TYPE_OTHER | (is_function ? KILN_TYPE_CONST : 0);
    } else if (!drop_end(&pointee, "::*") && drop_end(&pointee, "*")) {
        layout.type |= drop_qualifiers(&pointee) & KILN_TYPE_CONST;
        target = drop_end(&pointee, "*") ? (struct layout){KILN_TYPE_ADDRESS, POINTER_SIZE, POINTER_SIZE}
                                         : read_name(pointee);
    } else {
        layout = read_name(type);
    }
    parameter->type = layout.type | target.type;
    parameter->size = layout.size;
    parameter->alignment = layout.alignment;
    parameter->pointee_size = target.size;
    parameter->pointee_alignment = target.alignment;
}

/* ---- Checking ---- */

static bool is_integer(uint32_t element)
{
    return element >= KILN_TYPE_INT8 && element <= KILN_TYPE_UINT128;
}

/* Whether it says nothing that could be compared. A later release's element is such a one. */
static bool is_opaque(uint32_t element)
{
    return element <= KILN_TYPE_VOID || element > KILN_TYPE_ADDRESS;
}

static bool elements_match(uint32_t a, uint32_t b)
{
    uint32_t low = a < b ? a : b, high = a < b ? b : a;
    return a == b || (low == KILN_TYPE_CHAR && high <= KILN_TYPE_UINT8);
}

/* The integers come in pairs, the signed one first. */
static bool differ_in_sign(uint32_t a, uint32_t b)
{
    return is_integer(a) && is_integer(b) &&
           (a - KILN_TYPE_INT8) >> (ELEMENT_SHIFT + 1) == (b - KILN_TYPE_INT8) >> (ELEMENT_SHIFT + 1);
}

bool type_fits(uint32_t argument, uint32_t parameter)
{
    uint32_t given = argument & KILN_TYPE_ELEMENT_MASK, wanted = parameter & KILN_TYPE_ELEMENT_MASK;
    if (argument == KILN_TYPE_UNKNOWN || parameter == KILN_TYPE_UNKNOWN)
        return true;
    if ((argument ^ parameter) & KILN_TYPE_POINTER)
        return argument == KILN_TYPE_UINT64;
    /* An unknown element may be a typedef that has const in it. */
    if ((argument & ~parameter & KILN_TYPE_CONST) && wanted != KILN_TYPE_UNKNOWN)
        return false;
    if (is_opaque(given) || is_opaque(wanted))
        return true;
    if (parameter & KILN_TYPE_POINTER)
        return elements_match(given, wanted);
    return !((argument ^ parameter) & KILN_TYPE_LANES_MASK) &&
           (elements_match(given, wanted) || differ_in_sign(given, wanted));
}

struct type_name type_name(uint32_t type)
{
    const struct element *element = elements;
    while (element < elements + COUNT_OF(elements) && element->type != (type & KILN_TYPE_ELEMENT_MASK))
        element++;
    const char *other = (type & KILN_TYPE_ELEMENT_MASK) == KILN_TYPE_ADDRESS ? "pointer" : "struct";
    const char *name = element < elements + COUNT_OF(elements) ? element->name : other;
    const char *before = type & KILN_TYPE_CONST ? "const " : "", *after = type & KILN_TYPE_POINTER ? " *" : "";
    uint32_t lanes = (type & KILN_TYPE_LANES_MASK) >> LANES_SHIFT;
    struct type_name out;
    if (type & KILN_TYPE_COMPLEX)
        snprintf(out.text, sizeof out.text, "%scomplex<%s>%s", before, name, after);
    else if (lanes)
        snprintf(out.text, sizeof out.text, "%s%s x %u%s", before, name, lanes, after);
    else
        snprintf(out.text, sizeof out.text, "%s%s%s", before, name, after);
    return out;
}
