/* Sizes, times and counts. Each number that is read is printed as text that gives it back. */
#include "config/units.h"
#include "tests/fuzz/fuzz.h"

static const struct {
	int (*parse)(const char *text, uint64_t *out, struct error *err);
	char *(*format)(uint64_t number);
	uint64_t least, most; /* that are printed exactly, which is more than any key takes */
} units[] = {
	{ parse_count, format_count, 0, UINT64_MAX },
	{ parse_size, format_size, 0, UINT64_MAX },
	{ parse_duration, format_duration, 0, UINT64_MAX },
	{ parse_cpus, format_cpus, CPU_PERIOD_US / 1000, 100000ull * CPU_PERIOD_US },
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	autofree char *text = input_text(bytes, size);
	uint64_t number, again;
	struct error err;

	parse_switch(text, &(bool){ 0 }, &err);
	array_each(unit, units) {
		autofree char *printed = NULL;

		if (unit->parse(text, &number, &err) < 0 || number < unit->least ||
		    number > unit->most)
			continue;
		printed = unit->format(number);
		require(unit->parse(printed, &again, &err) == 0 && again == number);
	}
	return 0;
}
