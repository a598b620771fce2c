/*
 * The pages that a program maps from the device file: doorbell registers and the clock. They are
 * one sparse file in memory, laid out by the driver's mmap offsets, which takes the place of each
 * open device file. So mmap needs no hook, and UCX can rewrite it for its own memory events.
 */
#ifndef SIM_REGISTERS_H
#define SIM_REGISTERS_H

#include <rdma/mlx5-abi.h>
#include <stdbool.h>
#include <sys/stat.h>

enum {
	/* An mmap offset counts pages: the command, and below it 8 bits of index. */
	SIM_PAGES_PER_COMMAND = 256,
};

int sim_registers_create(void);

/* The first page of an mmap command. */
void *sim_registers_page(enum mlx5_ib_mmap_cmd command);

/*
 * Puts the file behind a descriptor, at a position of its own that copies of the descriptor share.
 * Commands that reach the kernel through it still fail.
 */
int sim_registers_attach(int fd, off_t *position);

bool sim_registers_is_file(const struct stat *status);

/* In a child of fork: the pages stay the parent's. */
void sim_registers_forget(void);

#endif
