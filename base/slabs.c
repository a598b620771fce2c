#include "base/slabs.h"

#include <stdlib.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#define SMALL_SLAB_BYTES 1 /* a slab for each object, so that an overrun is caught */
#else
#define SMALL_SLAB_BYTES (64 << 10)
#endif
#define HUGE_PAGE_BYTES (2 << 20)
/* Aligning a slab costs up to a huge page of address space, so a slab has several. */
#define LARGE_SLAB_BYTES (8 * HUGE_PAGE_BYTES)

static bool add_slab(struct mt_slabs *slabs, size_t least_bytes)
{
	const bool is_large =
		SMALL_SLAB_BYTES > 1 && slabs->total_bytes + least_bytes > HUGE_PAGE_BYTES;
	const size_t bytes =
		MT_ROUND_UP(least_bytes, is_large ? LARGE_SLAB_BYTES : SMALL_SLAB_BYTES);
	void **slab = is_large ? aligned_alloc(HUGE_PAGE_BYTES, bytes) : malloc(bytes);

	if (!slab)
		return false;
	if (is_large)
		madvise(slab, bytes, MADV_HUGEPAGE);
	*slab = slabs->newest;
	*slabs = (struct mt_slabs){ slab, bytes, sizeof(uint64_t), slabs->total_bytes + bytes };
	return true;
}

void *mt_slabs_take(struct mt_slabs *slabs, size_t bytes)
{
	bytes = MT_ROUND_UP(bytes, sizeof(uint64_t));
	if (bytes > slabs->newest_bytes - slabs->used_bytes &&
	    !add_slab(slabs, sizeof(uint64_t) + bytes))
		return NULL;
	slabs->used_bytes += bytes;
	return (uint8_t *)slabs->newest + slabs->used_bytes - bytes;
}

void mt_slabs_free(struct mt_slabs *slabs)
{
	for (void **slab = slabs->newest, **earlier; slab; slab = earlier) {
		earlier = *slab;
		free(slab);
	}
	*slabs = (struct mt_slabs){ 0 };
}
