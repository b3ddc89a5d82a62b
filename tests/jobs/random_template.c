#include "random_template.h"

#include "base/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Something at file scope, and a statement of the kernel that uses it. In both, # stands for the feature's number.
 * The kernel has float *p, int *q, float x and int i, and the template has int N.
 *     @Q  a function's qualifiers      @I  an int, constant or not      @F  a float, constant or not
 *     @B  statements on float a, b and int n, with no side effect       @S  those, or some that use float *m too */
struct feature {
    const char *declaration, *use;
};

/* Those that a batch should survive come first, and are chosen more often: a wrongly kept batch is among them. */
enum { PRIVATE_FEATURES = 16 };

static const struct feature features[] = {
    {"", "x = x * @F + @F;"},
    {"", "for (int j = 0; j < @I; j++) x += p[j * N + i] * @F;"},
    {"", "x += expf(x * @F) / @F + fmaxf(x, @F) + min(i, @I) + __shfl_xor_sync(~0u, x, @I);"},
    {"", "switch (i + N) { case 0: x += p[9]; break; case 1: x *= x; break; case 2: q[7] = 1; break; case 3: x = -x; "
         "break; case 4: q[3] = i; break; case 5: x /= p[2]; }"},
    {"", "{ float t[16]; for (int j = 0; j < 16; j++) t[j] = p[j] * N; x += t[i & 15]; }"},
    {"", "{ const int t[6] = {N, 4, 9, 2, 7, #}; x += t[i]; }"},
    {"template <int M> @Q float f#(float a, float b) { int n = M; @B return a; }", "x = f#<N>(x, @F) + @F;"},
    {"", "{ __shared__ float s[32 * N + 3]; s[i] = x; __syncthreads(); x = s[@I]; }"},
    {"template <int M> @Q float *f#() { __shared__ float s[64 * M + 1]; return s; }",
     "f#<N>()[i] = x; __syncthreads(); x = f#<N>()[@I];"},
    {"",
     "{ extern __shared__ __align__(4 << N % 3) float s#[]; s#[i] = x; __syncthreads(); x = s#[0] + s#[1] + s#[2] + "
     "s#[3]; }"},
    {"extern __shared__ float s#[];", "s#[i] = x; __syncthreads(); x = s#[@I] + s#[0] + s#[1];"},
    {"__device__ float v#[8], w#[8];", "x += (N & 1 ? v# : w#)[i];"},
    {"static __device__ const float v#[3] = {1, 2, 3}, w#[2] = {4, 5};", "x += N & 1 ? v#[i] : w#[i];"},
    {"template <int M> @Q float g#(float a, float b, int n) { @B return a; }\n"
     "template <int M> @Q float f#(float *m, float a, float b, int n) { @S @S return g#<M>(a, b, n); }",
     "x = f#<N>(p, x, @F, @I) + f#<N>(p + 1, @F, x, @I);"},
    {"", "{ float t[4] = {}; new (&t[@I & 3]) float(x * @F); x = t[0] + t[N & 3] + *new (p + @I) float(x * @F); }"},
    {"", "{ __shared__ float s[64]; x = *new (N & 1 ? s : p + @I) float(x * @F) + @F; __syncthreads(); x += s[i]; }"},

    /* Helpers. */
    {"", "x += sinf(x * @F);"},
    {"", "x += (float)(pow((double)x, N + 1.37) + sqrt(x * 1.000123));"},
    {"@Q float f#(float a, float b, int n) { @B return a; }", "x = f#(x, @F, @I) + @F;"},
    {"@Q float f#(float a, float b, int n) { @B return a; }", "x = f#(@F, @F, @I) * f#(x, @F, @I);"},
    {"@Q float f#(float *m, float a, float b, int n) { @S m[n] = a; return a; }", "x = f#(p, x, @F, @I) + @F;"},
    {"@Q float f#(float *m, float a, float b, int n) { @S @S return a; }", "x += f#(p + @I, @F, @F, @I);"},
    {"template <int M> @Q float f#(float a, float b, int n) { @B return a; }", "x = f#<N / 2>(x, @F, @I) + @F;"},
    {"@Q float g#(float a, float b, int n) { @B return a; }\n"
     "template <int M> @Q float f#(float *m, float a, float b) { int n = M; @S return g#(a, b, n); }",
     "x = f#<N>(p, x, @F) + @F;"},
    {"@Q void g#(float *m, float a, float b, int n) { @S m[n] = a; }\n"
     "@Q void f#(float *m, float a, int n) { g#(m, a, 2, n); g#(m + 1, a, a, n + 1); }",
     "f#(p, x, @I);"},
    {"@Q int f#(int n, int m) { return n > 1 ? n * m : n + 1; }", "for (int j = 0; j < f#(@I, @I); j++) x += p[j];"},
    {"@Q float f#(float *m, int n) { m[n] += 1; __syncthreads(); return m[n + 1]; }",
     "{ __shared__ float s[64]; x += f#(N & 1 ? s : p, @I); }"},
    {"@Q float f#(float a, int n) { return n > 0 ? a * f#(a + 1, n - 1) + a : a; }", "x = f#(x, @I);"},
    {"#define R4(s) s s s s\n"
     "@Q void f#(float *m, float a, int n) { R4(R4(m[(int)m[n]] += a;)) }",
     "f#(p, x, @I);"},
    {"struct c# { float b; int n; @Q float operator()(float a) const { float b = this->b; int n = this->n; @B return "
     "a; "
     "} };",
     "x = c#{@F, @I}(x) + @F;"},

    /* Shared memory. */
    {"__shared__ float s#[4096], t#[4096];", "(N & 1 ? s# : t#)[i] = x; __syncthreads(); x = (N & 1 ? s# : t#)[@I];"},
    {"__shared__ float s#;", "if (N & 1) s# = x; else x += s#;"},
    {"@Q float *f#(int n) { __shared__ float s[512], t[2048]; return n ? s : t; }",
     "f#(N & 1)[i] = x; __syncthreads(); x = f#(N & 1)[@I];"},

    /* Variables. */
    {"static __device__ float v# = 2;", "if (N & 1) v# = x; else x *= v#;"},
    {"namespace { __device__ float v# = 2; }", "if (N & 1) v# = x; else x *= v#;"},
    {"__constant__ float v#[8]; static __constant__ float w#[5];", "x += N & 1 ? v#[i] : w#[@I];"},
    {"template <int M> __device__ float v#[M + 1];", "x += v#<N>[i];"},
    {"template <int M> __constant__ float v#[M + 1];", "x += v#<N>[i];"},
    {"template <int M> struct c# { static constexpr int value = M; };", "x += c#<N>::value;"},
    {"", "{ static float t = 1; x += t; t = x; }"},
    {"@Q float f#(float a, bool set) { static float t = 3; if (set) t = a; return t * a; }", "x = f#(x, N & 1);"},
    {"", "printf(N & 1 ? \"odd %d\" : \"even %d\", i);"},
    {"", "q[1] = (N & 1 ? \"odd\" : \"even\")[i];"},
    {"", "q[2] = (int)(size_t)malloc(N);"},

    /* Calls through pointers, some of which the optimiser resolves. */
    {"template <int M> @Q float f#(float a) { __shared__ float s[64 * M + 1]; s[threadIdx.x] = a; return s[1]; }",
     "((float (**)(float))q)[0] = f#<N>; x = ((float (**)(float))q)[i](x);"},
    {"@Q float f#(float a, float b, int n) { @B return a; }\n@Q float g#(float a, float b, int n) { @B return a; }",
     "x = (@I ? f# : g#)(x, @F, @I) + @F;"},
    {"@Q float f#(float a, float b, int n) { @B @B return a; }\nstruct c# { float (*f)(float, float, int); int n; };",
     "{ c# c = {f#, @I}; x = c.f(x, @F, c.n) + @F; }"},
    {"@Q float f#(float a, float b, int n) { @B @B return a; }\n"
     "@Q float g#(float (*f)(float, float, int), float *m, int n) { return m[1] = f(m[2], m[3], n); }",
     "x += g#(f#, p, @I);"},
    {"struct b# { __device__ virtual float f(float a, float b, int n) { @B return a; } };\n"
     "template <int M> struct c# : b# { __device__ float f(float a, float, int) { return a * M; } };",
     "{ b# b; c#<N> c; x = (@I ? &b : &c)->f(x, @F, @I); }"},

    /* Other kernels, which are in the module whatever is asked for. */
    {"@Q float f#(float a, float b, int n) { @B return a; }\n__global__ void plain#(float *p) { *p = f#(*p, 1, 2); }",
     "x = f#(x, @F, @I);"},
    {"__global__ void plain#(float *p) { __shared__ float s[99]; s[threadIdx.x] = *p; __syncthreads(); *p = s[3]; }",
     "x += N;"},
};

