/* Built by nvcc, and as its host half by g++. Both programs must print the same. Each kernel's first parameter is an
 * int. */
#define SHOW(...) printf("%s = %ld\n", #__VA_ARGS__, (long)(__VA_ARGS__))
#define INLINE __device__ __forceinline__

template <class T> struct Box {
    T value;
};
template <class A, class B> struct Pair {
    A a;
    B b;
};
template <class T> constexpr int size_of(int times)
{
    return sizeof(T) * times;
}
template <int A, int B> constexpr int sum_of = A + B;
template <class T> struct Stream;
template <class T> int operator<<(Stream<T>, int);
template <class T> struct Stream {
    friend int operator<< <T>(Stream, int);
};
template <class T> int operator<<(Stream<T>, int n)
{
    return n;
}

/* ---- Device functions ---- */

INLINE float shuffle(float x);
INLINE float shuffle(float x)
{
    asm volatile("mov.f32 %0, %0;" : "+f"(x));
    return __shfl_xor_sync(~0u, x, 1) + sizeof(R"(}
")");
}
template <class T, int N = (3 > 2), typename std::enable_if<(N > 0), int>::type = 0> static __device__ T twice(T x)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        __syncthreads();
    return x + x;
}
template <> __device__ int twice<int, 1, 0>(int x)
{
    return __popc(x);
}
template <int N, typename std::enable_if<N<4, int>::type = 0> __device__ int few()
{
    return __popc(N);
}
template <int N> __device__ typename std::enable_if < N<4, int>::type fewer()
{
    return __popc(N);
}
__device__ short named(short x)
{
    return __popc(x);
}
__device__ int pointed_at(int x)
{
    return __popc(x);
}
__device__ float2 operator+(float2 a, float2 b)
{
    return {__fadd_rn(a.x, b.x), a.y + b.y};
}
constexpr __device__ int folded(int x)
{
    return x * 3;
}
__host__ __device__ int both(int x)
{
#ifdef __CUDA_ARCH__
    return __popc(x);
#else
    return x + 1;
#endif
}
__host__ __device__ int declared_for_host(int x);
__device__ int declared_for_host(int y)
{
    return y + 2;
}
extern "C" __device__ void with_c_linkage()
{
    __syncthreads();
}

struct NoDefault {
    __host__ __device__ NoDefault(int n) : n(n) {}
    int n;
};
struct Members {
    NoDefault inner;
    const int &reference;
    char last;
    __device__ Members(const int &n) : inner{int(threadIdx.x)}, reference(n) { __syncthreads(); }
    __device__ Members(const int &n, char);
    __device__ auto deduced() const { return __popc(last); }
    __device__ auto &referred() { return last; }
    __device__ const auto *pointed() const { return &last; }
    __device__ explicit operator bool() const { return __popc(last); }
    __device__ int operator()(int x) const noexcept { return __popc(x); }
    __device__ int outside() const;
    __device__ friend int befriended(const Members &m) { return __popc(m.last); }
    __host__ __device__ static int merged(int x);
    template <class T> __device__ static T generic(T x) { return __ldg(&x); }
    struct Nested {
        __device__ void f() { __syncwarp(); }
    };

private:
    __device__ void hidden() { __syncwarp(); }
};
__device__ Members::Members(const int &n, char c) : inner(n), reference(n), last(c)
{
}
__device__ int Members::outside() const
{
    return __popc(last);
}
__device__ int Members::merged(int x)
{
    return x + 5;
}
struct Virtual {
    __device__ virtual int f() { return __popc(1); }
    __device__ virtual int g();
    int n;
};
__device__ int Virtual::g()
{
    return __popc(2);
}
struct Empty {
    __device__ Empty() {}
    __device__ ~Empty() {}
    int n;
};
struct Defaulted {
    Defaulted() = default;
    __device__ Defaulted(int n) : n(n) {}
    int n;
};

/* ---- Variables ---- */

__device__ int counter = 3, table[2][3] = {{1, 2, 3}}, *pointer;
__constant__ float weights[8];
static __device__ __constant__ Pair<int, char> pair{1, 2};
__device__ int (*function_pointer)(int) = pointed_at;
__device__ Empty empty;
__device__ struct {
    int a, b;
} unnamed;
__device__ __align__(16) char aligned[3];
constexpr __device__ int constant = sum_of<1, 2>, other = 1 < 2;
template <class T> constexpr __device__ T three = T(3);
extern __shared__ float dynamic[];
__shared__ int fixed[4];
namespace ns
{
__device__ unsigned long long counter(4);
}

/* ---- Kernels ---- */

