// One stack machine, compiled two ways. evaluate<> reads its steps from the plan, and so answers any query.
// evaluate<steps...> knows them, so the compiler folds away every switch and keeps the stack in registers.
#include "plan.h"

#define INLINE __device__ __forceinline__
#define EACH_ROW(r) _Pragma("unroll") for (int r = 0; r < THREAD_ROWS; r++)

constexpr unsigned ALL_LANES = ~0u, ALL_ROWS = (1u << THREAD_ROWS) - 1;

// A thread's rows lie WARP apart, so that its warp reads and writes neighbouring addresses.
struct Values {
    int64_t bits[THREAD_ROWS];
    unsigned valid; // a bit for each row
};

INLINE unsigned lane()
{
    return threadIdx.x % WARP;
}

INLINE int64_t row_of(int64_t tile, int r)
{
    return tile * TILE_ROWS + lane() + r * WARP;
}

INLINE double real(int64_t bits)
{
    return __longlong_as_double(bits);
}

template <class T> INLINE int64_t to_bits(T value)
{
    return value;
}

INLINE int64_t to_bits(double value)
{
    return __double_as_longlong(value);
}

INLINE int64_t to_bits(float value)
{
    return __double_as_longlong(value);
}

template <class T> INLINE T from_bits(int64_t bits)
{
    return bits;
}

template <> INLINE double from_bits<double>(int64_t bits)
{
    return real(bits);
}

template <class T> INLINE Values load_as(const void *values, int64_t tile)
{
    Values v{{}, ALL_ROWS};
    EACH_ROW(r) v.bits[r] = to_bits(static_cast<const T *>(values)[row_of(tile, r)]);
    return v;
}

INLINE Values load(unsigned type, const void *values, int64_t tile)
{
    switch (type) {
    case TYPE_DATE:
    case TYPE_INT32:
        return load_as<int32_t>(values, tile);
    case TYPE_FLOAT32:
        return load_as<float>(values, tile);
    default:
        return load_as<int64_t>(values, tile);
    }
}

INLINE unsigned load_bitmap(const uint32_t *words, int64_t tile)
{
    unsigned mask = 0;
    EACH_ROW(r) mask |= (words[tile * THREAD_ROWS + r] >> lane() & 1) << r;
    return mask;
}

INLINE void store_bitmap(uint32_t *words, int64_t tile, unsigned mask)
{
    uint32_t mine = 0;
    EACH_ROW(r)
    {
        uint32_t word = __ballot_sync(ALL_LANES, mask >> r & 1);
        mine = lane() == r ? word : mine;
    }
    if (lane() < THREAD_ROWS)
        words[tile * THREAD_ROWS + lane()] = mine;
}

INLINE unsigned true_rows(const Values &v)
{
    unsigned mask = 0;
    EACH_ROW(r) mask |= unsigned(v.bits[r]) << r;
    return mask & v.valid;
}

INLINE unsigned false_rows(const Values &v)
{
    return v.valid & ~true_rows(v);
}

INLINE Values booleans(unsigned mask, unsigned valid)
{
    Values v{{}, valid};
    EACH_ROW(r) v.bits[r] = mask >> r & 1;
    return v;
}

// A row in neither mask is null, as in SQL.
INLINE Values logic(unsigned yes, unsigned no)
{
    return booleans(yes, yes | no);
}

template <class T, class F> INLINE Values apply(Values a, const Values &b, F f)
{
    EACH_ROW(r) a.bits[r] = to_bits(f(from_bits<T>(a.bits[r]), from_bits<T>(b.bits[r])));
    a.valid &= b.valid;
    return a;
}

// Integers are compared as signed, but summed and multiplied as unsigned, where overflow is defined.
template <class Ordered, class Wrapping> INLINE Values calculate(unsigned op, const Values &a, const Values &b)
{
    switch (op) {
    case OP_ADD:
        return apply<Wrapping>(a, b, [](auto x, auto y) { return x + y; });
    case OP_SUBTRACT:
        return apply<Wrapping>(a, b, [](auto x, auto y) { return x - y; });
    case OP_MULTIPLY:
        return apply<Wrapping>(a, b, [](auto x, auto y) { return x * y; });
    case OP_LESS:
        return apply<Ordered>(a, b, [](auto x, auto y) { return x < y; });
    case OP_LESS_EQUAL:
        return apply<Ordered>(a, b, [](auto x, auto y) { return x <= y; });
    case OP_GREATER:
        return apply<Ordered>(a, b, [](auto x, auto y) { return x > y; });
    case OP_GREATER_EQUAL:
        return apply<Ordered>(a, b, [](auto x, auto y) { return x >= y; });
    case OP_EQUAL:
        return apply<Ordered>(a, b, [](auto x, auto y) { return x == y; });
    default:
        return apply<Ordered>(a, b, [](auto x, auto y) { return x != y; });
    }
}

INLINE Values as_float(unsigned type, Values v)
{
    if (type != TYPE_FLOAT)
        EACH_ROW(r) v.bits[r] = to_bits(double(v.bits[r]));
    return v;
}

