/* All that depends on the processor. Header-only, so that the shim can use it. */
#ifndef MT_BASE_ARCH_H
#define MT_BASE_ARCH_H

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/util.h"

#if defined(__x86_64__)
#define MT_X86_64 1
#else
#define MT_X86_64 0
#endif

static inline uint64_t mt_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * MT_NS_PER_S + (uint64_t)now.tv_nsec;
}

/* The processor's cycle counter. Its rate must be measured against mt_clock_ns(). */
static inline uint64_t mt_ticks(void)
{
#if defined(__x86_64__)
	return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
#else
	return mt_clock_ns(CLOCK_MONOTONIC);
#endif
}

/* Keeps mt_ticks() from being read on the other side of the loads before or after this. */
static inline void mt_order_ticks(void)
{
#if defined(__x86_64__)
	__builtin_ia32_lfence();
#elif defined(__aarch64__)
	__asm__ volatile("dsb ld; isb" ::: "memory");
#endif
}

/* One turn of a spin loop. */
static inline void mt_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* Asks for a cache line that is about to be written. Any address will do. */
static inline void mt_prefetch_for_write(const void *address)
{
#if defined(__x86_64__)
	__asm__ volatile("prefetchw (%0)" ::"r"(address));
#else
	__builtin_prefetch(address, 1);
#endif
}

/*
 * For one who fills a buffer that another core has read: asks for the lines that it will write
 * next but some. Without that, each store waits for the other core to give its line up.
 */
static inline void mt_prefetch_for_filling(const void *at, size_t bytes)
{
	const size_t ahead_bytes = 2048;

	for (size_t line = 0; line < bytes; line += MT_CACHE_LINE_BYTES)
		mt_prefetch_for_write((const void *)((uintptr_t)at + ahead_bytes + line));
}

/* Orders a load of a CQE's owner bit before the loads of the rest of what the device wrote. */
static inline void mt_device_read_barrier(void)
{
#if defined(__aarch64__)
	__asm__ volatile("dmb oshld" ::: "memory");
#else
	atomic_thread_fence(memory_order_acquire);
#endif
}

/*
 * Vector code is compiled where MT_AVX2 is 1, in functions marked MT_TARGET_AVX2, and is run only
 * if mt_use_avx2(). Each has a portable twin that gives the same bytes.
 */
#if defined(__x86_64__)
#define MT_AVX2 1
#define MT_TARGET_AVX2 __attribute__((target("avx2")))
#else
#define MT_AVX2 0
#endif

/* Reads the environment, so ask once for each reader or writer, not for each record. */
static inline bool mt_use_avx2(void)
{
#if MT_AVX2
	return __builtin_cpu_supports("avx2") && !getenv("MLX5TRACE_PORTABLE");
#else
	return false;
#endif
}

#endif
