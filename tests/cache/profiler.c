/* An NVTX injection library, as Nsight is, that writes down each range when it ends. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { MAX_DEPTH = 8 };

/* The test reads these: a line for each range, and how many have begun and not ended. */
char profiler_ranges[1 << 16];
int profiler_open_ranges;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local char labels[MAX_DEPTH][256];
static _Thread_local int depth;

static int push(const char *label)
{
    pthread_mutex_lock(&lock);
    profiler_open_ranges++;
    pthread_mutex_unlock(&lock);
    snprintf(labels[depth % MAX_DEPTH], sizeof labels[0], "%s", label);
    return depth++;
}

static int pop(void)
{
    pthread_mutex_lock(&lock);
    size_t used = strlen(profiler_ranges);
    snprintf(profiler_ranges + used, sizeof profiler_ranges - used, "%s\n", labels[(unsigned)--depth % MAX_DEPTH]);
    profiler_open_ranges--;
    pthread_mutex_unlock(&lock);
    return depth;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table)
{
    const NvtxExportTableCallbacks *callbacks = export_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)(void (*)(void))push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)(void (*)(void))pop;
    return 1;
}
