#include "compile/field_probe.h"

#include "image/fields.h"

/* __kOne lists a value and then what lies within it. __kD is its depth, and has 256 added within a pointee, whose own
 * pointers are not followed. The numbers that go with each type are those of image/fields.h. */
static const char declarations[] =
    "namespace __kiln_probe {\n"
    "template <class...> struct __kL;\n"
    "template <class, __kN, __kN> struct __kE;\n"
    "struct __kNone { typedef __kL<> __kR; };\n"
    "template <class, class> struct __kCat;\n"
    "template <class... __kA, class... __kB> struct __kCat<__kL<__kA...>, __kL<__kB...>> {\n"
    "  typedef __kL<__kA..., __kB...> __kR; };\n"
    "template <class> struct __kBare;\n"
    "template <class __kT> struct __kBare<void(__kT)> { typedef __kT __kR; };\n"
    /* No kernel's name may hold an unnamed type, so one that is as large takes its place. */
    "__device__ constexpr bool __kUnnamed(const char *__kS, int __kLeft) { return *__kS && __kLeft &&\n"
    "  ((*__kS == '<' && __kS[1] == 'u' && __kS[2] == 'n' && __kS[3] == 'n' && __kS[8] == '>' && __kS[9] != ':') ||\n"
    "   __kUnnamed(__kS + 1, __kLeft - 1)); }\n"
    "template <class __kT> __device__ constexpr bool __kLacks() { return __kUnnamed(__PRETTY_FUNCTION__, 180); }\n"
    "template <__kN __kS, __kN __kA> struct alignas(__kA) unnamed { char __kB[__kS]; };\n"
    "template <class __kT, bool = __is_enum(__kT)> struct __kLike { typedef unnamed<sizeof(__kT), alignof(__kT)> __kR; "
    "};\n"
    "template <class __kT> struct __kLike<__kT, true> { typedef __underlying_type(__kT) __kR; };\n"
    "template <class __kT> struct __kLike<__kT *, false> { typedef typename __kLike<__kT>::__kR *__kR; };\n"
    "template <class __kT, class = char> struct __kNamed { typedef __kT __kR; };\n"
    "template <class __kT> struct __kNamed<__kT, typename __kOnly<__kLacks<__kT>()>::__kC> : __kLike<__kT> {};\n"
    "template <class, __kN, __kN, __kN, __kN = 1> struct __kOne;\n"
    "template <class, __kN> struct __kMembers;\n"
    "template <class __kT, __kN __kD, bool = (__is_class(__kT) || __is_union(__kT)) && __kD % 256 < 7>\n"
    "  struct __kIn : __kNone { enum : __kN { __kV = 0 }; };\n"
    "template <class __kT, __kN __kD> struct __kIn<__kT, __kD, true> : __kMembers<__kT, __kD + 1> {\n"
    "  enum : __kN { __kV = (__is_empty(__kT) ? 4 : 0) | (__kiln_probe_hides(__kT) ? 8 : 0) }; };\n"
    "template <class __kT, __kN __kD, bool = __kFacts<__kT>::__kV != 0> struct __kAim : __kNone {};\n"
    "template <class __kT, __kN __kD, bool = __is_abstract(__kT)> struct __kReal : __kNone {};\n"
    "template <class __kT, __kN __kD> struct __kReal<__kT, __kD, false> : __kOne<__kT, __kD + 257, 0, 0> {};\n"
    "template <class __kT, __kN __kD> struct __kAim<__kT, __kD, true> : __kReal<__kT, __kD> {};\n"
    "template <class __kT, __kN __kD, bool = __kD < 256> struct __kPast : __kNone {};\n"
    "template <class __kT, __kN __kD> struct __kPast<__kT, __kD, true> : __kAim<__kT, __kD> {};\n"
    "template <class __kT, __kN __kD> struct __kIn<__kT *, __kD, false> : __kPast<__kT, __kD> {\n"
    "  enum : __kN { __kV = 0 }; };\n"
    "template <class __kT, __kN __kD, __kN __kO, __kN __kG, __kN __kC> struct __kOne {\n"
    "  typedef typename __kBare<void(__kT)>::__kR __kU; typedef __kIn<__kU, __kD> __kI;\n"
    "  typedef typename __kCat<__kL<__kE<typename __kNamed<__kU>::__kR, __kO | __kC << 32,\n"
    "    __kG | __kD % 256 << 16 | (__kN)__kI::__kV << 24>>, typename __kI::__kR>::__kR __kR; };\n"
    "template <class __kT, decltype(sizeof 0) __kS, __kN __kD, __kN __kO, __kN __kG, __kN __kC>\n"
    "  struct __kOne<__kT[__kS], __kD, __kO, __kG, __kC> : __kOne<__kT, __kD, __kO, __kG | 1 << 24, __kC * __kS> {};\n"
    "template <class __kT, class __kM, class __kC> __device__ auto __kOwn(__kM __kC::*__kP)\n"
    "  -> decltype((void)static_cast<__kM __kT::*>(__kP), (char (*)[sizeof(__kM)])0);\n"
    "template <class...> struct __kEach : __kNone {};\n"
    "template <class __kT, class... __kU> struct __kEach<__kT, __kU...>\n"
    "  : __kCat<typename __kOne<__kT, 0, 0, 0>::__kR, typename __kEach<__kU...>::__kR> {};\n"
    "template <class> struct __kFlat;\n"
    "template <class... __kT, __kN... __kP, __kN... __kG> struct __kFlat<__kL<__kE<__kT, __kP, __kG>...>> {\n"
    "  typedef __list<void(__kT...), __kFacts<__kT>::__kV..., __kTo<__kT>::__kV..., __kP..., __kG...> *__kR; };\n"
    "template <class> struct __kAll { typedef void __kR; };\n"
    "template <class... __kT, __kN... __kF> struct __kAll<__list<void(__kT...), __kF...> *>\n"
    "  : __kFlat<typename __kEach<__kT...>::__kR> {};\n";

