/* Tells CUDA's runtime of an extension's kernels and variables, with the calls that nvcc would have written. From then
 * on the runtime knows them as its own, so each of its functions keeps its meaning. */
#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier): the runtime's and the linker's names
#pragma GCC visibility push(default)
extern "C" {
void **__cudaRegisterFatBinary(const void *wrapper);
void __cudaRegisterFunction(void **module, const void *stub, const char *symbol, const char *name, int thread_limit,
                            void *, void *, void *, void *, int *);
void __cudaRegisterVar(void **module, const void *twin, const char *symbol, const char *name, int is_extern,
                       size_t size, int is_constant, int is_global);
void __cudaRegisterFatBinaryEnd(void **module);
}
#pragma GCC visibility pop

// _symbols.py gives each object one of these for each kernel and variable. A kernel's stub finds itself in `slot`.
struct HostSymbol {
    const void *address, **slot;
    uint64_t size, is_constant;
};

// _library.py writes these, in the order of the objects. A symbol that the device code lacks is empty.
struct DeviceCode {
    struct Wrapper {
        uint32_t magic, version;
        const void *fatbin, *unused;
    } wrapper;
    uint64_t count;
    const char *const *symbols;
};

extern "C" __attribute__((visibility("hidden"))) const HostSymbol __start_kiln_symbols[];
extern "C" __attribute__((visibility("hidden"))) const DeviceCode __kiln_device_code[];
// NOLINTEND(bugprone-reserved-identifier)

// It runs before the extension's own constructors, which may use its kernels.
__attribute__((constructor(101))) static void register_all()
{
    const HostSymbol *host = __start_kiln_symbols;
    for (const DeviceCode *code = __kiln_device_code; code->count > 0; code++) {
        void **module = __cudaRegisterFatBinary(&code->wrapper);
        for (uint64_t i = 0; i < code->count; i++, host++) {
            const char *symbol = code->symbols[i];
            if (host->slot) {
                *host->slot = host->address;
                __cudaRegisterFunction(module, host->address, symbol, symbol, -1, {}, {}, {}, {}, {});
            } else if (*symbol) {
                __cudaRegisterVar(module, host->address, symbol, symbol, 0, host->size, host->is_constant != 0, 0);
            }
        }
        __cudaRegisterFatBinaryEnd(module);
    }
}
