#include "jail/protocol.h"

#include "base/fd.h"
#include "base/text.h"

void put_command(struct message *message, const struct command *command)
{
	put_number(message, command->errand);
	put_bytes(message, &command->limits, sizeof command->limits);
	put_strings(message, &command->argv);
	put_strings(message, &command->env);
	put_text(message, command->workdir);
	put_number(message, command->umask);
	put_bytes(message, &command->stdio, sizeof command->stdio);
}

void get_command(struct message *message, struct command *command)
{
	command->errand = (enum errand)get_number(message);
	get_bytes(message, &command->limits, sizeof command->limits);
	get_strings(message, &command->argv);
	get_strings(message, &command->env);
	command->workdir = xstrdup(get_text(message));
	command->umask = (mode_t)get_number(message);
	get_bytes(message, &command->stdio, sizeof command->stdio);
}

void command_free(struct command *command)
{
	strings_free(&command->argv);
	strings_free(&command->env);
	str_replace(&command->workdir, NULL);
}

void put_streams(struct message *message, const struct streams *streams)
{
	array_each(fd, streams->pipes)
		put_fd(message, *fd);
	put_fd(message, streams->terminal);
}

void get_streams(struct message *message, struct streams *streams)
{
	array_each(fd, streams->pipes)
		*fd = get_fd(message);
	streams->terminal = get_fd(message);
}

void streams_close(struct streams *streams)
{
	array_each(fd, streams->pipes)
		close_fd(fd);
	close_fd(&streams->terminal);
}

int send_numbers(int socket, enum message_type type, size_t count, const uint64_t *numbers)
{
	scoped(message_free) struct message message = { .type = type };

	put_bytes(&message, numbers, count * sizeof *numbers);
	return message_send(socket, &message);
}

char *command_line(const struct command *command)
{
	static const char *const errands[] = { "",	  "(cp from)", "(cp to)", "(read)",
					       "(write)", "(stat)",    "(list)",  "(remove)" };
	struct buf line = { 0 };

	buf_add_text(&line, errands[command->errand % ARRAY_LEN(errands)]);
	vec_each(word, &command->argv) {
		if (command->errand > ERRAND_RECEIVE && word > command->argv.at)
			break;
		buf_add_text(&line, line.length ? " " : "");
		add_shell_word(&line, *word);
	}
	return buf_take(&line);
}
