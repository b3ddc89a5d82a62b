"""Draws small sources that tempt a compiler into another meaning. Each part gives declarations and constants."""

import random
from dataclasses import dataclass

# fmt: off
SCALARS = ["char", "bool", "short", "int", "long", "float", "double", "void *", "int64_t", "uint16_t", "size_t",
           "int_fast16_t", "wchar_t", "float2", "int3", "double2"]
LIBRARY_TYPES = [
    ("complex", "std::complex<{real}>"),
    ("tuple", "std::tuple<{a}, {b}, {c}>"),
    ("utility", "std::pair<{a}, {b}>"),
    ("array", "std::array<{a}, {n}>"),
    ("bitset", "std::bitset<{n} * 23>"),
    ("atomic", "std::atomic<{integer}>"),
    ("optional", "std::optional<{a}>"),
    ("variant", "std::variant<{a}, {b}>"),
    ("string_view", "std::string_view"),
    ("chrono", "std::chrono::milliseconds"),
]
INTEGERS = ["char", "signed char", "unsigned char", "short", "int", "unsigned", "long", "unsigned long", "long long",
            "unsigned long long"]
ALIASES = ["int8_t", "uint8_t", "int64_t", "uint64_t", "std::int64_t", "size_t", "std::size_t", "ptrdiff_t", "intptr_t",
           "uintptr_t", "intmax_t", "int_fast32_t", "int_least64_t", "uint", "ssize_t", "decltype(INT64_MAX)",
           "decltype(UINT64_C(1))", "decltype(sizeof 0)", "decltype(INT_MIN)"]
MATH = ["pow(1.f, 2)", "pow(1.f, 2.f)", "pow(1.f, 2.)", "pow(2, 3)", "std::pow(1.f, 2)", "sqrt(2)", "sqrt(2.f)",
        "abs(1L)", "abs(1.f)", "std::abs(1.f)", "fabs(1.f)", "min(1L, 2L)", "max(1u, 2)", "max(1.f, 2.)", "isnan(1.f)",
        "signbit(1.)", "std::isinf(1.f)", "floor(1.f)", "exp(1)", "fmax(1.f, 2.f)", "round(1.f)", "ldexp(1.f, 2)"]
OF_THE_HOST = ["__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__", "__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__",
               "__SIZEOF_POINTER__ == 8", "__SIZEOF_LONG__ == 8", "__CHAR_BIT__ == 8", "__SIZEOF_WCHAR_T__ == 4",
               "UINTPTR_MAX > 0xffffffffu", "defined(__LP64__)"]
OF_THE_COMPILER = ["defined(__GNUC__)", "__GNUC__ >= 5", "defined(__clang__)", "defined(_MSC_VER)", "defined(__NVCC__)",
                   "defined(__linux__)", "defined(__x86_64__)", "defined(FLT_MAX)", "defined(M_PI)", "defined(INT_MAX)",
                   "defined(CUDART_VERSION)", "defined(CUDA_VERSION)", "defined(EINVAL)", "defined(NULL)",
                   "defined(INFINITY)", "defined(PATH_MAX)", "defined(_POSIX_VERSION)", "defined(assert)",
                   "defined(offsetof)", "defined(EOF)", "defined(__SIZEOF_INT128__)", "defined(__OPTIMIZE__)",
                   "BYTE_ORDER == LITTLE_ENDIAN", "__cplusplus >= 201703L", "__CUDA_ARCH__ >= 800",
                   "__has_include(<vector>)", "__has_include(<absent.h>)", "__has_attribute(packed)",
                   "defined(__GLIBC__)", "defined(__CUDACC_RDC__)", "__WORDSIZE == 64"]
HOST_CODE = [
    "#include <vector>\nint count() { return std::vector<int>(3).size(); }",
    "#include <cstdio>\nstatic void say() { puts(\"}\"); }",
    "#include <unistd.h>\n#include <cerrno>\nint last = errno;",
    "#include <string>\nstruct Host { std::string name; ~Host() {} };",
    "int main() { return 0; }",
]
INSTANTIATIONS = [("kiln::int64", "int64_t"), ("kiln::uint64", "uint64_t"), ("kiln::size", "size_t"),
                  ("kiln::int8", "int8_t"), ("float", "float"), ("int64_t", "int64_t"), ("long long", "long long")]
# fmt: on


@dataclass
class Drawn:
    text: str
    options: list[str]
    for_kiln: str  # the kernel's template argument
    for_nvcc: str