__global__ void plain(int n);
__global__ void __launch_bounds__(128, 2) plain(int n)
{
    __shared__ float tile[32];
    auto device_lambda = [=] __device__(int i) { return shuffle(i) + twice(n); };
#pragma unroll 4
    for (int i = 0; i < n; i++)
        tile[i] = device_lambda(i) + dynamic[i] + fixed[0];
    counter = tile[n];
}
extern "C" __global__ void __maxnreg__(32) in_c(int)
{
}
static __global__ void without_names(int, const float *__restrict__, Pair<int, Box<char>>, unsigned, float[],
                                     int (*)(int), std::size_t, float (*)[2], decltype(1.0), const ::Box<int> = {},
                                     unsigned long = sum_of<1, 2>)
{
}
__global__ void with_names(int n, const __grid_constant__ Box<int> box, int (*f)(int), float rows[][2],
                           [[maybe_unused]] struct Box<int> *p, bool small = sizeof(int) < 8, int last = 0)
{
}
template <class... Rest> __global__ void variadic(int n, Rest... rest)
{
}
template <class... Rest> __global__ void variadic_without_names(int, Rest...)
{
}
template <class T, int N = 1> __global__ void generic(int n, typename std::remove_cv<T>::type *)
{
}
template <> __global__ void generic<char, 1>(int n, char *)
{
}
template <> void generic<long, 1>(int n, long *)
{
    __syncthreads();
}
template __global__ void generic<short, 2>(int, short *);
template <bool B> __global__ void flagged(int)
{
}
template <short (*F)(short)> __global__ void through(int n)
{
    counter = F(n);
}
namespace ns
{
namespace
{
__global__ void hidden(int)
{
}
} // namespace
template <class T> __global__ void inner(int)
{
}
} // namespace ns

/* ---- Launches ---- */

typedef void (*Kernel)(int);
struct Holder {
    Kernel kernel = plain;
    void go() { this->kernel<<<30, 1>>>(30); }
};
static Kernel get()
{
    return plain;
}
template <class T> void from_template()
{
    ns::template inner<T><<<31, 1>>>(31);
}

int main()
{
    Kernel kernels[] = {plain, in_c}, *p = kernels;
    Holder holder;
    int n = 0;
    plain<<<1, 2>>>(1);
    plain<<<dim3(2, 3), dim3{4, 5}, 6, 0>>>(2);
    // clang-format off
    plain << <3, 1 >> > (3);
    ::ns::hidden
        <<<4,
           1>>>
        (4);
    generic<Box<Box<int>>><<<size_of<Box<char>>(5), 1>>>(5, nullptr);
    generic<char><<<n < 1 ? 6 : 0, 64 >> 1, sum_of<1, 2> >>>(6, nullptr);
    generic<short, 1 << 1><<<n < 1, (size_of<Box<Box<char>>>(7))>>>(7, nullptr);
    generic<long><<<7, 1>>>(7, nullptr);
    flagged<(2 > 1)><<<8, 1>>>(8);
    flagged<sum_of<1, 2> <= 3><<<8, 1>>>(8);
    flagged<constant < 4><<<8, 1>>>(8);
    if (n == 0) (*p)<<<9, 1>>>(9); else (*p)<<<0, 1>>>(0);
    if (n == 0) ::plain<<<10, 1>>>(10);
    if constexpr (true) (plain)<<<10, 1>>>(10);
    for (int i = 0; i < 2; i++) kernels[i]<<<11, 1>>>(11);
    { n = 0; } (n ? plain : in_c)<<<12, 1>>>(12);
    do (*p)<<<12, 1>>>(12); while (0);
    holder.kernel<<<13, 1>>>(13), (&holder)->kernel<<<14, 1>>>(14);
    Holder{}.kernel<<<15, 1>>>(15);
    get()<<<16, 1>>>(16);
    static_cast<Kernel>(plain)<<<17, 1>>>(17);
    [&] { return plain<<<18, 1>>>(18); }();
    int after = (plain<<<19, 1>>>(19), 1);
    plain<<<20, 1>>>((plain<<<21, 1>>>(21), 20));
    switch (n) { case 0: ::plain<<<22, 1>>>(22); }
    n ? plain<<<0, 1>>>(0) : plain<<<23, 1>>>(23);
    variadic<<<24, 1>>>(24, 1.0, 'c');
    variadic_without_names<><<<25, 1>>>(25, 1.0);
    without_names<<<26, 1>>>(26, nullptr, {}, 1, nullptr, nullptr, 1, nullptr, 1);
    with_names<<<27, 1>>>(27, {}, nullptr, nullptr, nullptr);
    through<named><<<28, 1>>>(28);
    plain<<<(printf("configuration\n"), 29), 1>>>((printf("arguments\n"), 29));
    SHOW(operator<<<int>(Stream<int>{}, after));
    // clang-format on
    holder.go();
    from_template<int>();

    SHOW(both(1) + declared_for_host(1) + Members::merged(1));
    SHOW(sizeof(decltype(named(1))) + std::integral_constant<int, folded(2)>::value);
    SHOW(sizeof(Members));
    SHOW(sizeof(Virtual));
    SHOW(std::is_trivially_copyable<Members>::value);
    SHOW(std::is_constructible<Members, int>::value);
    SHOW(std::is_trivial<Empty>::value);
    SHOW(std::is_trivial<Defaulted>::value);
    SHOW(sizeof table + sizeof pair + sizeof unnamed + sizeof ns::counter + __alignof__(aligned));
    SHOW(__builtin_LINE());
}
