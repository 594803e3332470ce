/* The C ABI of a drafter, `lockstep check --drafter ./libmine.so`, and of an accept step,
 * `lockstep check --verifier ./libmine.so`.
 *
 * A drafter includes this header and links with nothing. Each rank loads it into a
 * process of its own, and calls it from one thread. docs/reference/c.md is the guide.
 *
 * A later version only adds fields at the ends of structs, whose zero means what it meant before,
 * and reads a drafter's own structs as far as the drafter's version has them. lockstep_shape and
 * lockstep_bytes never change. So a library that was built against this header keeps loading.
 *
 * A function that can fail returns a lockstep_error. */

#ifndef LOCKSTEP_DRAFTER_H
#define LOCKSTEP_DRAFTER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LOCKSTEP_ABI_VERSION 2
#define LOCKSTEP_MAX_AXES 8
#define LOCKSTEP_MAX_RANKS 16

/* NULL for success, or a message that stays readable until its author's next call. */
typedef const char* lockstep_error;

/* ---- Tensors ---- */

typedef enum lockstep_dtype {
  LOCKSTEP_BOOL = 1,
  LOCKSTEP_U8,
  LOCKSTEP_I8,
  LOCKSTEP_U16,
  LOCKSTEP_I16,
  LOCKSTEP_U32,
  LOCKSTEP_I32,
  LOCKSTEP_U64,
  LOCKSTEP_I64,
  LOCKSTEP_F16,
  LOCKSTEP_BF16,
  LOCKSTEP_F32,
  LOCKSTEP_F64
} lockstep_dtype;

/* What must hold for a tensor after every round. */
typedef enum lockstep_role {
  LOCKSTEP_ZERO = 1, /* Every element is zero. */
  LOCKSTEP_MATCH,    /* It has the same bits on all ranks. */
  LOCKSTEP_ADVANCE,  /* It matches, and every element has risen. For integers. */
  LOCKSTEP_NOTE,     /* Nothing; it is recorded. */
  LOCKSTEP_SCRATCH,  /* Nothing; a drafter's is overwritten with garbage between rounds. */
  LOCKSTEP_INPUT,    /* For the probe: its last values are kept, to explain and to judge. */
  LOCKSTEP_CONSTANT  /* For the probe: it is read once. */
} lockstep_role;

enum {
  LOCKSTEP_BY_ROW = 1,    /* The first axis is rows, and only the live ones count. */
  LOCKSTEP_REWRITTEN = 2, /* Every round writes all of it, so garbage goes there in between. */
  LOCKSTEP_SHARDED = 4,   /* An input of the probe's, of which each rank has its own part. */
  LOCKSTEP_DIGESTED = 8   /* Of a large tensor to match, or an input, only digests are kept. */
};

/* A dense, row-major tensor at a fixed address on the device. */
typedef struct lockstep_tensor {
  const char* name;
  lockstep_role role;
  lockstep_dtype dtype;
  void* data;
  int32_t axes;
  int64_t shape[LOCKSTEP_MAX_AXES];
  uint32_t flags;
  uint64_t step; /* For LOCKSTEP_ADVANCE: the exact rise in a round, or 0 for any. */
} lockstep_tensor;

/* ---- The promise: what the oracle holds `tokens`, `ids` and `q` to ---- */

typedef enum lockstep_level {
  LOCKSTEP_AGREE,   /* Nothing: only the tensors' roles are checked. */
  LOCKSTEP_SAMPLED, /* A right support, q close to the softmax, and tokens that follow q. */
  LOCKSTEP_CLOSE,   /* The same, and each token is what the contract draws from that q. */
  LOCKSTEP_EXACT    /* The contract's bits. */
} lockstep_level;

typedef enum lockstep_id_order {
  LOCKSTEP_ASCENDING,
  LOCKSTEP_BEST_FIRST,
  LOCKSTEP_ANY_ORDER
} lockstep_id_order;

typedef enum lockstep_greedy_q {
  LOCKSTEP_Q_ZEROS,
  LOCKSTEP_Q_ONE_HOT,
  LOCKSTEP_Q_ANYTHING
} lockstep_greedy_q;

/* As a promise's `support`: it draws from every id, and has no `ids` or `q`. For `sampled`. */
#define LOCKSTEP_WHOLE_VOCABULARY (-1)

