/* apply's planner by example: the action and the reason that each kind of change gets. */
#include <stdio.h>

#include "base/fd.h"
#include "base/text.h"
#include "tests/unit/apply_fixture.h"

TestSuite(apply_plan, .init = fixture_start, .fini = fixture_end, .timeout = 60);

#define CHANGED "conflict: the host has changed it too"
#define NO_BASE CHANGED ", and the version that the jail started from is not known"
#define UNREAD                                                                                     \
	"conflict: the host changed it while a command was running, and the jail may not have "    \
	"read that before changing it"
#define DELETED "conflict: the host has deleted it"
#define SPECIAL "skipped: it is not a file, a directory or a link"
#define IN_WAY                                                                                     \
	"held: something on the host is in its way, which the jail could not see or which stays"
#define READ_ONLY(pattern) "held: the rules do not allow it: read " pattern " (test)"
#define GIT(reason) "held: " reason ". Name the path to apply it"
#define GIT_IN(reason, directory) "held: " reason ". Name the path, or " directory ", to apply it"
#define HOOK GIT_IN("it is a git hook", ".git/hooks")

#define REPOSITORY ".git/HEAD .git/objects/ .git/refs/"

static void expect_steps(int line, const char *const *steps)
{
	scoped(buf_free) struct buf expected = { 0 };
	autofree char *found = NULL;

	for (; *steps; steps++)
		buf_printf(&expected, "%s\n", *steps);
	make_plan();
	found = describe_plan();
	cr_expect(streq(found, buf_text(&expected)), "line %d planned:\n%s", line, found);
}

/* The first plans the changes that were found last, and the second finds them anew. */
#define EXPECT_STEPS(...) expect_steps(__LINE__, (const char *const[]){ __VA_ARGS__, NULL })
#define EXPECT_PLAN(...) (find_changes(), EXPECT_STEPS(__VA_ARGS__))

static void set_mode(const char *path, mode_t mode)
{
	cr_assert_eq(chmod(path, mode), 0, "%s", path);
}

/* Actions */

Test(apply_plan, additions_edits_and_deletions_are_applied)
{
	on_host("edited gone link->a mode=x same=x");
	in_jail("edited -gone link->b mode=x new/file same=x");
	set_mode("layer/workspace/mode", 0755);
	EXPECT_PLAN("M edited: applied", "D gone: applied", "M link: applied", "M mode: applied",
		    "A new: applied", "A new/file: applied");
}

Test(apply_plan, a_special_file_is_skipped_and_removes_nothing_at_its_path)
{
	on_host("dir/ file");
	in_jail("dir| file| new|");
	EXPECT_PLAN("D dir: unselected", "A dir: " SPECIAL, "T file: " SPECIAL, "A new: " SPECIAL);
}

Test(apply_plan, a_type_change_is_a_deletion_then_an_addition_only_for_a_directory)
{
	on_host("dir/x file link->file");
	in_jail("dir file/x link");
	EXPECT_PLAN("D dir: applied", "A dir: applied", "D dir/x: applied", "D file: applied",
		    "A file: applied", "A file/x: applied", "T link: applied");
	cr_expect_eq(step_at("file", true), &fixture.steps.at[3]);
	cr_expect_eq(step_at("file", false), &fixture.steps.at[4]);
	cr_expect_null(step_at("link", true));
	cr_expect_null(step_at("dir/x", false));
}

/* Rules */

Test(apply_plan, neither_force_nor_naming_lifts_a_rule)
{
	on_host("a b");
	in_jail("a -b key");
	with_rule("read", "?");
	with_rule("secret", "key");
	select_path("a");
	select_path("b");
	select_path("key");
	fixture.selection.force = true;
	EXPECT_PLAN("M a: " READ_ONLY("?"), "D b: " READ_ONLY("?"),
		    "A key: held: it is never applied: secret key (test)");
}

Test(apply_plan, a_forbidden_directory_is_made_only_for_an_allowed_file)
{
	in_jail("d/no e/no e/yes");
	with_rule("read", "?");
	with_rule("write", "e/yes");
	EXPECT_PLAN("A d: noop", "A d/no: " READ_ONLY("?"), "A e: applied",
		    "A e/no: " READ_ONLY("?"), "A e/yes: applied");
}

