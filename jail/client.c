#include "jail/client.h"

#include "base/fd.h"

int client_ask(struct client *client, const struct message *request, struct error *err)
{
	/* A keeper that has failed and left has said why, and that is waiting to be heard. */
	if (message_send(client->socket, request) < 0 && errno != EPIPE && errno != ECONNRESET)
		return fail_errno(err, "send the request to the jail");
	return client_await(client, CLIENT_READY, err) < 0 ? -1 : 0;
}

int client_hear(struct client *client, struct error *err)
{
	scoped(message_free) struct message news = { 0 };
	int received = message_receive(client->socket, &news);

	if (received < 0)
		return fail_errno(err, "hear from the jail's keeper");
	if (!received) {
		error_set(err, 0, "the jail's keeper was killed, and the jail ended with it");
		err->code = ESRCH;
		return -1;
	}
	switch (news.type) {
	case TELL_NOTICE:
		if (client->on_notice)
			client->on_notice(get_text(&news));
		else if (client->notices)
			strings_add(client->notices, get_text(&news));
		return CLIENT_NOTICE;
	case TELL_READY:
		return CLIENT_READY;
	case TELL_ANSWER:
		client->answer = news;
		news = (struct message){ 0 };
		return CLIENT_ANSWERED;
	case TELL_STARTED:
		get_streams(&news, &client->streams);
		return CLIENT_STARTED;
	case TELL_ENDED:
		get_bytes(&news, &client->outcome, sizeof client->outcome);
		return CLIENT_ENDED;
	default:
		return fail(err, "%s", get_text(&news));
	}
}

int client_await(struct client *client, enum client_event event, struct error *err)
{
	int heard;

	do
		heard = client_hear(client, err);
	while (heard >= 0 && heard < (int)event);
	return heard;
}

void client_signal(struct client *client, int number)
{
	send_numbers(client->socket, ASK_SIGNAL, 1, (uint64_t[]){ (uint64_t)number });
}

void client_hand_back(struct client *client)
{
	scoped(message_free) struct message request = { .type = ASK_ADOPT };

	close_fd(&client->streams.pipes[STDIN_FILENO]);
	put_streams(&request, &client->streams);
	message_send(client->socket, &request);
}

void client_close(struct client *client)
{
	message_free(&client->answer);
	close_fd(&client->socket);
	streams_close(&client->streams);
}