typedef struct lockstep_promise {
  lockstep_level level;
  int32_t support; /* The length of `ids` and `q` at a position: 1 to 1024, or 0 for 32. */
  lockstep_id_order id_order;
  lockstep_greedy_q greedy_q; /* What a row of temperature 0 reports. */
  double tolerance;           /* Of each q, beyond the rounding of its type; 0 for 1e-4. */
  int32_t deterministic;      /* The same inputs give the same outputs. Implied by `exact`. */

  /* Since version 2, and not for `exact`. */

  int32_t before_bias; /* The support has the best logits, and the bias is added to those. */
  int32_t top_k;       /* Filters on the support's softmax. Each is off at 0. */
  double top_p;
  double min_p;
  const char* filters; /* Their order, or NULL for "min-p,top-k,top-p". */
} lockstep_promise;

/* ---- An accept step. It has a drafter's context and hooks. docs/lossless.md is the guide. ---- */

typedef enum lockstep_draft {
  LOCKSTEP_DRAFT_SAMPLED = 1, /* It is given drafts from the softmax of `draft_logits`, */
  LOCKSTEP_DRAFT_ARGMAX,      /* or their argmax, */
  LOCKSTEP_DRAFT_OWN          /* or draws them from that softmax itself. */
} lockstep_draft;

/* Which of the tokens that tie at a filter's cut stay. */
typedef enum lockstep_ties {
  LOCKSTEP_TIES_ANY,
  LOCKSTEP_TIES_ALL,
  LOCKSTEP_TIES_LOWEST_IDS
} lockstep_ties;

/* What an accept step says of itself. Only `draft` is needed. */
typedef struct lockstep_verifier {
  lockstep_draft draft;
  const char* filters; /* Those that it has, in order; "none"; or NULL for "min-p,top-k,top-p". */
  lockstep_ties ties;
  lockstep_dtype dtype; /* Of the logits: LOCKSTEP_BF16, LOCKSTEP_F32, or 0 if it takes both. */
  int32_t sharded;      /* `logits` has only the rank's own columns. */
} lockstep_verifier;

/* An accept step's tensors. They are dense, are refilled before every round, and may be changed. */
typedef struct lockstep_accept {
  lockstep_dtype dtype;  /* Of the next two, which are before the temperature. */
  void* logits;          /* [batch, depth + 1, vocab_size, or `width` if sharded] */
  void* draft_logits;    /* [batch, depth, vocab_size] */
  float* draft_probs;    /* The same shape. One-hot for the argmax, and in greedy rows. */
  int64_t* draft_tokens; /* [batch, depth]. With LOCKSTEP_DRAFT_OWN it is an output. */
  float* temperature;    /* [batch], as are the next five. 0 is greedy. */
  int64_t* top_k;        /* Off at 0. */
  float* top_p;          /* Off at 1. */
  float* min_p;          /* Off at 0. */
  int64_t* seeds;        /* No two requests share one. */
  int64_t* positions;    /* Of the round's first token. A request moves on by what it emitted. */
  int64_t* tokens;       /* [batch, depth + 1], all -1: write the accepted drafts, and one more. */
} lockstep_accept;

/* ---- What a drafter is given ---- */

enum { LOCKSTEP_HOST = 1, LOCKSTEP_CUDA = 2 };
enum {
  LOCKSTEP_PEER = 1,
  LOCKSTEP_NCCL = 2,
  LOCKSTEP_MPI = 4,
  LOCKSTEP_GATHER = LOCKSTEP_NCCL | LOCKSTEP_MPI /* The links that have `all_gather`. */
};

typedef struct lockstep_shape {
  int32_t batch;
  int32_t depth;
} lockstep_shape;

/* An input of the drafter's own, such as hidden states. Every round it gets new values, which
 * depend only on the seed, the round, its name and the index in the whole tensor. */
typedef struct lockstep_input {
  const char* name;
  lockstep_dtype dtype;
  int32_t axes;
  int64_t shape[LOCKSTEP_MAX_AXES]; /* Of the whole tensor. */
  int32_t shard_axis;               /* This rank has only a part of this axis, */
  int64_t shard_first;              /* from here on, */
  int64_t shard_count;              /* of this length. 0 makes the input replicated. */
  double low;                       /* Values are even from `low` up to `high`. If both are 0, */
  double high;                      /* from -1 for floats, and from 0 up to 2 for the others. */
} lockstep_input;

typedef struct lockstep_bytes {
  const void* data;
  size_t size;
} lockstep_bytes;

