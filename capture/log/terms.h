/* The words, numbers and whole forms that log lines report errors with, as one table. */
#ifndef MT_CAPTURE_LOG_TERMS_H
#define MT_CAPTURE_LOG_TERMS_H

#include "capture/log/pattern.h"

/* What a term can give a value to. A capture has the field's name in lower case. */
enum mt_term_field {
	MT_FIELD_NONE,
	MT_FIELD_STATUS, /* a number that is surely an ibv_wc_status */
	MT_FIELD_NAMED, /* one that is given by name or in words */
	MT_FIELD_NUMBER, /* after "status" */
	MT_FIELD_CODE, /* after "error" */
	MT_FIELD_SYNDROME,
	MT_FIELD_VENDOR,
	MT_FIELD_HW,
	MT_FIELD_HW_TYPE,
	MT_FIELD_OPCODE, /* of the CQE */
	MT_FIELD_OP,
	MT_FIELD_QPN,
	MT_FIELD_CQN,
	MT_FIELD_INDEX,
	MT_FIELD_RAW_QPN, /* these two may be in either byte order */
	MT_FIELD_RAW_INDEX,
	MT_FIELD_LENGTH,
	MT_FIELD_LKEY,
	MT_FIELD_RKEY,
	MT_FIELD_PORT,
	MT_FIELD_RANK,
	MT_FIELD_TID,
	MT_FIELD_PEER_QPN,
	MT_FIELD_PEER_LID,
	MT_FIELD_PEER_RANK,
	MT_FIELD_GID_INDEX,
	MT_FIELD_EVENT, /* by name or in words */
	MT_FIELD_EVENT_NUMBER,
	MT_FIELD_ERRNO,
	MT_FIELD_NEW_STATE,
	MT_FIELD_FIRMWARE_STATUS,
	MT_FIELD_FIRMWARE_SYNDROME,
	MT_FIELD_CLUE,
	MT_FIELD_SUBJECT,

	MT_FIRST_TEXT_FIELD,
	MT_FIELD_DEVICE = MT_FIRST_TEXT_FIELD,
	MT_FIELD_HOST,
	MT_FIELD_PEER,
	MT_FIELD_GID,
	MT_FIELD_PEER_GID,
	MT_FIELD_CALL,
	MT_TERM_FIELDS,
};

/* What a text with no RDMA error may be. A later one says more. */
enum mt_log_subject {
	MT_SUBJECT_UNKNOWN,
	MT_SUBJECT_PYTHON,
	MT_SUBJECT_MPI,
	MT_SUBJECT_KERNEL,
	MT_SUBJECT_PORT_LISTING,
	MT_SUBJECT_PERFTEST,
	MT_SUBJECT_UCX,
	MT_SUBJECT_NCCL,
	MT_SUBJECT_RDMA_CM,
	MT_SUBJECT_NCCL_SOCKETS,
	MT_SUBJECT_WATCHDOG,
	MT_SUBJECT_NO_DEVICE,
	MT_SUBJECT_SOURCE_CODE,
	MT_SUBJECT_WEB_PAGE,
	MT_SUBJECT_OUR_TABLE,
	MT_SUBJECT_COUNT,
};

/* What a term says of its line. */
enum mt_term_cue {
	MT_SAYS_RDMA = 1 << 0, /* it is about RDMA */
	MT_SAYS_FAILURE = 1 << 1,
	MT_SAYS_COMPLETION = 1 << 2, /* a number that follows may be a completion's status */
	MT_SAYS_MAYBE_COMPLETION = 1 << 3, /* the same, unless it is that of a job or the like */
	MT_SAYS_WC_FIELD = 1 << 4, /* it has another member of ibv_wc, or of a CQE */
	MT_SAYS_STATUS_WORD = 1 << 5,
	MT_SAYS_ASYNC = 1 << 6,
	MT_SAYS_EVENT = 1 << 7,
	MT_SAYS_VAGUE = 1 << 8, /* its words are ordinary ones too */
	MT_SAYS_NAME = 1 << 9, /* an enumerator, as opposed to words */
	MT_SAYS_DEVICE = 1 << 10, /* it starts the name of a device */
	MT_SAYS_IGNORE = 1 << 11, /* the line reports nothing of its own */
	MT_SAYS_DECIMAL = 1 << 12, /* its printer writes numbers with no 0x in decimal */
	MT_SAYS_FORM = 1 << 13, /* one printer's wording; a message has only one */
	MT_SAYS_LEADS = 1 << 14, /* it is about the next error of its writer */
	MT_SAYS_TRAILS = 1 << 15, /* it is about the one before */
	MT_SAYS_AWAITS = 1 << 16, /* a line that trails it is sure to come */
	MT_SAYS_ECHO = 1 << 17, /* its printer may have dumped the same CQE just before */
	MT_SAYS_REQUESTER = 1 << 18,
	MT_SAYS_RESPONDER = 1 << 19,
	MT_SAYS_OF_QP = 1 << 20, /* its words stand for the syndrome, and not the status */
	MT_SAYS_LAST_ERROR = 1 << 21,
	MT_SAYS_MLX5 = 1 << 22,
	MT_SAYS_OTHER_VENDOR = 1 << 23,
	MT_SAYS_ROCE = 1 << 24,
	MT_SAYS_INFINIBAND = 1 << 25,
	MT_SAYS_GOES_ON = 1 << 26, /* a call that fails here is a probe, or is tried again */
	MT_SAYS_SEVERE = 1 << 27, /* a log level that overrides that of a line glued on before */
};

struct mt_term {
	const char *pattern; /* it starts a word, with two letters or digits */
	uint32_t cues;
	const char *reporter; /* who prints it, if that is known */
	enum mt_term_field field; /* gets the value, or the text */
	uint32_t value;
	const char *text;
};

#define MT_TERMS_MAX 512
#define MT_TERM_CHARS_MAX 48

/* The table, and a term for each name and wording that libibverbs and libc have. */
struct mt_term_index {
	struct mt_term terms[MT_TERMS_MAX]; /* from 1 */
	uint16_t first[32][32]; /* by the low bits of the first two characters; 0 for none */
	uint16_t next[MT_TERMS_MAX];
	char patterns[MT_TERMS_MAX][MT_TERM_CHARS_MAX];
	uint16_t count;
};

void mt_term_index_init(struct mt_term_index *index);
enum mt_term_field mt_term_field_of(const struct mt_capture *capture);

#endif
