/* A stand-in for NVIDIA's driver and for NVML. STANDIN_CARDS="24:0,24:23" has each card's gigabytes and those in use.
 * A card's UUID repeats its number. It computes nothing, so PyTorch finds no GPU. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double sizes[16], used[16];
static int visible[16], count;

static int number_in(const char *uuid) { return uuid[5] - '0'; } /* "GPU-01010101-…" */

int cuInit(unsigned flags) {
    const char *cards = getenv("STANDIN_CARDS"), *shown = getenv("CUDA_VISIBLE_DEVICES");
    int read;
    count = 0;
    for (int card = 0; sscanf(cards, "%lf:%lf%n", sizes + card, used + card, &read) == 2; card++) {
        cards += read + (cards[read] == ',');
        if (!shown || (*shown && number_in(shown) == card)) visible[count++] = card;
    }
    return getenv("STANDIN_INIT_ERROR") ? atoi(getenv("STANDIN_INIT_ERROR")) : count ? 0 : 100;
}
int cuDriverGetVersion(int *version) { *version = 11040; return 0; }
int cuDeviceGetCount(int *found) { *found = count; return 0; }
int cuDeviceGet(int *device, int index) { *device = visible[index]; return 0; }
int cuDeviceGetName(char *name, int length, int device) { snprintf(name, length, "Stand-in"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = sizes[device] * 1e9; return 0; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, device, 16); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { return cuDeviceGetUuid(uuid, device); }

int nvmlInitWithFlags(unsigned flags) { cuInit(0); return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, double **handle) { *handle = sizes + number_in(uuid); return 0; }
int nvmlDeviceGetMemoryInfo(double *handle, unsigned long long *total_free_used) {
    total_free_used[0] = *handle * 1e9;
    total_free_used[2] = used[handle - sizes] * 1e9;
    total_free_used[1] = total_free_used[0] - total_free_used[2];
    return 0;
}
int nvmlDeviceGetUtilizationRates(double *handle, unsigned *gpu_memory) { gpu_memory[0] = gpu_memory[1] = 0; return 0; }
