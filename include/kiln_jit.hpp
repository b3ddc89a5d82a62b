/* kiln for C++17:
 *
 *     kiln::jit::cache cache;
 *     kiln::jit::program program(cache, source, {"--use_fast_math"});
 *     auto saxpy = program.kernel<float>("saxpy");
 *     saxpy({blocks, 256}, 2.0f, x, y, n);
 *
 * A copy of an object shares its handle, and each converts to that handle. kiln.h says more of each call.
 * A failure throws kiln::error. Without exceptions a result keeps its failure instead, and passes it to what is made
 * from it. */
#ifndef KILN_JIT_HPP
#define KILN_JIT_HPP

#include <kiln.hpp>

#include <chrono>
#include <deque>
#include <exception>
#include <functional>
#include <iterator>
#include <map>
#include <vector>

namespace kiln::detail
{

/* One that does not fit becomes one that the driver refuses. */
template <typename Integer> constexpr uint32_t extent(Integer size) noexcept
{
    static_assert(std::is_integral_v<decltype(+size)>, "a launch's sizes are integers");
    return static_cast<uint64_t>(size) > UINT32_MAX ? UINT32_MAX : static_cast<uint32_t>(size);
}

inline const char *or_null(const std::string &text) noexcept
{
    return text.empty() ? nullptr : text.c_str();
}

inline std::vector<const char *> pointers_to(const std::vector<std::string> &texts)
{
    std::vector<const char *> pointers(texts.size());
    for (size_t i = 0; i < texts.size(); i++)
        pointers[i] = texts[i].c_str();
    return pointers;
}

/* The elements of an array or a container; or else the value itself. */
template <typename T> auto elements_of(T &values, int) noexcept -> std::pair<decltype(std::data(values)), size_t>
{
    return {std::data(values), std::size(values)};
}
template <typename T> std::pair<T *, size_t> elements_of(T &value, long) noexcept
{
    static_assert(!std::is_pointer_v<T>, "give a pointer with its count, or else a pointer to the pointer and 1");
    return {&value, 1};
}

} // namespace kiln::detail

namespace kiln::jit
{

/* ---- What calls take ---- */

/* A grid or a block: one to three integers, or CUDA's dim3. A zero in any of them makes it empty. */
struct dim : kiln_dim3 {
    template <typename X, typename Y = int, typename Z = int, typename = decltype(+X{})>
    constexpr dim(X width, Y height = 1, Z depth = 1) noexcept
        : kiln_dim3{height != 0 && depth != 0 ? detail::extent(width) : 0, detail::extent(height),
                    detail::extent(depth)}
    {
    }
    template <typename Dim3, typename = decltype(Dim3::z)>
    constexpr dim(const Dim3 &size) noexcept : dim(size.x, size.y, size.z)
    {
    }
    constexpr dim(const kiln_dim3 &size) noexcept : kiln_dim3(size) {}
};

/* In the order of <<<...>>>. Set the fields of kiln_launch_config for anything more. */
struct config : kiln_launch_config {
    /* Stands in for that struct's field, and holds the jit::kernel that it is given. */
    class held_kernel
    {
    public:
        held_kernel &operator=(kiln_kernel *borrowed) noexcept
        {
            held_.reset();
            status_ = KILN_OK;
            *field_ = borrowed;
            return *this;
        }
        template <typename Kernel, typename = decltype(std::declval<Kernel>().share())>
        held_kernel &operator=(const Kernel &kernel) noexcept
        {
            held_ = kernel.share();
            status_ = kernel.status();
            *field_ = kernel.get();
            return *this;
        }
        held_kernel &operator=(const held_kernel &other) noexcept
        {
            if (this != &other) {
                held_ = other.held_;
                status_ = other.status_;
                *field_ = *other.field_;
            }
            return *this;
        }
        operator kiln_kernel *() const noexcept { return *field_; }
        kiln_status status() const noexcept { return status_; }

    private:
        friend config;
        explicit held_kernel(kiln_kernel **field) noexcept : field_(field) {}

