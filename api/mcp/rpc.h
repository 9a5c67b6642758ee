/* JSON-RPC messages, written to stdout one on a line, from any thread. */
#pragma once

#include <jansson.h>

#include "base/mem.h"

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_METHOD_NOT_FOUND = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_UNSUPPORTED_VERSION = -32022,
};

#define MCP_META(name) "io.modelcontextprotocol/" name

struct rpc_request {
	json_t *id, *params;
	bool is_stateless; /* of the current revision, and not of one that has a handshake */
};

/* The text of a string that holds no NUL, or else NULL. */
const char *rpc_text(const json_t *value);
json_t *rpc_server_info(void);

/* These take `result`, `data` and `params`. A client that has closed stdout gets us SIGTERM. */
void rpc_answer(const struct rpc_request *request, json_t *result);
/* `id` and `data` may be NULL. */
void rpc_fail(json_t *id, enum rpc_code code, json_t *data, const char *format, ...) PRINTF(4, 5);
void rpc_notify(const char *method, json_t *params);