class Drawer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.headers = {"cstddef", "cstdint"}
        self.classes = []
        self.count = 0

    def one(self, choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def library_type(self):
        header, spelling = self.one(LIBRARY_TYPES)
        self.headers.add(header)
        a, b, c = self.random.sample(SCALARS[:8], 3)
        return spelling.format(
            a=a, b=b, c=c, n=self.one([1, 2, 3, 5]), real=self.one(["float", "double"]), integer=self.one(INTEGERS)
        )

    def attribute(self):
        n = self.one([2, 4, 8, 16, 16, 32, 32])
        packed = ["__attribute__((packed))", "__attribute__((__packed__))", "[[gnu::packed]]", "PACKED"]
        aligned = [f"__attribute__((aligned({n})))", f"[[gnu::aligned({n})]]", f"__align__({n})", f"ALIGNED({n})"]
        return self.one([*packed, *aligned, f"alignas({max(n, 16)})", f"__attribute__((packed, aligned({n})))"])

    def member(self, name):
        """Its declaration, and whether it has an offset."""
        if self.chance(0.12):
            kind, width = self.one([("int", 30), ("unsigned char", 7), ("long", 40), ("short", 9)])
            return f"{kind} {name} : {self.random.randint(1, width)};", False
        if self.chance(0.02):
            return f"[[no_unique_address]] Empty {name};", True
        kind = self.one(SCALARS)
        if self.chance(0.12):
            kind = self.library_type()
        elif self.classes and self.chance(0.2):
            kind = self.one(self.classes)
        declarator = name + self.one(["", "", "", "[3]"])
        attribute = self.attribute() if self.chance(0.12) else ""
        if self.chance(0.5):
            return f"{attribute} {kind} {declarator};", True
        return f"{kind} {name} {attribute};", True

    def layout(self):
        name = self.name("S")
        members = [self.member(f"m{i}") for i in range(self.random.randint(1, 4))]
        key = self.one(["struct", "struct", "struct", "union"])
        attribute = self.attribute() if self.chance(0.6) else ""
        can_trail = attribute.startswith(("__", "PACKED", "ALIGNED"))
        head, tail = ("", attribute) if can_trail and self.chance(0.5) else (attribute, "")
        base = f" : {self.one(['Empty', 'Base'])}" if key == "struct" and self.chance(0.1) else ""
        body = "{ " + " ".join(text for text, _ in members) + " }"
        text = f"{key} {head} {name}{base} {body} {tail};"
        if not base and self.chance(0.2):
            text = f"typedef {key} {head} {body} {tail} {name};"
        if self.chance(0.12):
            text = f"#pragma pack(push, {self.one([1, 2, 4])})\n{text}\n#pragma pack(pop)"
        self.classes.append(name)
        offsets = [f"offsetof({name}, m{i})" for i, (_, has_offset) in enumerate(members) if has_offset]
        return text, [f"sizeof({name})", f"alignof({name})", *offsets]

    def enumeration(self):
        name = self.name("E")
        self.headers.add("type_traits")
        value = self.one(["1", "-1", "300", "0x80000000u", "1L << 40"])
        fixed = self.one(["", "", " : long"])
        packed = "__attribute__((packed))" if self.chance(0.3) and not fixed else ""
        values = [f"sizeof({name})", f"std::is_signed<std::underlying_type<{name}>::type>::value"]
        return f"enum {packed} {name}{fixed} {{ {name}_value = {value} }};", values

    def overloads(self):
        name = self.name("pick")
        chosen = self.random.sample(INTEGERS, 4)
        lines = [f"__device__ constexpr int {name}({kind}) {{ return {i}; }}" for i, kind in enumerate(chosen, 1)]
        lines.append(f"template <class T> __device__ constexpr int {name}(T) {{ return 0; }}")
        return "\n".join(lines), [f"{name}(({alias})0)" for alias in self.random.sample(ALIASES, 4)]

    def math(self):
        self.headers.add("cmath")
        return "", [f"Rank<decltype({call})>::value" for call in self.random.sample(MATH, 3)]

    def macro_test(self, conditions):
        name = self.name("M")
        condition = self.one(conditions)
        if self.chance(0.3):
            condition = f"({condition}) {self.one(['&&', '||', '&& !'])} ({self.one(conditions)})"
        text = f"#if {condition}\n#define {name} 1\n#else\n#define {name} 2\n#endif"
        if conditions is OF_THE_COMPILER and self.chance(0.15):
            text += f'\n#pragma push_macro("{name}")\n#undef {name}\n#define {name} 3\n#pragma pop_macro("{name}")'
        return text, [name]

    def source(self):
        """One for NVRTC keeps that compiler's meaning, so only its layouts are nvcc's."""
        is_for_nvrtc = self.chance(0.15)
        makers = [self.layout, self.layout, lambda: self.macro_test(OF_THE_HOST)]
        if not is_for_nvrtc:
            makers += [self.enumeration, self.overloads, self.math, lambda: self.macro_test(OF_THE_COMPILER)]
        parts = [self.one(makers)() for _ in range(self.random.randint(2, 4))]
        lines = [text for text, _ in parts]
        values = [value for _, some in parts for value in some] + ["Special<T>::value"]
        if is_for_nvrtc:
            lines.append("#ifdef __CUDACC_RTC__\n#endif")
        elif self.chance(0.5):
            lines.insert(self.random.randint(0, len(lines)), self.one(HOST_CODE))
        special = "float" if is_for_nvrtc else self.one(INSTANTIATIONS[:-1])[1]
        text = "".join(f"#include <{header}>\n" for header in sorted(self.headers)) + FIXED + "\n".join(lines)
        text += f"\ntemplate <> struct Special<{special}> {{ enum {{ value = 1 }}; }};\n"
        text += "template <class T> __global__ void k(T)\n{\n"
        text += "".join(
            f'    asm volatile("// value {i} %0" ::"n"((int)({value})));\n' for i, value in enumerate(values)
        )
        options = self.one([[], [], ["-std=c++20"], ["-O3"]])
        return Drawn(text + "}\n", options, *self.one(INSTANTIATIONS))


FIXED = """#define PACKED __attribute__((packed))
#define ALIGNED(n) __attribute__((aligned(n)))
struct Empty {};
struct Base { short first; };
template <class T> struct Special { enum { value = 0 }; };
template <class T> struct Rank { enum { value = sizeof(T) * 4 + (T(0.5) != T(0)) * 2 + (T(-1) < T(0)) }; };
"""
