/* What DEVX commands name by number: registered memory (umems) and protection domains. */
#ifndef MT_CAPTURE_SHIM_UMEM_H
#define MT_CAPTURE_SHIM_UMEM_H

#include "capture/shim/object.h"

/* For a command of the kind SHIM_UMEM or SHIM_PD that has succeeded. */
void shim_umem_note(const struct shim_context *context, const struct shim_command *command);
/* The address of a range in a umem. 0 if it is unknown, or a dma-buf, which has no address. */
uint64_t shim_umem_address(const struct shim_context *context, uint32_t id, uint64_t offset,
			   uint64_t bytes);
/* As shim_pd_number() gives it, or 0 if it is unknown. */
uint32_t shim_pd_of_pdn(const struct shim_context *context, uint32_t pdn);

/* Whether a range is mapped, readable, and no device's. It asks the kernel, and reads none of it.
 */
bool shim_is_host_memory(const volatile void *start, size_t bytes);

#endif