Test(apply_plan, a_reason_names_a_link_unless_links_are_concealed)
{
	struct derived_rule derived = { .target = "a", .via = "through the link key" };

	in_jail("a");
	with_rule("secret", "key");
	derived.rule = rules_judge(&fixture.rules, "key").rule;
	derived.rest = derived.rule->pattern.segments.count - 1;
	rules_add_derived_rule(&fixture.rules, &derived);
	EXPECT_PLAN("A a: held: it is never applied: secret key (test), through the link key");
	fixture.target.conceals_links = true;
	EXPECT_PLAN("A a: held: it is never applied: a rule that was set on the host, "
		    "through a link");
}

/* Selection */

Test(apply_plan, a_path_selects_itself_and_what_is_under_it)
{
	in_jail("d/x dx e");
	select_path("d");
	select_path("e");
	EXPECT_PLAN("A d: applied", "A d/x: applied", "A dx: unselected", "A e: applied");
	cr_expect(step_at("e", false)->is_named);
	cr_expect(!step_at("d/x", false)->is_named);
}

Test(apply_plan, an_exclusion_outranks_a_path)
{
	in_jail("a a.log out/x");
	select_path("");
	select_path("a.log");
	exclude_pattern("*.log");
	exclude_pattern("out");
	EXPECT_PLAN("A a: applied", "A a.log: unselected", "A out: unselected",
		    "A out/x: unselected");
}

Test(apply_plan, a_selected_file_brings_new_parents_but_no_change_of_mode)
{
	on_host("old/");
	in_jail("old/d/e/x old/d/y");
	set_mode("layer/workspace/old", 0700);
	select_path("old/d/e/x");
	EXPECT_PLAN("M old: unselected", "A old/d: applied", "A old/d/e: applied",
		    "A old/d/e/x: applied", "A old/d/y: unselected");
}

Test(apply_plan, a_new_parent_replaces_a_file_if_the_rules_allow)
{
	on_host("d");
	in_jail("d/e/x");
	select_path("d/e/x");
	EXPECT_PLAN("D d: applied", "A d: applied", "A d/e: applied", "A d/e/x: applied");
	with_rule("read", "d");
	with_rule("write", "d/e/x");
	EXPECT_PLAN("D d: " READ_ONLY("d"), "A d: unselected", "A d/e: unselected",
		    "A d/e/x: " IN_WAY);
}

/* Directories */

Test(apply_plan, a_directory_goes_with_all_that_is_in_it)
{
	on_host("d/e/x remade/x");
	in_jail("-d remade/!");
	EXPECT_PLAN("D d: applied", "D d/e: applied", "D d/e/x: applied", "D remade/x: applied");
}

Test(apply_plan, a_directory_waits_for_a_deletion_that_is_left_out)
{
	on_host("d/e/x d/y");
	in_jail("-d");
	exclude_pattern("x");
	EXPECT_PLAN("D d: unselected", "D d/e: unselected", "D d/e/x: unselected",
		    "D d/y: applied");
}

Test(apply_plan, a_directory_stays_for_a_hidden_file)
{
	on_host("d/e/key d/y");
	in_jail("-d");
	with_rule("secret", "**/key");
	EXPECT_PLAN("D d: noop", "D d/e: noop", "D d/y: applied");
}

Test(apply_plan, a_file_cannot_replace_a_directory_that_stays)
{
	on_host("d/key d/y");
	in_jail("d");
	with_rule("secret", "d/key");
	EXPECT_PLAN("D d: unselected", "A d: " IN_WAY, "D d/y: applied");
}

Test(apply_plan, what_appears_after_the_comparison_is_in_the_way_unless_both_are_directories)
{
	in_jail("a b/x c/x d");
	find_changes();
	on_host("a b c/ d/");
	fixture.selection.force = true;
	EXPECT_STEPS("A a: " IN_WAY, "A b: " IN_WAY, "A b/x: " IN_WAY, "A c: applied",
		     "A c/x: applied", "A d: " IN_WAY);
}

/* Conflicts */

Test(apply_plan, an_edit_on_the_host_after_the_baseline_is_a_conflict_unless_forced)
{
	on_host("before deleted edited");
	set_baseline();
	in_jail("added before -deleted edited same=x");
	record_baseline();
	on_host("added deleted=later edited=later same=x");
	EXPECT_PLAN("A added: conflict: the host has added it too", "M before: applied",
		    "D deleted: " CHANGED, "M edited: " CHANGED);
	fixture.selection.force = true;
	EXPECT_PLAN("A added: applied", "M before: applied", "D deleted: applied",
		    "M edited: applied");
}

