/*
 * The part of the CUDA driver API that a replay calls, so that a build needs no toolkit. With
 * MT_CUDA_CHECK, after cuda.h, anything here that differs from it is a compile error.
 */
#ifndef MT_REPLAY_VERBS_CUDA_API_H
#define MT_REPLAY_VERBS_CUDA_API_H

#include <stddef.h>

/* clang-format off */
#define MT_CUDA_VALUES(X) \
	X(CUDA_ERROR_NO_DEVICE, 100) \
	X(CUDA_ERROR_NOT_SUPPORTED, 801) \
	X(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124) \
	X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6) \
	X(CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)

/* CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE, which cuda.h has from 12.8 on. */
#define MT_CUDA_MAPPING_TYPE_PCIE 1

/* The name in the manual, what the symbol adds to it, and the parameters. */
#define MT_CUDA_CALLS(X) \
	X(cuInit, , (unsigned int)) \
	X(cuGetErrorName, , (CUresult, const char **)) \
	X(cuDeviceGetCount, , (int *)) \
	X(cuDeviceGet, , (CUdevice *, int)) \
	X(cuDeviceGetName, , (char *, int, CUdevice)) \
	X(cuDevicePrimaryCtxRetain, , (CUcontext *, CUdevice)) \
	X(cuCtxSetCurrent, , (CUcontext)) \
	X(cuCtxSynchronize, , (void)) \
	X(cuMemAlloc, _v2, (CUdeviceptr *, size_t)) \
	X(cuMemFree, _v2, (CUdeviceptr)) \
	X(cuMemcpyHtoD, _v2, (CUdeviceptr, const void *, size_t)) \
	X(cuMemcpyDtoH, _v2, (void *, CUdeviceptr, size_t))

/* A replay does without these, which an old driver or one that forwards calls may lack. */
#define MT_CUDA_OPTIONAL_CALLS(X) \
	X(cuDeviceGetPCIBusId, , (char *, int, CUdevice)) \
	X(cuDeviceGetAttribute, , (int *, CUdevice_attribute, CUdevice)) \
	X(cuDevicePrimaryCtxRelease, _v2, (CUdevice)) \
	X(cuMemsetD8, _v2, (CUdeviceptr, unsigned char, size_t)) \
	X(cuPointerSetAttribute, , (const void *, CUpointer_attribute, CUdeviceptr)) \
	X(cuMemGetHandleForAddressRange, , \
	  (void *, CUdeviceptr, size_t, CUmemRangeHandleType, unsigned long long))

#ifdef MT_CUDA_CHECK
#define MT_CUDA_VALUE(name, value) _Static_assert((name) == (value), #name);
#define MT_CUDA_CALL(name, suffix, parameters) \
	_Static_assert(__builtin_types_compatible_p(__typeof__(name##suffix), CUresult parameters), \
		       #name);
MT_CUDA_VALUES(MT_CUDA_VALUE)
MT_CUDA_CALLS(MT_CUDA_CALL)
MT_CUDA_OPTIONAL_CALLS(MT_CUDA_CALL)
_Static_assert(sizeof(CUresult) == sizeof(int) && sizeof(CUdevice) == sizeof(int) &&
	       sizeof(CUdeviceptr) == sizeof(unsigned long long) &&
	       sizeof(CUcontext) == sizeof(void *) && sizeof(CUdevice_attribute) == sizeof(int) &&
	       sizeof(CUpointer_attribute) == sizeof(int) &&
	       sizeof(CUmemRangeHandleType) == sizeof(int), "the types");
#else
#define MT_CUDA_VALUE(name, value) name = (value),
enum { MT_CUDA_VALUES(MT_CUDA_VALUE) };
typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef unsigned int CUdevice_attribute;
typedef unsigned int CUpointer_attribute;
typedef unsigned int CUmemRangeHandleType;
#endif
/* clang-format on */

#endif
