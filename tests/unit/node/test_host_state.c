/* What a node reads from its PC: settings files, stored choices and the power supplies. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "node/config/config.h"
#include "node/config/overrides.h"
#include "node/host/power.h"

static int enter_dir(void **state)
{
    *state = mem_copy_text("/tmp/mesh-host-XXXXXX");
    return mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_dir(void **state)
{
    file_remove_tree(AT_FDCWD, *state);
    free(*state);
    return 0;
}

static void put(const char *path, const char *text)
{
    char *dir = path_parent(path);
    assert_int_equal(file_make_dirs(dir, 0700, NULL), 0);
    assert_int_equal(file_replace(path, span_of_text(text), 0600, NULL), 0);
    free(dir);
}

static void load(struct config *config, enum config_role role, const char *slots_flag)
{
    struct err err;
    *config = (struct config){.role = role};
    if (slots_flag)
        config_layer_add(&config->sources[CONFIG_FLAGS].layer, settings_find(span_of_text("slots")),
                         slots_flag, 0, NULL);
    if (config_load(config, "./user", "./admin", &err))
        fail_msg("%s", err.text);
}

static void edit(struct config *config, const char *path, const char *text)
{
    put(path, text);
    assert_int_equal(config_refresh(config), CONFIG_UNSETTLED);
    assert_int_equal(config_refresh(config), CONFIG_CHANGED);
    assert_int_equal(config_refresh(config), CONFIG_SAME);
}

static void flags_beat_the_user_and_the_administrator_beats_both(void **state)
{
    (void)state;
    struct config config;
    put("./user", "slots = 1\npeer = a\nidle-after = 7");
    load(&config, CONFIG_FOR_USER, "2");
    assert_int_equal(config.at_start.slots, 2);
    assert_string_equal(config.note, "");
    config_free(&config);

    put("./admin", "slots = 3\npeer = b\ntask-time = 9");
    load(&config, CONFIG_FOR_USER, "2");
    assert_int_equal(config.at_start.slots, 3);
    assert_int_equal(config.at_start.idle_after_seconds, 7);
    assert_string_equal(config.note, "./admin overrides your settings: slots = 3, peer = b");
    config_free(&config);
}

static void the_service_and_its_guests_take_only_what_concerns_them(void **state)
{
    (void)state;
    struct config config;
    put("./admin", "key-file = /no/such\nport = 7\ninterface = lo\noff");
    load(&config, CONFIG_FOR_GUEST, NULL);
    assert_true(!config.at_start.key_file && !config.at_start.port && config.now.is_off);
    assert_string_equal(config.at_start.interface, "lo");
    config_free(&config);

    put("./admin", "foreground = yes");
    put("./user", "nonsense");
    load(&config, CONFIG_FOR_SYSTEM, NULL);
    assert_false(config.at_start.in_foreground);
    config_free(&config);
}

static void a_bad_or_unfinished_edit_keeps_the_last_good_settings(void **state)
{
    (void)state;
    struct config config;
    put("./admin", "off = yes");
    load(&config, CONFIG_FOR_USER, NULL);
    put("./admin", "");
    assert_int_equal(config_refresh(&config), CONFIG_UNSETTLED);
    assert_true(config.now.is_off);
    edit(&config, "./admin", "off = no\nbogus");
    assert_true(config.now.is_off);
    assert_true(text_starts_with(config_error(&config), "./admin:2: "));
    edit(&config, "./admin", "port = 9");
    assert_false(config.now.is_off);
    assert_string_equal(config_error(&config), "");
    assert_string_equal(config.note, "restart the node to apply: port");
    config_free(&config);
}

static void a_link_to_nowhere_is_no_empty_file(void **state)
{
    (void)state;
    struct config config = {0};
    struct err err;
    assert_int_equal(symlink("gone", "admin"), 0);
    assert_int_equal(config_load(&config, NULL, "./admin", &err), -1);
    config_free(&config);
}

static struct overrides load_pause(unsigned version, int64_t seconds_ago, uint32_t seconds)
{
    struct buf bytes = {0};
    struct overrides overrides;
    struct err err;
    struct wire_out out = wire_begin(&bytes);
    wire_put_uint(&out, "v", version);
    wire_put_uint(&out, "saved", (uint64_t)(time(NULL) - seconds_ago));
    struct wire_out pauses = wire_put_array(&out, "pauses"), pause = wire_put_map(&pauses, NULL);
    wire_put_uint(&pause, "seconds", seconds);
    assert_int_equal(file_replace("./choices", buf_span(&bytes), 0600, NULL), 0);
    assert_int_equal(overrides_load(&overrides, ".", &err), version == 1 ? 0 : -1);
    buf_free(&bytes);
    return overrides;
}

static void a_stored_pause_runs_on_while_the_node_is_down(void **state)
{
    (void)state;
    struct overrides overrides = load_pause(1, 1000, 3600);
    assert_in_range(overrides_pause_seconds(&overrides), 2500, 2600);
    overrides = load_pause(1, -90000, 3600);
    assert_in_range(overrides_pause_seconds(&overrides), 3500, 3600);
    overrides = load_pause(1, 3601, 3600);
    assert_false(overrides.pause_count);
    overrides = load_pause(1, 90000, 0);
    assert_true(overrides.pause_count);
    overrides = load_pause(2, 0, 0);
    assert_true(overrides.is_unreadable);
}

static void the_longest_of_the_users_pauses_counts(void **state)
{
    (void)state;
    struct overrides overrides = {0};
    for (uid_t user = 0; user <= LIMIT_PAUSES; user++)
        assert_int_equal(overrides_pause(&overrides, user, user == 7 ? 9000 : 60),
                         user < LIMIT_PAUSES);
    assert_int_equal(overrides_save(&overrides, ".", NULL), 0);
    assert_int_equal(overrides_load(&overrides, ".", &(struct err){0}), 0);
    assert_in_range(overrides_pause_seconds(&overrides), 8900, 9000);
    assert_true(overrides_pause(&overrides, 8, 0));
    assert_int_equal(overrides_pause_seconds(&overrides), 0);
    assert_true(overrides_pause(&overrides, 7, 60) && overrides_pause(&overrides, 8, 60));
    assert_in_range(overrides_pause_seconds(&overrides), 1, 60);
}

static void only_the_pcs_own_battery_counts(void **state)
{
    (void)state;
    assert_false(power_is_on_battery("absent"));
    put("mouse/type", "Battery\n");
    put("mouse/scope", "Device\n");
    put("mouse/status", "Discharging\n");
    put("AC/type", "Mains\n");
    put("AC/online", "0\n");
    assert_false(power_is_on_battery("."));
    put("BAT0/type", "Battery\n");
    put("BAT0/status", "Unknown\n");
    assert_true(power_is_on_battery("."));
    put("usb/type", "USB\n");
    put("usb/online", "1\n");
    assert_false(power_is_on_battery("."));
    put("BAT0/status", "Discharging\n");
    assert_true(power_is_on_battery("."));
}

#define IN_DIR(test) cmocka_unit_test_setup_teardown(test, enter_dir, remove_dir)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIR(flags_beat_the_user_and_the_administrator_beats_both),
        IN_DIR(the_service_and_its_guests_take_only_what_concerns_them),
        IN_DIR(a_bad_or_unfinished_edit_keeps_the_last_good_settings),
        IN_DIR(a_link_to_nowhere_is_no_empty_file),
        IN_DIR(a_stored_pause_runs_on_while_the_node_is_down),
        IN_DIR(the_longest_of_the_users_pauses_counts),
        IN_DIR(only_the_pcs_own_battery_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