static const char *const qualifiers[] = {"__device__",
                                         "__device__",
                                         "static __device__",
                                         "__device__ inline",
                                         "__device__ __forceinline__",
                                         "__device__ __forceinline__",
                                         "__device__ __noinline__"};
static const char *const ints[] = {"N", "N", "(N & 1)", "(N + 2)", "0", "3", "i", "(N & 1 ? i : 1)"};
static const char *const floats[] = {"x", "p[1]", "p[i]", "1.f", "0.f", "(float)N", "(N & 1 ? x : 2.f)"};
static const char *const pure_statements[] = {"a *= b; if (n) a = fmaxf(a, 0.f); a += b;",
                                              "a = a * b + n;",
                                              "if (n & 1) a = a * a; else b = a * b; a += b;",
                                              "for (int j = 0; j < n; j++) a = a * b + j;",
                                              "a = n > 1 ? a / b : a * b;",
                                              "while (n > 0 && a < b) a += a * n--;",
                                              "switch (n) { case 0: a *= b; break; case 1: a -= b; break; } a += 1;"};
static const char *const memory_statements[] = {"@B", "@B m[n + 4] = a;", "for (int j = 0; j < n; j++) m[j] += a * b;",
                                                "a *= m[n]; if (n) m[0] = a; a += b;",
                                                "if (n > 1) atomicAdd(m, a * b); else a += m[n] * b;"};