/* A field's address can be taken. One that can only be read is a bit-field or a reference, unless it is static. */
static void declare_name(size_t number, int size, const char *name, struct buffer *out)
{
    buffer_printf(out,
                  "template <class __kT, __kN, class = char> struct __kB%1$zu : __kNone {};\n"
                  "template <class __kT, __kN __kD> struct __kB%1$zu<__kT, __kD, decltype((void)((__kT *)0)->%3$.*2$s, "
                  "char())> { typedef __kL<__kE<char, 0, %1$zu | __kD %% 256 << 16 | 2 << 24>> __kR; };\n"
                  "template <class __kT, __kN __kD, class = char> struct __kS%1$zu : __kB%1$zu<__kT, __kD> {};\n"
                  "template <class __kT, __kN __kD> struct __kS%1$zu<__kT, __kD, decltype((void)&__kT::%3$.*2$s, "
                  "char())> : __kNone {};\n"
                  "template <class __kT, __kN __kD, class = char> struct __kM%1$zu : __kS%1$zu<__kT, __kD> {};\n"
                  "template <class __kT, __kN __kD> struct __kM%1$zu<__kT, __kD, decltype((void)__kOwn<__kT>("
                  "&__kT::%3$.*2$s), char())> { enum : __kN { __kO = (__kN)__INTADDR__(&((__kT *)0)->%3$.*2$s) };\n"
                  "  typedef typename __kOne<decltype(__kT::%3$.*2$s), __kD, __kO, %1$zu>::__kR __kR; };\n",
                  number, size, name);
}

/* A balanced tree keeps the instantiations shallow. */
static void join_names(size_t first, size_t count, struct buffer *out)
{
    if (count < 2) {
        buffer_printf(out, count ? "__kM%zu<__kT, __kD>" : "__kNone", first);
        return;
    }
    buffer_printf(out, "__kCat<typename ");
    join_names(first, count / 2, out);
    buffer_printf(out, "::__kR, typename ");
    join_names(first + count / 2, count - count / 2, out);
    buffer_printf(out, "::__kR>\n");
}

void field_probe_declare(const char *names, struct buffer *out)
{
    size_t count = 0;
    buffer_printf(out, "#define __kiln_probe_hides(T) %s\n%s", strchr(names, '-') ? "!__is_aggregate(T)" : "false",
                  declarations);
    for (const char *end; (end = strchr(names, ' ')); names = end + 1)
        declare_name(++count, (int)(end - names), names, out);
    buffer_printf(out, "template <class __kT, __kN __kD> struct __kMembers : ");
    join_names(1, count, out);
    buffer_printf(out, " {};\n}\n");
}

/* The tags are the last quarter of the numbers. */
void field_probe_note(const char *lowered, const char *names, struct buffer *out)
{
    struct buffer facts = {0}, starts = {0};
    for (const char *end; (end = strchr(names, ' ')); names = end + 1)
        buffer_append(&starts, &names, sizeof names);
    size_t count = signature_read_facts(lowered, &facts) ? facts.size / sizeof(uint64_t) : 0;
    buffer_printf(out, "%s ", lowered);
    for (size_t i = count - count / FACTS_OF_A_FIELD; i < count; i++) {
        size_t number = ((const uint64_t *)facts.data)[i] & FIELD_NAME_MASK;
        const char *name = number - 1 < starts.size / sizeof names ? ((const char **)starts.data)[number - 1] : "";
        buffer_printf(out, "%.*s ", (int)strcspn(name, " "), name);
    }
    out->failed |= facts.failed || starts.failed;
    buffer_free(&facts);
    buffer_free(&starts);
}
