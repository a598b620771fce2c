#include "trace/index/store.h"

#include <zstd.h>

#define ZSTD_LEVEL 1
#define BODY_BYTES (256 << 10)

bool mt_index_store_init(struct mt_index_store *store)
{
	*store = (struct mt_index_store){ .indexer = mt_indexer_new(),
					  .body.count = sizeof(store->chain) };
	return store->indexer;
}

void mt_index_store_free(struct mt_index_store *store)
{
	mt_indexer_free(store->indexer);
	free(store->body.items);
	free(store->stored.items);
}

bool mt_index_store_is_due(const struct mt_index_store *store)
{
	return !store->has_given_up &&
	       (store->records >= MT_INDEX_RECORDS || store->body.count >= BODY_BYTES);
}

void mt_index_store_end_block(struct mt_index_store *store, uint32_t records)
{
	store->blocks++;
	store->records += records;
	store->has_given_up = store->has_given_up ||
			      !mt_indexer_end_block(store->indexer, &store->body) ||
			      store->body.count > MT_BLOCK_BYTES_MAX / 2;
}

void mt_index_store_note(struct mt_index_store *store, const uint8_t *block)
{
	store->chain = mt_index_chain(store->chain,
				      mt_le32(block + offsetof(struct mt_block_header, crc)));
}

uint32_t mt_index_store_take(struct mt_index_store *store)
{
	const size_t bytes = store->body.count;

	/* A trace's first block is always read. */
	if (store->has_given_up || !store->records || store->blocks == 1 ||
	    !mt_vec_reserve(&store->stored, ZSTD_compressBound(bytes)))
		return 0;
	mt_put_le32(store->body.items, store->chain);
	store->stored.count = ZSTD_compress(store->stored.items, store->stored.capacity,
					    store->body.items, bytes, ZSTD_LEVEL);
	store->has_given_up = ZSTD_isError(store->stored.count);
	store->body.count = sizeof(store->chain);
	store->records = 0;
	return store->has_given_up ? 0 : (uint32_t)bytes;
}
