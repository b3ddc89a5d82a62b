// What GCC and its libraries predefine, and those of its words that a macro can stand for. NVRTC does not read this
// file: kiln passes on each definition that a program uses. A name that starts with __ then starts with _K instead,
// there and in the program's files, so that NVIDIA's headers go on seeing NVRTC. A macro that uses another comes before
// it. Any other macro of the host's is an error to test: see host_macros.txt.
// clang-format off

// ---- Byte order and sizes ----
#define __BYTE_ORDER__ 1234
#define __FLOAT_WORD_ORDER__ 1234
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __ORDER_PDP_ENDIAN__ 3412
#define __BYTE_ORDER 1234
#define __LITTLE_ENDIAN 1234
#define __BIG_ENDIAN 4321
#define __PDP_ENDIAN 3412
#define BYTE_ORDER 1234
#define LITTLE_ENDIAN 1234
#define BIG_ENDIAN 4321
#define PDP_ENDIAN 3412
#define __WORDSIZE 64
#define LONG_BIT 64
#define WORD_BIT 32
#define __CHAR_BIT__ 8
#define _LP64 1
#define __SIZEOF_SHORT__ 2
#define __SIZEOF_INT__ 4
#define __SIZEOF_LONG__ 8
#define __SIZEOF_LONG_LONG__ 8
#define __SIZEOF_POINTER__ 8
#define __SIZEOF_SIZE_T__ 8
#define __SIZEOF_PTRDIFF_T__ 8
#define __SIZEOF_WCHAR_T__ 4
#define __SIZEOF_FLOAT__ 4
#define __SIZEOF_DOUBLE__ 8
#define __SIZEOF_LONG_DOUBLE__ 16
#define __BIGGEST_ALIGNMENT__ 16
#define __SHRT_WIDTH__ 16
#define __INT_WIDTH__ 32
#define __LONG_WIDTH__ 64
#define __LONG_LONG_WIDTH__ 64
#define __SIZE_WIDTH__ 64
#define __PTRDIFF_WIDTH__ 64
#define __INTPTR_WIDTH__ 64
#define __SCHAR_MAX__ 0x7f
#define __SHRT_MAX__ 0x7fff
#define __INT_MAX__ 0x7fffffff
#define __LONG_MAX__ 0x7fffffffffffffffL
#define __LONG_LONG_MAX__ 0x7fffffffffffffffLL
#define __SIZE_MAX__ 0xffffffffffffffffUL
#define __PTRDIFF_MAX__ 0x7fffffffffffffffL
#define __INTPTR_MAX__ 0x7fffffffffffffffL
#define __UINTPTR_MAX__ 0xffffffffffffffffUL
#define __INT32_MAX__ 0x7fffffff
#define __UINT32_MAX__ 0xffffffffU
#define __INT64_MAX__ 0x7fffffffffffffffL
#define __UINT64_MAX__ 0xffffffffffffffffUL
#define __SIZE_TYPE__ long unsigned int
#define __PTRDIFF_TYPE__ long int
#define __INTPTR_TYPE__ long int
#define __UINTPTR_TYPE__ long unsigned int
#define __INT8_TYPE__ signed char
#define __UINT8_TYPE__ unsigned char
#define __INT16_TYPE__ short int
#define __UINT16_TYPE__ short unsigned int
#define __INT32_TYPE__ int
#define __UINT32_TYPE__ unsigned int
#define __INT64_TYPE__ long int
#define __UINT64_TYPE__ long unsigned int
#define __FLT_MANT_DIG__ 24
#define __DBL_MANT_DIG__ 53
#define __FLT_EVAL_METHOD__ 0
#define __FLT_MAX__ 3.40282346638528859812e+38F
#define __FLT_MIN__ 1.17549435082228750797e-38F
#define __FLT_EPSILON__ 1.1920928955078125e-7F
#define __DBL_MAX__ 1.79769313486231570815e+308
#define __DBL_MIN__ 2.22507385850720138309e-308
#define __DBL_EPSILON__ 2.22044604925031308085e-16

// ---- Words ----
#define __extension__
#define register
#define __asm__ asm
#define __asm asm
#define __const__ const
#define __const const
#define __signed__ signed
#define __volatile volatile
#define __alignof __alignof__
#define __typeof__(...) typename ::__kiln::__plain<decltype(__VA_ARGS__)>::__type
#define __typeof(...) typename ::__kiln::__plain<decltype(__VA_ARGS__)>::__type
#define typeof(...) typename ::__kiln::__plain<decltype(__VA_ARGS__)>::__type
#define __builtin_memcpy ::memcpy
#define __builtin_memset ::memset
#define __builtin_trap ::__trap
#define __builtin_offsetof(type, member) ((::size_t)__INTADDR__(&((type *)0)->member))
#define __builtin_clz(x) ::__kiln::__leading_zeros((unsigned)(x), 32)
#define __builtin_clzl(x) ::__kiln::__leading_zeros(x, 64)
#define __builtin_clzll(x) ::__kiln::__leading_zeros(x, 64)
#define __builtin_ctz(x) ::__kiln::__trailing_zeros((unsigned)(x))
#define __builtin_ctzl(x) ::__kiln::__trailing_zeros(x)
#define __builtin_ctzll(x) ::__kiln::__trailing_zeros(x)
#define __builtin_popcount(x) ::__kiln::__ones((unsigned)(x))
#define __builtin_popcountl(x) ::__kiln::__ones(x)
#define __builtin_popcountll(x) ::__kiln::__ones(x)
#define __builtin_inff() __KILN_INFINITY
#define __builtin_inf() double(__KILN_INFINITY)
#define __builtin_huge_valf() __KILN_INFINITY
#define __builtin_huge_val() double(__KILN_INFINITY)

// ---- Which compiler and which system ----
#ifdef __KILN_AS_NVCC
#undef __CUDACC_RTC__
#undef __CUDACC_RTC_INT128__
#undef __CUDACC_RTC_MINIMAL__
#define __NVCC__ 1
#define __GNUC_PREREQ(major, minor) (__GNUC__ * 100 + __GNUC_MINOR__ >= (major) * 100 + (minor))
#define __GLIBC_PREREQ(major, minor) (200 + __GLIBC_MINOR__ >= (major) * 100 + (minor))
// A condition on these must come out the same for other versions too: see condition.c.
#define __GNUC__ 12
#define __GNUG__ 12
#define __GNUC_MINOR__ 2
#define __GNUC_PATCHLEVEL__ 0
#define _GLIBCXX_RELEASE 12
#define __GLIBC_MINOR__ 36
#define __GLIBC__ 2
#define __GNU_LIBRARY__ 6
#define __GXX_EXPERIMENTAL_CXX0X__ 1
#define __GXX_RTTI 1
#define __SIZEOF_INT128__ 16
#define _GNU_SOURCE 1
#define _DEFAULT_SOURCE 1
#define _POSIX_SOURCE 1
#define _POSIX_C_SOURCE 200809L
#define _XOPEN_SOURCE 700
#define __USE_GNU 1
#define __USE_MISC 1
#define __STDC_IEC_559__ 1
#define __linux__ 1
#define __linux 1
#define __gnu_linux__ 1
#define __unix__ 1
#define __unix 1
#define __ELF__ 1
#ifdef __KILN_X86_64
#define __x86_64__ 1
#define __x86_64 1
#define __amd64__ 1
#define __amd64 1
#define __MMX__ 1
#define __SSE__ 1
#define __SSE2__ 1
#else
#define __aarch64__ 1
#define __ARM_NEON 1
#endif
#endif
