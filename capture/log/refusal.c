#include "capture/log/refusal.h"

/* clang-format off */
static const char *const refusals[MT_SUBJECT_COUNT] = {
	[MT_SUBJECT_UNKNOWN] =
		"It seems to be text of no kind that is known. Give the failing job's whole output or "
		"its host's dmesg, or run it under 'mlx5trace record'",
	[MT_SUBJECT_PYTHON] =
		"It seems to be a Python traceback. An RDMA error would be in the output before it, of "
		"this rank or another: give the whole output of all ranks",
	[MT_SUBJECT_MPI] =
		"It seems to be an MPI job's output. Run again with UCX_LOG_LEVEL=diag if the MPI uses "
		"UCX, and give the output of all ranks",
	[MT_SUBJECT_KERNEL] =
		"It seems to be a kernel log. A program's failed completions do not show there: give the "
		"program's own output with it",
	[MT_SUBJECT_PORT_LISTING] =
		"It seems to be a listing of ports, from ibv_devinfo or ibstat. Compare the state, MTU "
		"and link layer with the peer's, and give the failing program's output",
	[MT_SUBJECT_PERFTEST] =
		"It seems to be perftest's output, with no 'Failed status' line. Give the other end's "
		"too, or run it under 'mlx5trace record' to see its requests",
	[MT_SUBJECT_UCX] =
		"It seems to be UCX's log. Run again with UCX_LOG_LEVEL=diag, which shows the failed "
		"completions that UCX handles itself, and give the peer's log too",
	[MT_SUBJECT_NCCL] =
		"It seems to be NCCL's log, with no NET/IB error. Run with NCCL_DEBUG=WARN or INFO and "
		"give the output of all ranks: often only one has the error",
	[MT_SUBJECT_RDMA_CM] =
		"It seems to be about rdma_cm, which fails before any request is posted. Check the "
		"address, the route and the listener with 'rping -s' and 'rping -c -a ADDRESS'",
	[MT_SUBJECT_NCCL_SOCKETS] =
		"It seems to be the log of an NCCL that uses TCP sockets and not RDMA. If it should use "
		"RDMA, check ibv_devinfo, NCCL_IB_DISABLE and NCCL_IB_HCA",
	[MT_SUBJECT_WATCHDOG] =
		"It seems to be a timeout of PyTorch's NCCL watchdog, which says only that a rank waited. "
		"Give the output of all ranks with NCCL_DEBUG=WARN, or run the job under 'mlx5trace "
		"record' to see what was outstanding",
	[MT_SUBJECT_NO_DEVICE] =
		"It seems to be from a program that found no RDMA device. 'mlx5trace doctor' checks the "
		"machine; a container needs /dev/infiniband",
	[MT_SUBJECT_SOURCE_CODE] =
		"It seems to be source code. Give what the program printed when it ran",
	[MT_SUBJECT_WEB_PAGE] =
		"It seems to be a web page. Download the raw log, or paste its text",
	[MT_SUBJECT_OUR_TABLE] =
		"It seems to be a table that 'mlx5trace decode' wrote. Give the input that it was made of",
};
/* clang-format on */

const char *mt_log_refusal(enum mt_log_subject subject)
{
	return refusals[subject];
}