INLINE Values combine(uint32_t step, Values a, const Values &b)
{
    unsigned left = STEP_LEFT(step), right = STEP_RIGHT(step);
    switch (STEP_OP(step)) {
    case OP_AND:
        return logic(true_rows(a) & true_rows(b), false_rows(a) | false_rows(b));
    case OP_OR:
        return logic(true_rows(a) | true_rows(b), false_rows(a) & false_rows(b));
    case OP_WHERE:
        a.valid &= true_rows(b);
        return a;
    case OP_DIVIDE:
        return apply<double>(as_float(left, a), as_float(right, b), [](auto x, auto y) { return x / y; });
    }
    if (left == TYPE_FLOAT || right == TYPE_FLOAT)
        return calculate<double, double>(STEP_OP(step), as_float(left, a), as_float(right, b));
    return calculate<int64_t, uint64_t>(STEP_OP(step), a, b);
}

INLINE Values change(uint32_t step, Values v)
{
    switch (STEP_OP(step)) {
    case OP_NOT:
        return logic(false_rows(v), true_rows(v));
    case OP_IS_NULL:
        return booleans(~v.valid, ALL_ROWS);
    }
    EACH_ROW(r) v.bits[r] = STEP_LEFT(step) == TYPE_FLOAT ? to_bits(-real(v.bits[r])) : to_bits(-uint64_t(v.bits[r]));
    return v;
}

INLINE Values fetch(uint32_t step, const plan &p, int64_t tile)
{
    Values v{{}, ALL_ROWS};
    if (STEP_OP(step) == OP_LITERAL)
        EACH_ROW(r) v.bits[r] = p.literals[STEP_SLOT(step)].integer;
    else
        v = load(STEP_LEFT(step), p.columns[STEP_SLOT(step)].values, tile);
    if (STEP_OP(step) == OP_NULLABLE_COLUMN)
        v.valid = load_bitmap(p.columns[STEP_SLOT(step)].valid, tile);
    return v;
}

INLINE void store(unsigned type, const vector &output, int64_t tile, const Values &v)
{
    if (type == TYPE_BOOL)
        store_bitmap(static_cast<uint32_t *>(output.values), tile, true_rows(v));
    else if (type == TYPE_DATE)
        EACH_ROW(r) static_cast<int32_t *>(output.values)[row_of(tile, r)] = v.bits[r];
    else
        EACH_ROW(r) static_cast<int64_t *>(output.values)[row_of(tile, r)] = v.bits[r];
    if (output.valid)
        store_bitmap(output.valid, tile, v.valid);
}

INLINE void accumulate(uint32_t step, int64_t rows, int64_t tile, const Values &v, total &sum)
{
    EACH_ROW(r)
    {
        bool counts = (v.valid >> r & 1) & (row_of(tile, r) < rows);
        int64_t bits = counts && STEP_OP(step) == OP_SUM ? v.bits[r] : 0;
        sum.count += counts;
        if (STEP_LEFT(step) == TYPE_FLOAT)
            sum.real += real(bits);
        else
            sum.integer += bits;
    }
}

// The top of the stack is kept apart, so that it stays in registers for the interpreter too.
INLINE void execute(uint32_t step, const plan &p, int64_t tile, Values &top, Values *stack, total &sum)
{
    if (STEP_OP(step) <= OP_LITERAL) {
        if (STEP_DEPTH(step) > 0)
            stack[STEP_DEPTH(step) - 1] = top;
        top = fetch(step, p, tile);
    } else if (STEP_OP(step) <= OP_IS_NULL) {
        top = change(step, top);
    } else if (STEP_OP(step) < OP_STORE) {
        top = combine(step, stack[STEP_DEPTH(step)], top);
    } else if (STEP_OP(step) == OP_STORE) {
        store(STEP_LEFT(step), p.output, tile, top);
    } else {
        accumulate(step, p.rows, tile, top, sum);
    }
}

INLINE total warp_total(total sum)
{
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        sum.count += __shfl_down_sync(ALL_LANES, sum.count, distance);
        sum.integer += __shfl_down_sync(ALL_LANES, sum.integer, distance);
        sum.real += __shfl_down_sync(ALL_LANES, sum.real, distance);
    }
    return sum;
}

// No atomics: a fixed order of additions gives the same sum from both kernels, on every run.
INLINE void store_block_total(total *totals, total sum)
{
    __shared__ total warps[BLOCK_THREADS / WARP];
    sum = warp_total(sum);
    if (lane() == 0)
        warps[threadIdx.x / WARP] = sum;
    __syncthreads();
    if (threadIdx.x < WARP) {
        sum = warp_total(lane() < BLOCK_THREADS / WARP ? warps[lane()] : total{});
        if (lane() == 0)
            totals[blockIdx.x] = sum;
    }
}

template <uint32_t... Steps> __global__ void __launch_bounds__(BLOCK_THREADS) evaluate(const plan p)
{
    constexpr int64_t WARPS = BLOCK_THREADS / WARP;
    total sum{};
    for (int64_t tile = blockIdx.x * WARPS + threadIdx.x / WARP; tile * TILE_ROWS < p.rows; tile += gridDim.x * WARPS) {
        Values top{}, stack[MAX_DEPTH];
        if constexpr (sizeof...(Steps) > 0)
            (execute(Steps, p, tile, top, stack, sum), ...);
        else
            for (uint32_t i = 0; i < p.step_count; i++)
                execute(p.steps[i], p, tile, top, stack, sum);
    }
    if (p.totals)
        store_block_total(p.totals, sum);
}