/* One drafter's surroundings. It lives from `create` to `destroy`, and no address in it changes.
 * Pointers are the device's, unless they say otherwise. */
typedef struct lockstep_context lockstep_context;
struct lockstep_context {
  void* state; /* The drafter's own. */

  int32_t rank;
  int32_t on_one_host;
  uint32_t backend;
  uint32_t link;
  int32_t captured; /* Rounds replay a graph. */
  int32_t device;   /* The CUDA ordinal, which is current, or -1 on the host. */
  void* stream;     /* The cudaStream_t for all work, or NULL on the host. */

  /* A wait for another rank must end when this word is not 0, and should after `patience_ns`. */
  const volatile uint32_t* abort;
  const volatile uint32_t* abort_on_host;
  uint64_t patience_ns;

  int32_t vocab_size;
  int32_t first_column; /* The id of this rank's first column. */
  int32_t width;        /* Its number of columns. */
  int32_t stride;       /* A multiple of 64. Columns from `width` on hold anything. */
  lockstep_shape largest;
  uint64_t first_epoch; /* What `--start-epoch` gave. */

  /* Inputs, which are refilled before every round, densely for that round's shape. */
  const uint16_t* logits;   /* bf16 [batch, depth, stride] */
  const int32_t* live_rows; /* Later rows are padding: their inputs hold anything. */
  const float* temperature; /* [batch] */
  const uint64_t* keys;     /* [batch, 3] */
  const int32_t* anchor;    /* [batch] */
  const float* draws;       /* [batch, depth]: the contract's u for these keys, over 2^24. */

  int32_t markov_rank;            /* 0 without a bias. */
  const uint16_t* markov_in;      /* bf16 [vocab_size, markov_rank] */
  const uint16_t* markov_out;     /* bf16 [width, markov_rank] */
  const int32_t* frequent_tokens; /* On the host: those whose bias rows are worth caching. */
  int32_t frequent_count;

  /* Outputs above `agree`. Each is checked, unless the drafter watches its own of that name. */
  int32_t* tokens; /* [batch, depth] */
  int32_t* ids;    /* [batch, depth, support] */
  float* q;        /* [batch, depth, support] */

  void* nccl_comm; /* The ncclComm_t, on the nccl link. */

  /* The value of a `--drafter-option`, or NULL. */
  const char* (*option)(lockstep_context*, const char* name);

  /* These are for `create` and `prepare`. The first failure among them ends the run when the
   * drafter returns, so it need only stop at a NULL. */

  /* Zeroed memory that lasts as long as the context. */
  void* (*allocate)(lockstep_context*, size_t bytes);
  /* Returns where this rank's part will be. */
  const void* (*add_input)(lockstep_context*, const lockstep_input*);
  /* Only for two ranks: of `peer_buffers`, returns this rank's and sets `remote` to the other. */
  void* (*peer_buffer)(lockstep_context*, size_t bytes, void** remote);
  /* Only for two ranks: the other rank's part of `exchange_all`. */
  const void* (*exchange)(lockstep_context*, const void* mine, size_t bytes, size_t* their_bytes);
  /* In `prepare`: has the tensor checked after each round of that shape. Where `data` is NULL,
   * it is allocated. Returns the data. Unless rounds rewrite it, what it holds when `prepare`
   * returns is put back after the warm-up. */
  void* (*watch)(lockstep_context*, const lockstep_tensor*);

  /* In `enqueue`, on the nccl and mpi links: enqueues a copy of each rank's `mine` into every
   * rank's `all`, which has `ranks` times the bytes, in the order of the ranks. */
  lockstep_error (*all_gather)(lockstep_context*, const void* mine, void* all, size_t bytes);

  /* Since version 2. */

  int32_t ranks;                             /* The size of the group. */
  int32_t first_columns[LOCKSTEP_MAX_RANKS]; /* Every rank's `first_column`, */
  int32_t widths[LOCKSTEP_MAX_RANKS];        /* and its `width`. */

  /* These two are for `create` and `prepare`, and all ranks call them together. Each returns an
   * array on the host, by rank, with this rank's own entry too. */

  /* On the peer link: a buffer of each rank's that all can store into. All must ask for the same
   * sizes. The buffers are zeroed before the first round, and last as long as the context. */
  void* const* (*peer_buffers)(lockstep_context*, size_t bytes);
  /* Gives all ranks host bytes, and returns theirs, which are good until the next call. */
  const lockstep_bytes* (*exchange_all)(lockstep_context*, const void* mine, size_t bytes);

