/* A packet from another of our processes, read as a command and then as each kind of field. */
#include <sys/socket.h>

#include "jail/protocol.h"
#include "tests/fuzz/fuzz.h"

static void check_is_sent_alike(const struct message *received, const struct command *command)
{
	scoped(message_free) struct message again = { 0 };

	put_command(&again, command);
	require(again.body.length == received->read_at);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	scoped(message_free) struct message message = { 0 };
	scoped(command_free) struct command command = { 0 };
	scoped(buf_free) struct buf field = { 0 };
	struct streams streams;
	int ends[2], heard;

	require(message_socketpair(ends) == 0);
	send(ends[0], bytes, size, MSG_DONTWAIT);
	close(ends[0]);
	heard = message_receive(ends[1], &message);
	close(ends[1]);
	if (heard <= 0)
		return 0;
	get_command(&message, &command);
	if (!message.malformed)
		check_is_sent_alike(&message, &command);
	get_buf(&message, &field);
	get_streams(&message, &streams);
	require(message.read_at <= message.body.length && streams.terminal < 0);
	return 0;
}