static const char *const bounds[] = {"", "", "", "__launch_bounds__(128 << N % 4)",
                                     "__launch_bounds__(1024, 1 + N % 2)"};
static const char *const options[] = {"-lineinfo",
                                      "-lineinfo",
                                      "--use_fast_math",
                                      "--fmad=false",
                                      "-G",
                                      "--ftz=true",
                                      "-Xptxas=-O1",
                                      "--maxrregcount=32",
                                      "-w",
                                      "-std=c++20",
                                      "--extra-device-vectorization"};

struct generator {
    unsigned short state[3];
    struct buffer *out;
};

static size_t below(struct generator *generator, size_t limit)
{
    return (size_t)nrand48(generator->state) / 256 % limit;
}

#define PICK(generator, array) ((array)[below((generator), COUNT_OF(array))])

static void expand(struct generator *generator, const char *text, size_t number)
{
    for (; *text; text++) {
        if (*text == '#' && strncmp(text, "#define", 7) != 0) {
            buffer_printf(generator->out, "%zu", number);
        } else if (*text != '@') {
            buffer_append(generator->out, text, 1);
        } else {
            char kind = *++text;
            const char *choice = kind == 'Q'   ? PICK(generator, qualifiers)
                                 : kind == 'I' ? PICK(generator, ints)
                                 : kind == 'F' ? PICK(generator, floats)
                                 : kind == 'B' ? PICK(generator, pure_statements)
                                               : PICK(generator, memory_statements);
            bool is_member = kind == 'Q' && strncmp(text, "Q float operator", 16) == 0;
            expand(generator, is_member && choice[0] == 's' ? "__device__" : choice, number);
        }
    }
}

static void write_source(struct generator *generator)
{
    const struct feature *chosen[3];
    size_t count = 1 + below(generator, 6) / 3 + below(generator, 6) / 5;
    for (size_t i = 0; i < count; i++) {
        chosen[i] = &features[below(generator, below(generator, 5) < 2 ? PRIVATE_FEATURES : COUNT_OF(features))];
        expand(generator, chosen[i]->declaration, i);
        buffer_printf(generator->out, "\n");
    }
    buffer_printf(generator->out,
                  "template <int N> __global__ void %s k(float *p, int *q)\n{\n"
                  "    int i = q[threadIdx.x];\n    float x = p[i];\n",
                  PICK(generator, bounds));
    for (size_t i = 0; i < count; i++) {
        buffer_printf(generator->out, "    %s{ ", below(generator, 5) == 0 ? "if (N != 1) " : "");
        expand(generator, chosen[i]->use, i);
        buffer_printf(generator->out, " }\n");
    }
    buffer_printf(generator->out, "    p[threadIdx.x] = x;\n}\n");
    if (below(generator, 10) == 0)
        buffer_printf(generator->out, "template <> __global__ void k<2>(float *p, int *) { *p *= *p; }\n");
}