Test(apply_plan, what_is_not_applied_is_no_conflict)
{
	set_baseline();
	on_host("a b");
	in_jail("a b");
	exclude_pattern("a");
	with_rule("read", "b");
	EXPECT_PLAN("M a: unselected", "M b: " READ_ONLY("b"));
}

Test(apply_plan, a_file_that_the_host_has_deleted_is_a_conflict_but_a_directory_is_not)
{
	on_host("a d");
	in_jail("a d/ new");
	record_baseline();
	cr_assert(unlink("host/a") == 0 && unlink("host/d") == 0);
	EXPECT_PLAN("M a: " DELETED, "T d: applied", "A new: applied");
}

Test(apply_plan, a_file_that_replaces_a_directory_is_not_taken_for_one_that_the_host_deleted)
{
	in_frozen_copy("d/");
	on_host("d/");
	in_jail("d");
	EXPECT_PLAN("D d: applied", "A d: applied");
}

Test(apply_plan, a_frozen_copy_tells_what_the_host_had)
{
	in_frozen_copy("lost");
	on_host("d/later");
	in_jail("d/! lost new");
	EXPECT_PLAN("M lost: " DELETED, "A new: applied");
}

Test(apply_plan, an_applied_deletion_outranks_the_frozen_copy)
{
	in_frozen_copy("a");
	add_note("a", next_clock_tick(), "0");
	in_jail("a");
	EXPECT_PLAN("A a: applied");
}

Test(apply_plan, a_file_that_goes_after_the_comparison_is_not_also_a_deletion)
{
	const struct base applied = { .version.mode = S_IFREG | 0644, .is_applied = true };

	in_frozen_copy("other");
	on_host("a gone");
	in_jail("a");
	find_changes();
	bases_put(&fixture.bases, "workspace", "a", &applied);
	bases_put(&fixture.bases, "workspace", "gone", &applied);
	bases_sort(&fixture.bases);
	cr_assert_eq(unlink("layer/workspace/a"), 0);
	apply_target_find_conflicts(&fixture.target);
	cr_expect_not_null(changes_lookup(&fixture.target.list, "gone", true));
	cr_expect_null(changes_lookup(&fixture.target.list, "a", true));
}

Test(apply_plan, an_applied_path_counts_from_its_own_apply)
{
	set_baseline();
	on_host("a b");
	add_note("a", next_clock_tick(), "");
	in_jail("a b");
	EXPECT_PLAN("M a: applied", "M b: " UNREAD);
	next_clock_tick();
	on_host("a=again");
	EXPECT_PLAN("M a: " NO_BASE, "M b: " UNREAD);
}

Test(apply_plan, a_directory_conflicts_by_its_mode_and_not_by_its_entries)
{
	on_host("both/ chmod/ gone/ grown/ old/");
	next_clock_tick();
	set_mode("host/old", 0750);
	set_baseline();
	in_jail("both/ chmod/ -gone grown/ old/");
	set_mode("layer/workspace/both", 0700);
	set_mode("layer/workspace/grown", 0700);
	record_baseline();
	set_mode("host/both", 0750);
	set_mode("host/chmod", 0750);
	set_mode("host/gone", 0750);
	on_host("grown/x");
	EXPECT_PLAN(("M both: " CHANGED), "D gone: applied", "M grown: applied", "M old: applied");
}

Test(apply_plan, an_old_file_in_a_directory_that_the_host_moved_here_is_a_conflict)
{
	on_host("other/e/x");
	set_baseline();
	cr_assert_eq(rename("host/other", "host/d"), 0);
	next_clock_tick();
	in_jail("d/e/x");
	EXPECT_PLAN("M d/e/x: " UNREAD);
}

Test(apply_plan, a_recorded_identity_tells_whether_a_directory_was_moved_here)
{
	on_host("other/x swapped/x touched/x");
	in_jail("swapped/x touched/x");
	set_baseline();
	record_baseline();
	cr_assert_eq(rename("host/swapped", "host/away"), 0);
	cr_assert_eq(rename("host/other", "host/swapped"), 0);
	on_host("swapped/y");
	set_mode("host/touched", 0755);
	EXPECT_PLAN("M swapped/x: conflict: the host has moved, removed or replaced the directory "
		    "swapped",
		    "M touched/x: applied");
}

