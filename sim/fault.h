/* What can go wrong with a work request, and how an error CQE reports it. */
#ifndef SIM_FAULT_H
#define SIM_FAULT_H

enum sim_fault {
	SIM_OK,
	SIM_FLUSHED,
	SIM_BAD_WQE,
	SIM_BAD_LENGTH,
	SIM_KEY_FREE,
	SIM_KEY_OTHER_PD,
	SIM_KEY_RANGE, /* outside the region, or without the right to this access */
	SIM_DMA_FAILED,
	SIM_BAD_UMR,
	SIM_REMOTE_INVALID,
	SIM_REMOTE_ACCESS,
	SIM_REMOTE_FAILED,
	SIM_NO_ANSWER,
	SIM_NO_RECEIVE,
	SIM_FAULTS,
};

#endif
