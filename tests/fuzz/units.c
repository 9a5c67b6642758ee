/* Sizes, times and counts. Each number that is read is printed as text that gives it back. */
#include "config/units.h"
#include "tests/fuzz/fuzz.h"

static const struct {
	int (*parse)(const char *text, uint64_t *out, struct error *err);
	char *(*format)(uint64_t number);
	uint64_t most; /* that is printed exactly, which is above any that a key takes */
} units[] = {
	{ parse_count, format_count, UINT64_MAX },
	{ parse_size, format_size, UINT64_MAX },
	{ parse_duration, format_duration, UINT64_MAX },
	{ parse_cpus, format_cpus, 100000ull * CPU_PERIOD_US },
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	autofree char *text = input_text(bytes, size);
	uint64_t number, again;
	struct error err;

	parse_switch(text, &(bool){ 0 }, &err);
	array_each(unit, units) {
		autofree char *printed =
			unit->parse(text, &number, &err) == 0 && number <= unit->most
				? unit->format(number)
				: NULL;

		require(!printed || (unit->parse(printed, &again, &err) == 0 && again == number));
	}
	return 0;
}