Test(apply_plan, the_journal_excuses_only_what_an_interrupted_apply_leaves)
{
	on_host("dir/ edited removed");
	in_jail("edited removed");
	set_baseline();
	record_baseline();
	in_jail("dir/");
	next_clock_tick();
	on_host("edited=again");
	set_mode("host/dir", 0700);
	cr_assert_eq(unlink("host/removed"), 0);
	EXPECT_PLAN("M dir: " NO_BASE, "M edited: " CHANGED, "M removed: " DELETED);
	strings_add(&fixture.journal, "dir");
	strings_add(&fixture.journal, "edited");
	strings_add(&fixture.journal, "removed");
	EXPECT_PLAN("M dir: applied", "M edited: " CHANGED, "M removed: applied");
}

/* Git */

Test(apply_plan, a_git_directory_gets_only_what_is_on_the_allow_list)
{
	on_host(REPOSITORY);
	in_jail(".git/HEAD .git/config .git/hooks/update .git/refs/tag .git/unknown/");
	fixture.selection.force = true;
	EXPECT_PLAN("M .git/HEAD: applied", "A .git/config: " GIT("it is git configuration"),
		    "A .git/hooks: unselected", "A .git/hooks/update: " HOOK,
		    "A .git/refs/tag: applied",
		    "A .git/unknown: " GIT(
			    "it is in a git directory, and is not known to be mere data"));
}

Test(apply_plan, a_hook_is_applied_only_if_it_or_its_directory_is_named)
{
	on_host(REPOSITORY " .git/hooks/");
	in_jail(".git/hooks/a .git/hooks/b");
	select_path(".git/hooks/a");
	select_path("");
	select_path(".git");
	EXPECT_PLAN("A .git/hooks/a: applied", "A .git/hooks/b: " HOOK);
	select_path(".git/hooks");
	EXPECT_PLAN("A .git/hooks/a: applied", "A .git/hooks/b: applied");
}

Test(apply_plan, a_directory_of_hooks_goes_as_its_hooks_go)
{
	on_host(REPOSITORY " .git/hooks/a");
	in_jail("-.git/hooks");
	EXPECT_PLAN("D .git/hooks: unselected", "D .git/hooks/a: " HOOK);
	select_path("");
	select_path(".git/hooks/a");
	EXPECT_PLAN("D .git/hooks: applied", "D .git/hooks/a: applied");
}

Test(apply_plan, the_index_of_a_new_repository_is_checked_by_its_contents)
{
	on_host(".git/");
	in_jail(".git/index index");
	EXPECT_PLAN("A .git/index: " GIT(
			    "it is a git index that may name a path outside the working tree"),
		    "A index: applied");
}

Test(apply_plan, a_file_that_the_configuration_names_is_held_back)
{
	const char *config = "[filter \"mine\"]\nclean = ./tool\n";

	on_host(REPOSITORY);
	cr_assert_eq(create_file(AT_FDCWD, "host/.git/config", 0644, config), 0);
	in_jail("other tool");
	EXPECT_PLAN("A other: applied",
		    "A tool: " GIT("git's setting filter.mine.clean leads to it"));
	fixture.target.conceals_links = true;
	EXPECT_PLAN("A other: applied", "A tool: " GIT("git's setting filter.*.clean leads to it"));
}

Test(apply_plan, a_linked_worktrees_git_directory_is_named_with_its_prefix)
{
	fixture.target.prefix = ".git";
	on_host("HEAD hooks/");
	in_jail("HEAD hooks/a hooks/b");
	select_path(".git");
	select_path(".git/hooks/a");
	exclude_pattern(".git/HEAD");
	EXPECT_PLAN("M HEAD: unselected", "A hooks/a: applied", "A hooks/b: " HOOK);
}

static bool leaves_objects(void)
{
	scoped(strings_free) strings paths = { 0 };

	make_plan();
	plan_find_left_objects(&fixture.target, &fixture.steps, &paths);
	cr_expect(!paths.count || (paths.count == 1 && streq(paths.at[0], ".git/objects")));
	return paths.count;
}

Test(apply_plan, a_new_repositorys_objects_are_missed_only_by_what_can_refer_to_them)
{
	in_jail(".git/config .git/hooks/a .git/objects/ab/cd .git/refs/tag a");
	find_changes();
	select_path("a");
	select_path(".git/config");
	select_path(".git/hooks");
	cr_expect(!leaves_objects());
	select_path(".git/refs");
	cr_expect(leaves_objects());
	select_path("");
	cr_expect(!leaves_objects());
}
