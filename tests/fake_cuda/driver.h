/*
 * The part of the CUDA driver API that the stand-in has. With FAKE_CUDA_CHECK it is compiled
 * beside the real cuda.h, so that any value or prototype that differs is an error.
 */
#ifndef TESTS_FAKE_CUDA_DRIVER_H
#define TESTS_FAKE_CUDA_DRIVER_H

#include <stddef.h>

/* clang-format off */
#define FAKE_CUDA_ERRORS(X) \
	X(CUDA_SUCCESS, 0) \
	X(CUDA_ERROR_INVALID_VALUE, 1) \
	X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
	X(CUDA_ERROR_NOT_INITIALIZED, 3) \
	X(CUDA_ERROR_NO_DEVICE, 100) \
	X(CUDA_ERROR_INVALID_DEVICE, 101) \
	X(CUDA_ERROR_INVALID_CONTEXT, 201) \
	X(CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
	X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709) \
	X(CUDA_ERROR_NOT_SUPPORTED, 801) \
	X(CUDA_ERROR_UNKNOWN, 999)

#define FAKE_CUDA_VALUES(X) \
	X(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41) \
	X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 116) \
	X(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124) \
	X(CU_POINTER_ATTRIBUTE_CONTEXT, 1) \
	X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
	X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6) \
	X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
	X(CU_MEMORYTYPE_DEVICE, 2) \
	X(CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)

#ifdef FAKE_CUDA_CHECK
#include <cuda.h>
#define FAKE_CUDA_CONSTANT(name, value) _Static_assert((name) == (value), #name);
FAKE_CUDA_ERRORS(FAKE_CUDA_CONSTANT)
FAKE_CUDA_VALUES(FAKE_CUDA_CONSTANT)
#else
#define FAKE_CUDA_CONSTANT(name, value) name = (value),
typedef enum { FAKE_CUDA_ERRORS(FAKE_CUDA_CONSTANT) } CUresult;
enum { FAKE_CUDA_VALUES(FAKE_CUDA_CONSTANT) };
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef unsigned int CUdevice_attribute;
typedef unsigned int CUpointer_attribute;
typedef unsigned int CUmemRangeHandleType;
#endif
/* clang-format on */

#pragma GCC visibility push(default)
CUresult cuInit(unsigned int flags);
CUresult cuDriverGetVersion(int *version);
CUresult cuGetErrorName(CUresult error, const char **name);
CUresult cuGetErrorString(CUresult error, const char **text);
CUresult cuDeviceGetCount(int *count);
CUresult cuDeviceGet(CUdevice *device, int ordinal);
CUresult cuDeviceGetName(char *name, int bytes, CUdevice device);
CUresult cuDeviceGetPCIBusId(char *id, int bytes, CUdevice device);
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device);
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device);
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxPushCurrent_v2(CUcontext context);
CUresult cuCtxPopCurrent_v2(CUcontext *context);
CUresult cuCtxSynchronize(void);
CUresult cuStreamSynchronize(CUstream stream);
CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes);
CUresult cuMemFree_v2(CUdeviceptr pointer);
CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes);
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes);
CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes);
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes);
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer);
CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
			       CUdeviceptr pointer);
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr pointer, size_t bytes,
				       CUmemRangeHandleType type, unsigned long long flags);
#pragma GCC visibility pop

#endif