        kiln_kernel **field_;
        std::shared_ptr<const void> held_;
        kiln_status status_ = KILN_OK;
    } fallback{&(kiln_launch_config::fallback)};

    config(dim blocks, dim threads, size_t dynamic_shared_bytes = 0, CUstream_st *stream = nullptr) noexcept
        : kiln_launch_config(launch_config(0, 0, stream))
    {
        grid = blocks;
        block = threads;
        shared_bytes = detail::extent(dynamic_shared_bytes);
    }
    config() noexcept : config(0, 0) {}
    config(const config &other) noexcept : kiln_launch_config(other) { fallback = other.fallback; }
    config &operator=(const config &) = default;
};

/* Where a call runs: a stream, a context, or target::on_device(ordinal). By default, the current context. */
struct target : kiln_target {
    constexpr target() noexcept : kiln_target{} {}
    constexpr target(std::nullptr_t) noexcept : target() {}
    constexpr target(CUstream_st *on) noexcept : target() { stream = on; }
    constexpr target(CUctx_st *in) noexcept : target() { context = in; }
    static constexpr target on_device(int ordinal) noexcept
    {
        target made;
        made.device = KILN_DEVICE(ordinal);
        return made;
    }
};

/* In place of a target, for program::write. It includes the contexts that come later. */
inline constexpr struct all_contexts_tag {
} all_contexts{};

struct options : kiln_cache_options {
    constexpr options() noexcept : kiln_cache_options(sized<kiln_cache_options>()) {}
};

struct header {
    std::string name, text;

