/* A client's side of the conversation with a keeper. */
#pragma once

#include "jail/protocol.h"

struct client {
	int socket;
	void (*on_notice)(const char *text);
	struct streams streams; /* once the command has started */
	struct outcome outcome; /* once it has ended */
};

enum client_event {
	CLIENT_NOTICE,
	CLIENT_READY,
	CLIENT_STARTED,
	CLIENT_ENDED
};

int client_run(struct client *client, const struct command *command, struct error *err);
/* Waits for the keeper's next word. Returns an enum client_event, or -1. */
int client_hear(struct client *client, struct error *err);
/* Waits for that event or a later one. */
int client_await(struct client *client, enum client_event event, struct error *err);
void client_signal(struct client *client, int number);
void client_close(struct client *client);
