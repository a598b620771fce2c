/* For the number of one parameter; no call of that API is made. */
#define ZSTD_STATIC_LINKING_ONLY
#include "trace/encoder.h"

#include "base/crc32c.h"

#define ZSTD_LEVEL 1
/* A noisy column has no matches worth finding, only an entropy code, so search it in strides. */
#define SEARCH_STRIDE 16
/* The matches that there are lie close, so a small table finds them, and stays in the cache. */
#define HASH_BITS 10
/* A column this long pays for a zstd block, and so an entropy table, of its own. */
#define OWN_BLOCK_BYTES 768

void mt_block_header_seal(struct mt_block_header *header, const uint8_t *body)
{
	memcpy(header->magic, MT_BLOCK_MAGIC, sizeof(header->magic));
	header->version = MT_FORMAT_VERSION;
	header->body_crc = mt_crc32c(body, header->stored_bytes);
	header->crc = mt_crc32c(header, offsetof(struct mt_block_header, crc));
}

static bool compress(struct mt_encoder *encoder, const uint8_t *bytes, size_t size,
		     ZSTD_EndDirective then)
{
	ZSTD_inBuffer in = { bytes, size, 0 };
	size_t left;

	do {
		ZSTD_outBuffer out;

		if (!mt_vec_reserve(&encoder->block, encoder->block.count + ZSTD_CStreamOutSize()))
			return false;
		out = (ZSTD_outBuffer){ encoder->block.items, encoder->block.capacity,
					encoder->block.count };
		left = ZSTD_compressStream2(encoder->zstd, &out, &in, then);
		if (ZSTD_isError(left))
			return false;
		encoder->block.count = out.pos;
	} while (then == ZSTD_e_continue ? in.pos < in.size : left);
	return true;
}

static bool put_piece(void *arg, const uint8_t *bytes, size_t size)
{
	struct mt_encoder *encoder = arg;

	encoder->raw_bytes += (uint32_t)size;
	return compress(encoder, bytes, size,
			size >= OWN_BLOCK_BYTES ? ZSTD_e_flush : ZSTD_e_continue);
}

static void encode(struct mt_task *task)
{
	struct mt_encoder *encoder = MT_CONTAINER(task, struct mt_encoder, task);
	const struct mt_piece_sink sink = { put_piece, encoder };
	struct mt_block_header header = {
		.type = MT_BLOCK_RECORDS,
		.records_before = encoder->records_before,
		.records = mt_packer_count(encoder->packer),
	};

	encoder->block.count = sizeof(header);
	encoder->raw_bytes = 0;
	if (!mt_packer_emit(encoder->packer, &sink) || !compress(encoder, NULL, 0, ZSTD_e_end)) {
		encoder->block.count = 0;
		return;
	}
	header.raw_bytes = encoder->raw_bytes;
	header.stored_bytes = (uint32_t)(encoder->block.count - sizeof(header));
	mt_block_header_seal(&header, encoder->block.items + sizeof(header));
	memcpy(encoder->block.items, &header, sizeof(header));
}

struct mt_encoder *mt_encoder_new(bool keep_payload)
{
	struct mt_encoder *encoder = calloc(1, sizeof(*encoder));

	if (!encoder)
		return NULL;
	encoder->task.run = encode;
	encoder->packer = mt_packer_new(keep_payload);
	encoder->zstd = ZSTD_createCCtx();
	if (!encoder->packer || !encoder->zstd) {
		mt_encoder_free(encoder);
		return NULL;
	}
	ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, ZSTD_LEVEL);
	ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_hashLog, HASH_BITS);
	/* A stride turns the entropy code off, unless this library lets us insist on it. */
	if (!ZSTD_isError(ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_literalCompressionMode, 1)))
		ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_targetLength, SEARCH_STRIDE);
	return encoder;
}

void mt_encoder_free(struct mt_encoder *encoder)
{
	if (!encoder)
		return;
	mt_packer_free(encoder->packer);
	ZSTD_freeCCtx(encoder->zstd);
	free(encoder->block.items);
	free(encoder);
}
