/*
 * The stand-in's device memory. A device pointer leads to pages that nothing may touch, and the
 * bytes are kept as far again behind them, where only these functions look.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fake_cuda/state.h"

struct allocation {
	struct allocation *next;
	CUcontext context;
	char *pointer;
	size_t bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *allocations;

static size_t whole_pages(size_t bytes)
{
	size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);

	return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

static struct allocation *find(CUdeviceptr pointer, size_t bytes)
{
	struct allocation *found;

	pthread_mutex_lock(&lock);
	for (found = allocations; found; found = found->next) {
		size_t offset = pointer - (uintptr_t)found->pointer;

		if (offset < found->bytes && bytes <= found->bytes - offset)
			break;
	}
	pthread_mutex_unlock(&lock);
	return found;
}

/* Where the bytes of a range really are, or NULL if it is not inside one allocation. */
static void *backing(CUdeviceptr pointer, size_t bytes)
{
	const struct allocation *allocation = find(pointer, bytes);

	return allocation ? (char *)(uintptr_t)pointer + whole_pages(allocation->bytes) : NULL;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes)
{
	size_t half = whole_pages(bytes);
	struct allocation *made;
	char *pages;

	BEGIN(NEEDS_CONTEXT);
	if (!bytes || bytes > FAKE_GPU_BYTES)
		return bytes ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
	pages = mmap(NULL, 2 * half, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (pages == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;
	made = mprotect(pages + half, half, PROT_READ | PROT_WRITE) ? NULL : malloc(sizeof(*made));
	if (!made) {
		munmap(pages, 2 * half);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	pthread_mutex_lock(&lock);
	*made = (struct allocation){ allocations, fake_current(), pages, bytes };
	allocations = made;
	pthread_mutex_unlock(&lock);
	*pointer = (uintptr_t)pages;
	return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr pointer)
{
	struct allocation **link = &allocations;
	struct allocation *found;

	BEGIN(NEEDS_CONTEXT);
	pthread_mutex_lock(&lock);
	while (*link && (uintptr_t)(*link)->pointer != pointer)
		link = &(*link)->next;
	found = *link;
	if (found)
		*link = found->next;
	pthread_mutex_unlock(&lock);
	if (!found)
		return CUDA_ERROR_INVALID_VALUE;
	munmap(found->pointer, 2 * whole_pages(found->bytes));
	free(found);
	return CUDA_SUCCESS;
}

/* FAKE_CUDA_CORRUPT=N spoils the last byte of every copy of N bytes. */
static bool is_spoiled(size_t bytes)
{
	const char *text = getenv("FAKE_CUDA_CORRUPT");

	return text && strtoull(text, NULL, 10) == bytes;
}

static CUresult copy(void *to, const void *from, size_t bytes)
{
	if (!bytes)
		return CUDA_SUCCESS;
	if (!to || !from)
		return CUDA_ERROR_INVALID_VALUE;
	memmove(to, from, bytes);
	if (is_spoiled(bytes))
		((uint8_t *)to)[bytes - 1]++;
	return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes)
{
	BEGIN(NEEDS_CONTEXT);
	return copy(backing(to, bytes), from, bytes);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes)
{
	BEGIN(NEEDS_CONTEXT);
	return copy(to, backing(from, bytes), bytes);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
	BEGIN(NEEDS_CONTEXT);
	return copy(backing(to, bytes), backing(from, bytes), bytes);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes)
{
	void *target = backing(to, bytes);

	BEGIN(NEEDS_CONTEXT);
	if (!target)
		return CUDA_ERROR_INVALID_VALUE;
	memset(target, value, bytes);
	return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer)
{
	const struct allocation *allocation = find(pointer, 1);

	BEGIN(NEEDS_INIT);
	if (!allocation)
		return CUDA_ERROR_INVALID_VALUE;
	if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT)
		*(CUcontext *)value = getenv("FAKE_CUDA_NO_OWNER") ? NULL : allocation->context;
	else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
		*(unsigned int *)value = CU_MEMORYTYPE_DEVICE;
	else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
		*(int *)value = allocation->context->device;
	else
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
			       CUdeviceptr pointer)
{
	BEGIN(NEEDS_INIT);
	/* Every copy here is synchronous already. */
	if (!value || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS || !find(pointer, 1))
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr pointer, size_t bytes,
				       CUmemRangeHandleType type, unsigned long long flags)
{
	BEGIN(NEEDS_CONTEXT);
	if (!fake_has_dmabuf())
		return CUDA_ERROR_NOT_SUPPORTED;
	if (type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags > 1 || !bytes ||
	    whole_pages(pointer) != pointer || whole_pages(bytes) != bytes || !find(pointer, bytes))
		return CUDA_ERROR_INVALID_VALUE;
	/* Like a GPU's dma-buf, this descriptor cannot be mapped. */
	*(int *)handle = open("/dev/null", O_RDONLY | O_CLOEXEC);
	return *(int *)handle < 0 ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}