  /* On the host. An accept step has these in place of a drafter's inputs and outputs. */
  const lockstep_accept* accept;
};

/* ---- What a drafter gives ---- */

/* The Markov sums that a drafter gets right. */
typedef enum lockstep_bias {
  LOCKSTEP_NO_BIAS,
  LOCKSTEP_ANY_ORDER_SUMS, /* Those that are the same in any order, as tensor cores need. */
  LOCKSTEP_ORDERED_SUMS    /* All: it adds in the contract's order. */
} lockstep_bias;

/* A case at one shape and split. */
typedef struct lockstep_case {
  lockstep_shape shape;
  int32_t vocab_size;
  int32_t split; /* Rank 0 has the columns below it. */
  int32_t markov_rank;
  int32_t has_padding_rows;
  int32_t has_greedy_rows;
  int32_t ranks;                      /* Since version 2, as is the next. */
  int32_t widths[LOCKSTEP_MAX_RANKS]; /* Each rank's number of columns. */
} lockstep_case;

/* For `group_sizes`, as in LOCKSTEP_RANKS(4) | LOCKSTEP_RANKS(8). */
#define LOCKSTEP_RANKS(count) (1U << ((count)-1))
#define LOCKSTEP_ANY_RANKS ((1U << LOCKSTEP_MAX_RANKS) - 1)

/* Only `enqueue` is needed. */
typedef struct lockstep_drafter {
  const char* name;
  const char* versions; /* For the result, such as "cutlass 4.2, mine 1.0". */
  const char* file;     /* Whose hash goes into the result, if not the library's. */
  uint32_t backends;    /* Those that it runs on. One is needed. */
  uint32_t links;       /* Those that it can use, or 0 if it needs none. */
  lockstep_bias bias;
  int32_t compiles_late; /* Its first round and its capture get `--prepare-timeout`. */

  /* Returns why it can't run such a case, or NULL. */
  const char* (*unsupported)(const lockstep_case*);

  /* For each case, split, link and mode. Several drafters live at a time. */
  lockstep_error (*create)(lockstep_context*);
  /* For each shape, before any round. */
  lockstep_error (*prepare)(lockstep_context*, lockstep_shape);
  /* Enqueues a round, or on the host does it. It may be under capture, so it must not allocate
   * or synchronise, and must read what changes between rounds from the device. */
  lockstep_error (*enqueue)(lockstep_context*, lockstep_shape);
  /* After the warm-up, while all ranks are idle: undoes what rounds did to unwatched state. */
  lockstep_error (*reset)(lockstep_context*);
  void (*destroy)(lockstep_context*);

  /* With both, the drafter makes its own graph of a shape, and launches it on the stream. */
  lockstep_error (*capture)(lockstep_context*, lockstep_shape);
  lockstep_error (*replay)(lockstep_context*, lockstep_shape);

  void (*unload)(void); /* After the last `destroy`. */

  /* Since version 2: the sizes of group that it was written for. 0 is two ranks only, but any
   * size for an accept step. */
  uint32_t group_sizes;
} lockstep_drafter;

/* What a drafter fills in when it is loaded. */
typedef struct lockstep_description lockstep_description;
struct lockstep_description {
  lockstep_drafter* drafter;
  lockstep_promise* promise;
  /* The value of a `--drafter-option`, or NULL. */
  const char* (*option)(lockstep_description*, const char* name);
  lockstep_verifier* verifier; /* Since version 2. An accept step fills it in, and no promise. */
};

#ifdef __cplusplus
}
#define LOCKSTEP_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define LOCKSTEP_EXPORT __attribute__((visibility("default")))
#endif

/* Begins the definition of a library's one entry point, which must give the same answer whenever
 * it is called:
 *
 *   LOCKSTEP_DESCRIBE(it) {
 *     it->drafter->backends = LOCKSTEP_HOST;
 *     it->drafter->enqueue = enqueue;
 *     return NULL;
 *   }
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument names a parameter. */
#define LOCKSTEP_DESCRIBE(description)                                                 \
  LOCKSTEP_EXPORT uint32_t lockstep_abi_version(void) { return LOCKSTEP_ABI_VERSION; } \
  LOCKSTEP_EXPORT lockstep_error lockstep_describe(lockstep_description* description)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
