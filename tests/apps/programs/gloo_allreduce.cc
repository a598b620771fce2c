// gloo_allreduce RANK RANKS FOLDER ROUNDS FLOATS: one rank of a ring all-reduce on Gloo's ibverbs
// transport. The ranks meet through files in FOLDER. It prints "ok" if every sum was right.
#include <gloo/allreduce_ring.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

static void meet(gloo::rendezvous::Store &store, int rank, int ranks)
{
	store.set("done" + std::to_string(rank), { 1 });
	for (int other = 0; other < ranks; other++)
		store.get("done" + std::to_string(other));
}

int main(int argc, char **argv)
{
	if (argc != 6)
		return 2;

	const int rank = std::stoi(argv[1]), ranks = std::stoi(argv[2]);
	gloo::rendezvous::FileStore store(argv[3]);
	auto device = gloo::transport::ibverbs::CreateDevice({ "mlx5_sim0", 1, 0 });
	auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
	std::vector<float> values(std::stoul(argv[5]));
	bool right = true;

	context->connectFullMesh(store, device);

	gloo::AllreduceRing<float> allreduce(context, { values.data() }, (int)values.size());

	for (int round = 0; round < std::stoi(argv[4]); round++) {
		values.assign(values.size(), (float)(round + rank));
		allreduce.run();
		for (const float sum : values)
			right &= sum == (float)(round * ranks + ranks * (ranks - 1) / 2);
	}
	meet(store, rank, ranks);
	std::puts(right ? "ok" : "wrong data");
	// Gloo aborts if it is torn down before its thread has polled the last notification.
	std::exit(!right);
}
