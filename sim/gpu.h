/* GPU memory, reached through the CUDA driver. A `gpu` is the context of an allocation. */
#ifndef SIM_GPU_H
#define SIM_GPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The context of the device memory in this range, or NULL if it is not all device memory. */
void *sim_gpu_of(uint64_t address, uint64_t length);

/* Either side is host memory when its gpu is NULL. Returns once the bytes have arrived. */
bool sim_gpu_copy(uint64_t to, void *to_gpu, uint64_t from, void *from_gpu, size_t bytes);

#endif
