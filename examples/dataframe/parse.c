#include "parse.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* A value that will be on the kernel's stack. */
struct operand {
    enum type type;
    bool nullable;
    uint32_t step; /* the index of the step that makes it */
};

struct parser {
    const char *text, *at;
    const df_table *table;
    struct plan *plan;
    const struct column *columns[MAX_COLUMNS];
    struct operand stack[MAX_DEPTH];
    int column_count, literal_count, depth, nesting;
};

/* Counts characters of UTF-8, from 1. */
static size_t position(const char *text, const char *where)
{
    size_t count = 1;
    for (; text < where; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

#define FAIL_AT(p, where, format, ...) FAIL(format ", at character %zu", ##__VA_ARGS__, position((p)->text, where))

static const char *const type_names[TYPE_UNSUPPORTED + 1] = {
    [TYPE_BOOL] = "a condition", [TYPE_DATE] = "a date", [TYPE_INT] = "an integer", [TYPE_FLOAT] = "a float"};

enum precedence { OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN };

static const struct infix {
    const char *token; /* each comes before any that it starts with */
    enum precedence precedence;
    enum op op;
} infixes[] = {
    {"or", OR, OP_OR},
    {"and", AND, OP_AND},
    {"<=", COMPARISON, OP_LESS_EQUAL},
    {">=", COMPARISON, OP_GREATER_EQUAL},
    {"<>", COMPARISON, OP_NOT_EQUAL},
    {"!=", COMPARISON, OP_NOT_EQUAL},
    {"<", COMPARISON, OP_LESS},
    {">", COMPARISON, OP_GREATER},
    {"=", COMPARISON, OP_EQUAL},
    {"is", COMPARISON, OP_IS_NULL},
    {"+", SUM, OP_ADD},
    {"-", SUM, OP_SUBTRACT},
    {"*", PRODUCT, OP_MULTIPLY},
    {"/", PRODUCT, OP_DIVIDE},
};

/* ---- Tokens ---- */

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (c & 0x80);
}

static const char *skip_space(struct parser *p)
{
    return p->at += strspn(p->at, " \t\r\n");
}

static bool take(struct parser *p, const char *token)
{
    size_t size = strlen(token);
    if (strncasecmp(skip_space(p), token, size) != 0 || (is_word(token[0]) && is_word(p->at[size])))
        return false;
    p->at += size;
    return true;
}

/* Both or neither, so that a column can be called sum or date. */
static bool take_pair(struct parser *p, const char *first, const char *second)
{
    const char *start = skip_space(p);
    if (take(p, first) && take(p, second))
        return true;
    p->at = start;
    return false;
}

static bool expect(struct parser *p, const char *token)
{
    return take(p, token) || FAIL_AT(p, p->at, "expected %s", token);
}

/* ---- Steps ---- */

static struct operand *top(struct parser *p)
{
    return &p->stack[p->depth - 1];
}

static bool is_number(enum type type)
{
    return type == TYPE_INT || type == TYPE_FLOAT;
}

/* Adds the step that makes the value now on top of the stack. */
static bool emit(struct parser *p, enum op op, int slot, enum type left, enum type right)
{
    if (p->plan->step_count == MAX_STEPS)
        return FAIL("the query has more than %d values and operators", MAX_STEPS - 1);
    top(p)->step = p->plan->step_count++;
    p->plan->steps[top(p)->step] = STEP(op, p->depth - 1, slot, left, right);
    return true;
}

static bool push(struct parser *p, enum op op, int slot, enum type stored)
{
    if (p->depth == MAX_DEPTH)
        return FAIL_AT(p, p->at, "the query is nested too deeply");
    enum type type = stored == TYPE_INT32 ? TYPE_INT : stored == TYPE_FLOAT32 ? TYPE_FLOAT : stored;
    p->stack[p->depth++] = (struct operand){.type = type, .nullable = op == OP_NULLABLE_COLUMN};
    return emit(p, op, slot, stored, 0);
}

static bool push_literal(struct parser *p, enum type type, union literal value)
{
    if (p->literal_count == MAX_LITERALS)
        return FAIL("the query has more than %d literals", MAX_LITERALS);
    p->plan->literals[p->literal_count] = value;
    return push(p, OP_LITERAL, p->literal_count++, type);
}

static bool push_column(struct parser *p, const struct column *column)
{
    int slot = 0;
    while (slot < p->column_count && p->columns[slot] != column)
        slot++;
    if (slot == MAX_COLUMNS)
        return FAIL("the query uses more than %d columns", MAX_COLUMNS);
    p->column_count += slot == p->column_count;
    p->columns[slot] = column;
    p->plan->columns[slot] = column->vector;
    return push(p, column->vector.valid ? OP_NULLABLE_COLUMN : OP_COLUMN, slot, column->type);
}

/* Converting here lets price < 24 and price < 24.5 share a kernel. */
static void make_literal_float(struct plan *plan, struct operand *operand)
{
    uint32_t *step = &plan->steps[operand->step];
    if (STEP_OP(*step) != OP_LITERAL || operand->type != TYPE_INT)
        return;
    union literal *literal = &plan->literals[STEP_SLOT(*step)];
    *literal = (union literal){.real = (double)literal->integer};
    operand->type = TYPE_FLOAT;
    *step = STEP(OP_LITERAL, STEP_DEPTH(*step), STEP_SLOT(*step), TYPE_FLOAT, 0);
}

static enum type result_type(enum op op, enum type left, enum type right)
{
    bool numbers = is_number(left) && is_number(right);
    if (op == OP_WHERE)
        return left;
    if (op == OP_AND || op == OP_OR)
        return left == TYPE_BOOL && right == TYPE_BOOL ? TYPE_BOOL : TYPE_UNSUPPORTED;
    if (op >= OP_LESS)
        return numbers || left == right ? TYPE_BOOL : TYPE_UNSUPPORTED;
    if (numbers)
        return op == OP_DIVIDE || left == TYPE_FLOAT || right == TYPE_FLOAT ? TYPE_FLOAT : TYPE_INT;
    if (left == TYPE_DATE && right == TYPE_INT && (op == OP_ADD || op == OP_SUBTRACT))
        return TYPE_DATE;
    return left == TYPE_DATE && right == TYPE_DATE && op == OP_SUBTRACT ? TYPE_INT : TYPE_UNSUPPORTED;
}

static bool combine(struct parser *p, enum op op, const char *token, const char *where)
{
    struct operand *right = &p->stack[--p->depth], *left = top(p);
    enum type type = result_type(op, left->type, right->type);
    if (type == TYPE_UNSUPPORTED)
        return FAIL_AT(p, where, "%s cannot take %s and %s", token, type_names[left->type], type_names[right->type]);
    if (op == OP_DIVIDE || left->type == TYPE_FLOAT || right->type == TYPE_FLOAT) {
        make_literal_float(p->plan, left);
        make_literal_float(p->plan, right);
    }
    enum type left_type = left->type;
    *left = (struct operand){.type = type, .nullable = left->nullable || right->nullable};
    return emit(p, op, 0, left_type, right->type);
}

static bool change(struct parser *p, enum op op, const char *token, const char *where)
{
    enum type type = top(p)->type;
    if (op == OP_NOT ? type != TYPE_BOOL : !is_number(type))
        return FAIL_AT(p, where, "%s cannot take %s", token, type_names[type]);
    return emit(p, op, 0, type, 0);
}

/* ---- Grammar ---- */

static bool parse_expression(struct parser *p, enum precedence lowest);

static bool parse_number(struct parser *p)
{
    const char *start = p->at;
    char *real_end, *integer_end;
    double real = strtod(start, &real_end);
    errno = 0;
    int64_t integer = strtoll(start, &integer_end, 10);
    bool is_integer = integer_end == real_end;
    p->at = real_end;
    bool hexadecimal = tolower((unsigned char)*integer_end) == 'x'; /* which strtod would round to a float */
    if (p->at == start || hexadecimal || is_word(*p->at) || *p->at == '.')
        return FAIL_AT(p, start, "malformed number");
    if (is_integer ? errno == ERANGE : isinf(real))
        return FAIL_AT(p, start, "the number does not fit in 64 bits");
    return is_integer ? push_literal(p, TYPE_INT, (union literal){.integer = integer})
                      : push_literal(p, TYPE_FLOAT, (union literal){.real = real});
}

static bool parse_date(struct parser *p)
{
    struct tm date = {0};
    const char *end = strptime(p->at, "%Y-%m-%d'", &date);
    int day = date.tm_mday;
    int64_t days = timegm(&date) / (24 * 60 * 60); /* which moves 30 February into March */
    if (!end || strspn(p->at, "0123456789") != 4 || date.tm_mday != day)
        return FAIL_AT(p, p->at, "expected a real date, such as date '1994-01-31'");
    p->at = end;
    return push_literal(p, TYPE_DATE, (union literal){.integer = days});
}

static bool use_column(struct parser *p, const char *name, int size)
{
    const struct column *found = NULL;
    for (const struct column *c = p->table->columns; c < p->table->columns + p->table->column_count; c++) {
        if (strncmp(c->name, name, size) != 0 || c->name[size])
            continue;
        if (found)
            return FAIL_AT(p, name, "more than one column is named \"%s\"", c->name);
        found = c;
    }
    if (!found)
        return FAIL_AT(p, name, "no column is named \"%.*s\"", size, name);
    if (found->type == TYPE_UNSUPPORTED)
        return FAIL_AT(p, name, "cast column \"%s\" to int32, int64, float32, float64 or date32", found->name);
    return push_column(p, found);
}

static bool parse_column(struct parser *p)
{
    bool quoted = take(p, "\"");
    const char *name = p->at;
    while (quoted ? *p->at && *p->at != '"' : is_word(*p->at))
        p->at++;
    int size = (int)(p->at - name);
    if (quoted)
        return expect(p, "\"") && use_column(p, name, size);
    if (size == 0)
        return FAIL_AT(p, name, "expected a column, a number, a date or (");
    if (take(p, "("))
        return FAIL_AT(p, name, "the only functions are sum and count, around the whole expression");
    return use_column(p, name, size);
}

static bool parse_operand(struct parser *p)
{
    const char *start = skip_space(p);
    /* A sign is part of its literal, so that -1 and 1 share a kernel. */
    if (strspn(start + (*start == '-'), "0123456789.") > 0)
        return parse_number(p);
    if (take(p, "-"))
        return parse_expression(p, SIGN) && change(p, OP_NEGATE, "-", start);
    if (take(p, "not"))
        return parse_expression(p, NOT) && change(p, OP_NOT, "not", start);
    if (take(p, "("))
        return parse_expression(p, OR) && expect(p, ")");
    return take_pair(p, "date", "'") ? parse_date(p) : parse_column(p);
}

static bool parse_null_test(struct parser *p)
{
    bool negated = take(p, "not");
    *top(p) = (struct operand){.type = TYPE_BOOL};
    return expect(p, "null") && emit(p, OP_IS_NULL, 0, 0, 0) && (!negated || emit(p, OP_NOT, 0, TYPE_BOOL, 0));
}

static const struct infix *take_infix(struct parser *p, enum precedence lowest)
{
    for (size_t i = 0; i < sizeof infixes / sizeof *infixes; i++)
        if (infixes[i].precedence >= lowest && take(p, infixes[i].token))
            return &infixes[i];
    return NULL;
}

static bool parse_expression(struct parser *p, enum precedence lowest)
{
    if (++p->nesting > MAX_STEPS)
        return FAIL_AT(p, p->at, "the query is nested too deeply");
    bool ok = parse_operand(p);
    for (const struct infix *infix; ok && (infix = take_infix(p, lowest));) {
        const char *where = p->at - strlen(infix->token);
        ok = infix->op == OP_IS_NULL
                 ? parse_null_test(p)
                 : parse_expression(p, infix->precedence + 1) && combine(p, infix->op, infix->token, where);
    }
    p->nesting--;
    return ok;
}

static bool parse_filter(struct parser *p, enum op aggregate)
{
    const char *start = skip_space(p);
    if (!take(p, "where"))
        return true;
    if (aggregate == OP_STORE)
        return FAIL_AT(p, start, "where needs sum(...) or count(...) before it");
    if (!parse_expression(p, OR))
        return false;
    if (top(p)->type != TYPE_BOOL)
        return FAIL_AT(p, start, "where needs a condition, not %s", type_names[top(p)->type]);
    return combine(p, OP_WHERE, "where", start);
}

static bool parse_whole(struct parser *p, struct answer *answer)
{
    enum op op = take_pair(p, "sum", "(") ? OP_SUM : take_pair(p, "count", "(") ? OP_COUNT : OP_STORE;
    if (!parse_expression(p, OR) || (op != OP_STORE && !expect(p, ")")) || !parse_filter(p, op))
        return false;
    if (*skip_space(p))
        return FAIL_AT(p, p->at, "unexpected \"%.20s\"", p->at);
    *answer = (struct answer){op, op == OP_COUNT ? TYPE_INT : top(p)->type, top(p)->nullable};
    return op == OP_SUM ? change(p, op, "sum", p->text) : emit(p, op, 0, top(p)->type, 0);
}

bool parse_query(const char *text, const df_table *table, struct plan *plan, struct answer *answer)
{
    /* The host's locale may have a decimal comma, or another capital of i. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return FAIL("out of memory");
    locale_t hosts = uselocale(plain);
    *plan = (struct plan){.rows = table->rows};
    bool ok = parse_whole(&(struct parser){.text = text, .at = text, .table = table, .plan = plan}, answer);
    uselocale(hosts);
    freelocale(plain);
    return ok;
}