static struct generator start(uint64_t seed, int newest_sm, struct random_template *out)
{
    static const char *const archs[] = {"sm_75", "sm_80", "sm_90", "sm_90", "sm_100", "sm_120"};
    struct generator generator = {.out = &out->source};
    struct hash scrambled = hash_bytes(&seed, sizeof seed);
    memcpy(generator.state, &scrambled, sizeof generator.state);

    *out = (struct random_template){.arch = PICK(&generator, archs)};
    if (strtol(out->arch + 3, NULL, 10) > newest_sm)
        out->arch = "sm_86";
    return generator;
}

void random_template(uint64_t seed, int newest_sm, struct random_template *out)
{
    struct generator generator = start(seed, newest_sm, out);
    write_source(&generator);
    out->option = below(&generator, 4) == 0 ? PICK(&generator, options) : NULL;
    out->name_count = below(&generator, 4) == 0 ? 3 : 2;
    for (size_t i = 0, n = below(&generator, 2); i < out->name_count; i++, n += 1 + below(&generator, 4) / 3)
        snprintf(out->names[i], sizeof out->names[i], "k<%zu>", n);
    if (below(&generator, 50) == 0)
        strcpy(out->names[1], "k<__LINE__ + 4>");
}

/* A is the algorithm, and v the thread's two items. */
static const struct feature collectives[] = {
    {"BlockReduce<T, B, (cub::BlockReduceAlgorithm)A>", "v[0] = C(s).Sum(v);"},
    {"BlockReduce<T, B, (cub::BlockReduceAlgorithm)A>", "v[0] = C(s).Sum(v[0], @I + 20);"},
    {"WarpReduce<T, A == 0 ? 12 : 16 * A>", "v[0] = C(s).Sum(v[0], @I + 3);"},
    {"BlockScan<T, B, (cub::BlockScanAlgorithm)A>", "C(s).ExclusiveSum(v, v);"},
    {"BlockScan<T, B, (cub::BlockScanAlgorithm)A>", "C(s).InclusiveSum(v[0], v[0], v[1]);"},
    {"BlockLoad<T, B, 2, (cub::BlockLoadAlgorithm)(A + 1)>", "C(s).Load(p + @I, v, @I + 40, v[0]);"},
    {"BlockLoad<T, B, 2, (cub::BlockLoadAlgorithm)(4 + A % 2)>", "C(s).Load(p + @I, v, @I + 40, v[0]);"},
    {"BlockRadixSort<T, B, 2>", "C(s).Sort(v, @I, @I + 6);"},
};

void random_cub_template(uint64_t seed, int newest_sm, struct random_template *out)
{
    static const char *const types[] = {"int", "float", "float", "double"};
    struct generator generator = start(seed, newest_sm, out);
    const struct feature *collective = &PICK(&generator, collectives);

    buffer_printf(&out->source,
                  "#include <cub/block/block_load.cuh>\n#include <cub/block/block_radix_sort.cuh>\n"
                  "#include <cub/block/block_reduce.cuh>\n#include <cub/block/block_scan.cuh>\n"
                  "template <class T, int B, int A, int N> __global__ void k(T *p, int i)\n{\n"
                  "    using C = cub::%s;\n    __shared__ typename C::TempStorage s;\n    T x = p[threadIdx.x];\n",
                  collective->declaration);
    expand(&generator, "    T v[2] = {T(@F * @F), T(@F)};\n    ", 0);
    expand(&generator, collective->use, 0);
    buffer_printf(&out->source, "\n    p[threadIdx.x] = v[0] * v[1] + x;\n}\n");
    for (; out->name_count < MAX_INSTANTIATIONS; out->name_count++) {
        const char *type = PICK(&generator, types);
        size_t threads = 32 + 32 * below(&generator, 3), algorithm = below(&generator, 3);
        snprintf(out->names[out->name_count], sizeof out->names[0], "k<%s,%zu,%zu,%zu>", type, threads, algorithm,
                 out->name_count);
    }
}