    operator kiln_header() const noexcept { return {name.c_str(), text.c_str(), text.size()}; }
};

/* The two kinds differ, and one program may hold both. */
#ifdef __cpp_exceptions
#define KILN_JIT_STATUS_ kiln_status
inline namespace throwing
#else
#define KILN_JIT_STATUS_ [[nodiscard]] kiln_status
inline namespace returning
#endif
{

/* ---- What calls give ---- */

/* How the making of a result went. Where there are exceptions, one that exists is KILN_OK. */
class outcome
{
public:
    kiln_status status() const noexcept { return status_; }
    const char *message() const noexcept { return message_.c_str(); }

protected:
    /* Makes the call, unless this has failed already. */
    template <typename Call> kiln_status attempt(Call &&call) const
    {
#ifdef __cpp_exceptions
        kiln_status result = call();
        return result == KILN_OK ? result : check(result);
#else
        return status_ != KILN_OK ? status_ : call();
#endif
    }

    /* Makes this the outcome of the call, or else the earlier failure. */
    template <typename Call> void settle(const outcome &earlier, Call &&call)
    {
        status_ = earlier.attempt(call);
        if (status_ != KILN_OK)
            message_ = earlier.status_ != KILN_OK ? earlier.message_ : kiln_error_message();
    }

private:
    kiln_status status_ = KILN_OK;
    std::string message_;
};

/* A struct or a container, with the outcome of the call that filled it. It holds the object that it points into. */
template <typename T> struct result : T, outcome {
    template <typename Owner, typename Call>
    result(const Owner &owner, T initial, Call &&fill) : T(std::move(initial)), owner_(owner.share())
    {
        settle(owner, [&] { return fill(static_cast<T &>(*this)); });
    }

private:
    std::shared_ptr<const void> owner_;
};

template <typename T> struct scalar {
    T value;

    operator T() const noexcept { return value; }
};

struct memory {
    void *address;
    size_t size;
};

template <typename T, void (*Release)(T *)> class shared : public outcome
{
public:
    T *get() const noexcept { return handle_.get(); }
    operator T *() const noexcept { return handle_.get(); }
    void reset() noexcept { handle_.reset(); }
    std::shared_ptr<const void> share() const noexcept { return handle_; }

protected:
    void adopt(T *owned) { handle_.reset(owned, Release); }

    template <typename Create> void open(const outcome &earlier, Create &&create)
    {
        T *made = nullptr;
        settle(earlier, [&] { return create(&made); });
        adopt(made);
    }

private:
    std::shared_ptr<T> handle_;
};

/* ---- Builds and kernels ---- */

/* Dropping it does not cancel. */
class build : public shared<kiln_build, kiln_build_release>
{
public:
    /* As a kiln_build_callback. It must not throw, or hold the last copy of the cache. */
    using callback = std::function<void(kiln_status status, const char *message)>;

    build() = default;

    KILN_JIT_STATUS_ wait() const { return wait_for(std::chrono::milliseconds(KILN_FOREVER)); }
    /* KILN_PENDING when the time is up, which is returned and never thrown. */
    KILN_JIT_STATUS_ wait_for(std::chrono::duration<double, std::milli> limit) const
    {
        auto count = static_cast<uint32_t>(std::clamp<double>(limit.count(), 0, KILN_FOREVER));
        return attempt([&] { return kiln_build_wait(get(), count); });
    }
    void cancel() const noexcept { kiln_build_cancel(get()); }

private:
    friend class kernel;

    build(const outcome &earlier, kiln_kernel *built, const std::string &arch, callback then)
    {
        open(earlier, [&](kiln_build **out) {
            auto *kept = then ? new callback(std::move(then)) : nullptr;
            kiln_status status = kiln_build_start(built, detail::or_null(arch), kept ? finish : nullptr, kept, out);
            if (status != KILN_OK)
                delete kept;
            return status;
        });
    }

    static void finish(void *user, kiln_status status, const char *message) noexcept
    {
        (*std::unique_ptr<callback>(static_cast<callback *>(user)))(status, message);
    }
};

/* An arch is such as "sm_90". With none, a call is for the devices that are there. */
class kernel : public shared<kiln_kernel, kiln_kernel_release>
{
public:
    kernel() = default;

    /* Launches. Each argument's type is checked, none is converted, and pointers choose the context.
     * KILN_PENDING is returned, and never thrown. */
    template <typename... Args> KILN_JIT_STATUS_ operator()(const config &where, const Args &...args) const
    {
        kiln_status earlier = where.fallback.status();
        return attempt([&] { return earlier != KILN_OK ? earlier : launch(get(), where, args...); });
    }

    /* The same, with the struct of kiln.h. Braces never mean this one. */
    template <typename Config, typename... Args, std::enable_if_t<std::is_same_v<Config, kiln_launch_config>, int> = 0>
    KILN_JIT_STATUS_ operator()(const Config &where, const Args &...args) const
    {
        return attempt([&] { return launch(get(), where, args...); });
    }

    const char *name() const noexcept { return kiln_kernel_spelling(get()); }

    KILN_JIT_STATUS_ compile(const std::string &arch = {}) const
    {
        return attempt([&] { return kiln_kernel_compile(get(), detail::or_null(arch)); });
    }
    build compile_async(const std::string &arch = {}, build::callback then = {}) const
    {
        return {*this, get(), arch, std::move(then)};
    }
    build compile_async(build::callback then) const { return compile_async({}, std::move(then)); }
    KILN_JIT_STATUS_ load(const target &where = {}) const
    {
        kiln_kernel *only = get();
        return attempt([&] { return kiln_preload(&only, 1, &where); });
    }

    /* Its code, parameters and resources, which last as long as the result. */
    result<kiln_code> code(const std::string &arch = {}) const
    {
        return {*this, sized<kiln_code>(),
                [&](auto &out) { return kiln_kernel_code(get(), detail::or_null(arch), &out); }};
    }

    /* The smallest launch that gives the best occupancy. A block other than 0 is the largest to consider. */
    result<config> occupancy(const config &limits = {0, 0}) const
    {
        return {*this, limits, [&](auto &out) { return kiln_kernel_occupancy(get(), &out); }};
    }

    /* Each takes a CUfunction_attribute. configure sets one in every context. */
    KILN_JIT_STATUS_ configure(int which, int value) const
    {
        return attempt([&] { return kiln_kernel_configure(get(), which, value); });
    }
    result<scalar<int>> attribute(int which, const target &where = {}) const
    {
        return {*this, {}, [&](auto &out) { return kiln_kernel_attribute(get(), &where, which, &out.value); }};
    }

    result<scalar<CUfunc_st *>> function(const target &where = {}) const
    {
        return {*this, {}, [&](auto &out) { return kiln_kernel_function(get(), &where, &out.value); }};
    }
    result<memory> global(const std::string &variable, const target &where = {}) const
    {
        return {*this, {}, [&](auto &out) {
                    return kiln_kernel_global(get(), &where, variable.c_str(), &out.address, &out.size);
                }};
    }

private:
    friend class program;

    kernel(const outcome &earlier, kiln_program *owner, const std::string &spelling)
    {
        open(earlier, [&](kiln_kernel **out) { return kiln_kernel_get(owner, spelling.c_str(), out); });
    }
};

/* ---- Caches ---- */

/* When its last copy goes, its programs and kernels are fit only to be destroyed. */
class cache : public shared<kiln_cache, kiln_cache_destroy>
{
public:
    /* As a kiln_progress_callback. It must not throw. To stop the warm-up, it returns false. */
    using progress =
        std::function<bool(size_t done, size_t total, const char *kernel, kiln_status, const char *message)>;

    cache() : cache(options()) {}
    /* Any bundles take the place of those in the settings. */
    explicit cache(kiln_cache_options settings, const std::vector<kiln_bundle> &bundles = {})
    {
        settings.struct_size = sizeof settings;
        if (!bundles.empty()) {
            settings.bundles = bundles.data();
            settings.bundle_count = bundles.size();
        }
        open({}, [&](kiln_cache **out) { return kiln_cache_create(&settings, out); });
    }

    /* mode: a KILN_SEAL_ value. */
    KILN_JIT_STATUS_ seal(uint32_t mode = KILN_SEAL_REFUSE) const
    {
        return attempt([&] { return kiln_cache_seal(get(), mode); });
    }
    KILN_JIT_STATUS_ trim() const
    {
        return attempt([&] { return kiln_cache_trim(get()); });
    }
    KILN_JIT_STATUS_ forget(CUctx_st *context) const
    {
        return attempt([&] { return kiln_cache_forget_context(get(), context); });
    }
    result<kiln_stats> stats() const
    {
        return {*this, sized<kiln_stats>(), [&](auto &out) { return kiln_cache_stats(get(), &out); }};
    }
    result<kiln_compiler_info> compiler() const
    {
        return {*this, sized<kiln_compiler_info>(), [&](auto &out) { return kiln_cache_compiler(get(), &out); }};
    }

    /* Builds the kernels side by side, and loads them. */
    KILN_JIT_STATUS_ load(const std::vector<kernel> &kernels, const target &where = {}) const
    {
        const std::vector<kiln_kernel *> handles(kernels.begin(), kernels.end());
        for (const kernel &each : kernels)
            if (each.status() != KILN_OK)
                return each.status();
        return attempt([&] { return kiln_preload(handles.data(), handles.size(), &where); });
    }

    /* Builds and holds the kernels of a record. It loads them into a target, and for an architecture it does not. */
    KILN_JIT_STATUS_ warm(const std::string &record, const target &where = {}, progress report = {}) const
    {
        return warm_with(record, where, nullptr, report);
    }
    KILN_JIT_STATUS_ warm(const std::string &record, std::string_view arch, progress report = {}) const
    {
        return warm_with(record, {}, std::string(arch).c_str(), report);
    }

private:
    kiln_status warm_with(const std::string &record, const target &where, const char *arch, progress &report) const
    {
        const kiln_warm_desc desc = {sizeof desc, record.c_str(), where, arch, report ? tell : nullptr, &report};
        return attempt([&] { return kiln_cache_warm(get(), &desc); });
    }

    static int tell(void *user, size_t done, size_t total, const char *name, kiln_status status,
                    const char *message) noexcept
    {
        return !(*static_cast<progress *>(user))(done, total, name, status, message);
    }
};

/* ---- Programs ---- */

/* Headers that are hashed once, for any number of programs. */
class header_set : public shared<kiln_header_set, kiln_header_set_release>
{
public:
    header_set() = default;
    explicit header_set(std::initializer_list<header> headers) : header_set(std::vector<header>(headers)) {}
    explicit header_set(const std::vector<header> &headers)
    {
        const std::vector<kiln_header> texts(headers.begin(), headers.end());
        open({}, [&](kiln_header_set **out) { return kiln_header_set_create(texts.data(), texts.size(), out); });
    }
    /* As `kiln embed` writes them. Braces never mean this one. */
    template <typename Array, std::enable_if_t<std::is_same_v<std::remove_extent_t<Array>, kiln_header>, int> = 0>
    explicit header_set(const Array &headers)
    {
        open({}, [&](kiln_header_set **out) { return kiln_header_set_create(headers, std::size(headers), out); });
    }
};

/* A kiln_program_desc. Set one of source, path and code. */
struct description {
    std::string name, source, path;
    std::string_view code;
    std::vector<std::string> options, kernels, fixed_directories;
    std::vector<header> headers;
    std::vector<header_set> header_sets;
    std::vector<kiln_arch_option> arch_options;
    uint64_t flags = 0; /* KILN_PROGRAM_ values */
};

class program : public shared<kiln_program, kiln_program_release>
{
public:
    /* One input of a link. It is made from a program, from what program::code gives, or from bytes of some kind. */
    class fragment : public outcome
    {
    public:
        fragment(const program &part) : outcome(part), part_(part.share()), raw_{part.get(), nullptr, 0, 0, 0} {}
        fragment(const result<kiln_code> &code)
            : outcome(code),
              part_(std::make_shared<result<kiln_code>>(code)), raw_{nullptr, code.data, code.size, code.kind, 0}
        {
        }
        fragment(std::string_view bytes, uint32_t kind) : raw_{nullptr, bytes.data(), bytes.size(), kind, 0} {}
        operator kiln_fragment() const noexcept { return raw_; }

    private:
        std::shared_ptr<const void> part_;
        kiln_fragment raw_;
    };

    program() = default;
    /* Takes over a handle. */
    explicit program(kiln_program *owned) { adopt(owned); }
    program(const jit::cache &owner, const description &given) { create(owner, given, given.source); }

    /* The same, with the struct of kiln.h. Braces never mean this one. */
    template <typename Desc, std::enable_if_t<std::is_same_v<Desc, kiln_program_desc>, int> = 0>
    program(const jit::cache &owner, const Desc &desc)
    {
        open(owner, [&](kiln_program **out) { return kiln_program_create(owner, &desc, out); });
    }

    program(const jit::cache &owner, std::string_view source, std::vector<std::string> words = {},
            std::vector<header> headers = {})
    {
        description given;
        given.options = std::move(words);
        given.headers = std::move(headers);
        create(owner, given, source);
    }

    static program from_file(const jit::cache &owner, std::string path, std::vector<std::string> words = {},
                             std::vector<header> headers = {})
    {
        description given;
        given.path = std::move(path);
        given.options = std::move(words);
        given.headers = std::move(headers);
        return {owner, given};
    }

    /* flags: KILN_LINK_LTO, or 0. */
    static program link(const jit::cache &owner, const std::vector<fragment> &parts, uint64_t flags = 0,
                        const std::vector<std::string> &words = {})
    {
        const std::vector<kiln_fragment> fragments(parts.begin(), parts.end());
        const auto texts = detail::pointers_to(words);
        const kiln_link_desc desc = {sizeof desc,  nullptr, fragments.data(), fragments.size(), texts.data(),
                                     texts.size(), flags};
        program linked;
        linked.open(first_failure(owner, parts),
                    [&](kiln_program **out) { return kiln_program_link(owner, &desc, out); });
        return linked;
    }

    /* The program that has this key of the caller's own. If none has, make() gives one, which gets the key. */
    template <typename Make> static program find(const jit::cache &owner, std::string_view key, Make &&make)
    {
        program found;
        found.open(owner, [&](kiln_program **out) {
            kiln_status status = kiln_program_find(owner, key.data(), key.size(), out);
            return status == KILN_ERROR_NOT_FOUND ? KILN_OK : status;
        });
        if (found.get() || found.status() != KILN_OK)
            return found;
        found = std::forward<Make>(make)();
        found.settle(outcome(found), [&] { return kiln_program_set_key(found, key.data(), key.size()); });
        return found;
    }

    /* kernel<float>("reduce", 256) is reduce<float, 256>: the types, and then values as kiln::name takes them.
     * With neither, the name is taken as it stands. Nothing is built yet. */
    template <typename... Types, typename... Values>
    jit::kernel kernel(std::string_view name, const Values &...values) const
    {
        if constexpr (sizeof...(Types) + sizeof...(Values) == 0)
            return {*this, get(), std::string(name)};
        else
            return {*this, get(), kiln::name(name, type<Types>..., values...)};
    }

    result<std::vector<kiln_kernel_name>> kernels(const std::string &arch = {}) const
    {
        return {*this, {}, [&](auto &out) {
                    const kiln_kernel_name *names = nullptr;
                    size_t count = 0;
                    kiln_status status = kiln_program_kernels(get(), detail::or_null(arch), &names, &count);
                    out.assign(names, names + count);
                    return status;
                }};
    }

    /* As a link would compile it. It lasts as long as the result. kind: a KILN_CODE_ value. */
    result<kiln_code> code(uint32_t kind, const std::string &arch = {}) const
    {
        return {*this, sized<kiln_code>(),
                [&](auto &out) { return kiln_program_code(get(), detail::or_null(arch), kind, &out); }};
    }

    result<kiln_constant> constant(const std::string &expression, const std::string &arch = {}) const
    {
        return {*this, sized<kiln_constant>(), [&](auto &out) {
                    return kiln_program_constant(get(), detail::or_null(arch), expression.c_str(), &out);
                }};
    }

    /* Sets a variable's first elements, from host or device memory. Their type is checked. */
    template <typename T>
    KILN_JIT_STATUS_ write(const std::string &variable, const T *data, size_t count, const target &where = {}) const
    {
        return write_bytes(variable, &where, data, count * sizeof *data, word_of<T>());
    }
    template <typename T>
    KILN_JIT_STATUS_ write(const std::string &variable, const T *data, size_t count, all_contexts_tag) const
    {
        return write_bytes(variable, nullptr, data, count * sizeof *data, word_of<T>() | KILN_WRITE_ALL_CONTEXTS);
    }
    /* The same from a value, an array or a container. */
    template <typename Values, typename Where = target, std::enable_if_t<!std::is_integral_v<Where>, int> = 0>
    KILN_JIT_STATUS_ write(const std::string &variable, const Values &values, const Where &where = {}) const
    {
        auto elements = detail::elements_of(values, 0);
        return write(variable, elements.first, elements.second, where);
    }

    /* The reverse of each. */
    template <typename T>
    KILN_JIT_STATUS_ read(const std::string &variable, T *data, size_t count, const target &where = {}) const
    {
        return attempt([&] {
            return kiln_program_read(get(), &where, variable.c_str(), data, count * sizeof *data, word_of<T>());
        });
    }
    template <typename Values, typename Where = target, std::enable_if_t<!std::is_integral_v<Where>, int> = 0>
    KILN_JIT_STATUS_ read(const std::string &variable, Values &&values, const Where &where = {}) const
    {
        auto elements = detail::elements_of(values, 0);
        return read(variable, elements.first, elements.second, where);
    }

private:
    template <typename T> static constexpr uint32_t word_of()
    {
        static_assert(std::is_trivially_destructible_v<T>, "a variable holds bytes: give numbers or plain structs");
        return detail::element_word<std::remove_cv_t<std::remove_all_extents_t<T>>>();
    }

    kiln_status write_bytes(const std::string &variable, const kiln_target *where, const void *data, size_t size,
                            uint32_t flags) const
    {
        return attempt([&] { return kiln_program_write(get(), where, variable.c_str(), data, size, flags); });
    }

    template <typename Parts> static const outcome &first_failure(const outcome &owner, const Parts &parts)
    {
        for (const outcome &part : parts)
            if (owner.status() == KILN_OK && part.status() != KILN_OK)
                return part;
        return owner;
    }

    void create(const jit::cache &owner, const description &given, std::string_view source)
    {
        const auto words = detail::pointers_to(given.options), listed = detail::pointers_to(given.kernels);
        const auto fixed = detail::pointers_to(given.fixed_directories);
        const std::vector<kiln_header> headers(given.headers.begin(), given.headers.end());
        const std::vector<kiln_header_set *> sets(given.header_sets.begin(), given.header_sets.end());
        auto desc = sized<kiln_program_desc>();
        desc.name = detail::or_null(given.name);
        desc.path = detail::or_null(given.path);
        desc.code = given.code.data(), desc.code_size = given.code.size();
        desc.source = !source.empty() ? source.data() : desc.path || desc.code ? nullptr : "";
        desc.source_size = source.size();
        desc.options = words.data(), desc.option_count = words.size();
        desc.kernels = listed.data(), desc.kernel_count = listed.size();
        desc.fixed_directories = fixed.data(), desc.fixed_directory_count = fixed.size();
        desc.headers = headers.data(), desc.header_count = headers.size();
        desc.header_sets = sets.data(), desc.header_set_count = sets.size();
        desc.arch_options = given.arch_options.data(), desc.arch_option_count = given.arch_options.size();
        desc.flags = given.flags;
        open(first_failure(owner, given.header_sets),
             [&](kiln_program **out) { return kiln_program_create(owner, &desc, out); });
    }
};

/* ---- Tuning ---- */

struct axis {
    std::string name;
    std::vector<int> values;
};

/* Device memory that the arguments lead to. Set the result's fields for anything more. */
template <typename T> kiln_buffer buffer(T *address, size_t count) noexcept
{
    kiln_buffer made{};
    made.address = const_cast<std::remove_cv_t<T> *>(address);
    made.size = count * sizeof(T);
    made.type = detail::element_word<std::remove_cv_t<T>>();
    return made;
}

/* Each is as in kiln_tune_desc. */
struct search {
    std::vector<axis> space;
    std::string key{};
    std::vector<kiln_buffer> buffers{};
    target where{};
    uint32_t budget_ms = 0, flags = 0;
    std::vector<const char *> scratch_variables{};
};

/* A value for each axis, by its name. */
using choice = std::map<std::string, int>;

/* Is called as a kernel is, and keeps the launch for the tuner to make. */
class trial
{
public:
    template <typename... Args> void operator()(const config &where, const Args &...args)
    {
        args_ = {detail::argument(args)...};
        values_.clear();
        for (kiln_arg &arg : args_) {
            const char *bytes = static_cast<const char *>(arg.value);
            arg.value = values_.emplace_back(bytes, bytes + arg.size).data();
        }
        launch_ = {};
        launch_.shape = {where.grid, where.block, where.cluster, where.shared_bytes};
        launch_.flags = where.flags;
        launch_.attributes = where.attributes;
        launch_.attribute_count = where.attribute_count;
        launch_.args = args_.data();
        launch_.arg_count = args_.size();
    }

private:
    friend class tuning;

    kiln_trial launch_{};
    std::vector<kiln_arg> args_;
    std::vector<std::vector<char>> values_;
};

/* Tunes, or takes the stored winner. `choose` gives an empty kernel for what a constraint excludes. */
class tuning : public outcome
{
public:
    using chooser = std::function<jit::kernel(const choice &)>;
    using launcher = std::function<void(const choice &, trial &)>;

    tuning(const cache &owner, const search &wanted, const chooser &choose, const launcher &launch)
        : found_(new kiln_tuning(sized<kiln_tuning>()), discard), space_(wanted.space)
    {
        call state{this, &choose, &launch};
        settle(owner, [&] { return run(owner, wanted, state); });
        if (state.failed.status() != KILN_OK)
            static_cast<outcome &>(*this) = state.failed;
        if (status() == KILN_OK) {
            best_ = choice_of(found_->winner->choice);
            kernel_ = choose(best_);
        }
    }

    const choice &best() const noexcept { return best_; }
    const jit::kernel &kernel() const noexcept { return kernel_; }

    /* The results, with the winner's among them. */
    const kiln_result *begin() const noexcept { return found_->results; }
    const kiln_result *end() const noexcept { return found_->results + found_->result_count; }
    choice choice_of(const uint32_t *indices) const
    {
        choice made;
        for (const axis &each : space_)
            made[each.name] = each.values[*indices++];
        return made;
    }

private:
    struct call {
        const tuning *self;
        const chooser *choose;
        const launcher *launch;
        trial last{};
        outcome failed{};
        std::exception_ptr thrown{};

        template <typename Step> int guard(Step &&step) noexcept
        {
#ifdef __cpp_exceptions
            try {
                return step();
            } catch (...) {
                thrown = std::current_exception();
                return KILN_TUNE_STOP;
            }
#else
            return step();
#endif
        }
    };

    static kiln_status run(const cache &owner, const search &wanted, call &state)
    {
        std::deque<std::string> texts;
        std::deque<std::vector<const char *>> lists;
        std::vector<kiln_axis> axes;
        for (const axis &each : wanted.space) {
            auto &list = lists.emplace_back();
            for (int value : each.values)
                list.push_back(texts.emplace_back(std::to_string(value)).c_str());
            axes.push_back({each.name.c_str(), list.data(), list.size()});
        }
        auto desc = sized<kiln_tune_desc>();
        desc.key = detail::or_null(wanted.key);
        desc.key_size = wanted.key.size();
        desc.axes = axes.data();
        desc.axis_count = axes.size();
        desc.choose = ask_kernel;
        desc.prepare = ask_launch;
        desc.user = &state;
        desc.target = wanted.where;
        desc.buffers = wanted.buffers.data();
        desc.buffer_count = wanted.buffers.size();
        desc.scratch_variables = wanted.scratch_variables.data();
        desc.scratch_variable_count = wanted.scratch_variables.size();
        desc.budget_ms = wanted.budget_ms;
        desc.flags = wanted.flags;
        kiln_status status = kiln_tune(owner, &desc, state.self->found_.get());
        if (state.thrown)
            std::rethrow_exception(state.thrown);
        return status;
    }

    static int ask_kernel(void *user, const uint32_t *indices, kiln_kernel **out) noexcept
    {
        call &state = *static_cast<call *>(user);
        return state.guard([&] {
            jit::kernel chosen = (*state.choose)(state.self->choice_of(indices));
            if (chosen.status() != KILN_OK) {
                state.failed = static_cast<const outcome &>(chosen);
                return KILN_TUNE_STOP;
            }
            *out = chosen.get();
            kiln_kernel_retain(*out);
            return *out ? KILN_TUNE_GO : KILN_TUNE_EXCLUDE;
        });
    }

    static int ask_launch(void *user, const uint32_t *indices, kiln_kernel *, kiln_trial *out) noexcept
    {
        call &state = *static_cast<call *>(user);
        return state.guard([&] {
            state.last = {};
            (*state.launch)(state.self->choice_of(indices), state.last);
            *out = state.last.launch_;
            return KILN_TUNE_GO;
        });
    }

    static void discard(kiln_tuning *found) noexcept
    {
        kiln_tuning_free(found);
        delete found;
    }

    std::shared_ptr<kiln_tuning> found_;
    std::vector<axis> space_;
    choice best_;
    jit::kernel kernel_;
};

} // inline namespace
#undef KILN_JIT_STATUS_

} // namespace kiln::jit

#endif
