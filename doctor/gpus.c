/* The CUDA driver, its GPUs, and the two ways to register their memory. No context is made. */
#include "base/units.h"
#include "capture/abi/sysfs.h"
#include "doctor/internal.h"
#include "replay/verbs/gpu.h"

static bool check_driver(struct mt_checkup *checkup, struct mt_gpu_list *list)
{
	struct mt_check *check = mt_check_add(checkup, "cuda", NULL);
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	struct mt_error err;
	const int ret = mt_gpu_list(list, &err);

	if (ret == -ENOENT) {
		mt_text_append(&check->text, "there is no CUDA driver (libcuda.so.1)");
		mt_advise(check, MT_CHECK_ABSENT, "Only replay --cuda needs one.");
		return false;
	}
	if (ret) {
		mt_text_append(&check->text, "the CUDA driver does not work: %s", err.text);
		mt_advise(check, MT_CHECK_WARNING,
			  "See what nvidia-smi says. Only replay --cuda needs it.");
		return false;
	}
	mt_text_append(&check->text, "the CUDA driver sees %u GPU%s", list->count,
		       mt_plural(list->count));
	mt_check_number(check, "gpus", list->count);
	if (visible)
		mt_text_append(&check->text, ", with CUDA_VISIBLE_DEVICES=\"%s\"", visible);
	if (!list->count)
		mt_advise(check, MT_CHECK_ABSENT, "Only replay --cuda needs one.");
	return list->count;
}

static void check_gpu(struct mt_checkup *checkup, uint32_t number, const struct mt_gpu_info *gpu)
{
	char subject[24];
	struct mt_check *check;

	snprintf(subject, sizeof(subject), "GPU %u", number);
	check = mt_check_add(checkup, "gpu", subject);
	mt_text_append(&check->text, "%s at %s; its memory %s be exported as a dma-buf", gpu->name,
		       gpu->pci, gpu->dmabuf ? "can" : "cannot");
	mt_check_number(check, "number", number);
	mt_check_text(check, "name", gpu->name);
	mt_check_text(check, "pci", gpu->pci);
	mt_check_flag(check, "dmabuf", gpu->dmabuf);
}

static bool check_peermem(struct mt_checkup *checkup, bool dmabuf)
{
	/* The module, and what it and its forerunner nv_peer_mem register with the RDMA core. */
	static const char *const places[] = { "module/nvidia_peermem",
					      "kernel/mm/memory_peers/nv_mem",
					      "kernel/mm/memory_peers/nv_mem_nc" };
	struct mt_check *check = mt_check_add(checkup, "peermem", NULL);
	char version[64];

	for (size_t i = 0; i < MT_COUNT(places); i++) {
		if (mt_read_small(version, sizeof(version), "%s/%s/version", mt_sysfs_root(),
				  places[i])) {
			mt_text_append(&check->text, "nvidia-peermem %s is loaded", version);
			mt_check_text(check, "version", version);
			return true;
		}
	}
	mt_text_append(&check->text, "nvidia-peermem is not loaded");
	if (dmabuf)
		mt_advise(check, MT_CHECK_ABSENT, "It is needed only where dma-buf does not work.");
	else
		mt_advise(
			check, MT_CHECK_WARNING,
			"A NIC cannot reach GPU memory. Run 'modprobe nvidia-peermem', or use the open kernel modules, which have dma-buf.");
	return false;
}

bool mt_check_gpus(struct mt_checkup *checkup)
{
	struct mt_gpu_list list;
	bool dmabuf = false;

	if (!check_driver(checkup, &list))
		return false;
	for (uint32_t i = 0; i < list.count; i++) {
		check_gpu(checkup, i, &list.gpus[i]);
		dmabuf |= list.gpus[i].dmabuf;
	}
	return check_peermem(checkup, dmabuf) || dmabuf;
}
