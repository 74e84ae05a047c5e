#include <arpa/inet.h>

#include "base/address.h"
#include "tests/unit/unit.h"

static struct address assert_round_trip(const void *original, socklen_t size, const char *expected)
{
    struct address address;
    struct sockaddr_storage back;
    char text[ADDRESS_TEXT_SIZE];
    assert_true(address_from_socket(&address, original));
    address_to_text(&address, text);
    assert_string_equal(text, expected);
    assert_int_equal(address_to_socket(&address, &back), size);
    assert_memory_equal(&back, original, size);
    return address;
}

static void ipv4_round_trips(void **state)
{
    (void)state;
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(6374)};
    inet_pton(AF_INET, "192.0.2.1", &v4.sin_addr);
    struct address address = assert_round_trip(&v4, sizeof v4, "192.0.2.1:6374"), other = address;
    assert_true(address_is_v4(&address));
    assert_true(address_equal(&address, &other));
    other.port++;
    assert_false(address_equal(&address, &other));
}

static void ipv6_keeps_its_interface(void **state)
{
    (void)state;
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(1), .sin6_scope_id = 3};
    inet_pton(AF_INET6, "fe80::1", &v6.sin6_addr);
    struct address address = assert_round_trip(&v6, sizeof v6, "[fe80::1]:1");
    assert_false(address_is_v4(&address));
}

static void other_families_are_refused(void **state)
{
    (void)state;
    struct address address;
    assert_false(address_from_socket(&address, &(struct sockaddr){.sa_family = AF_UNIX}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ipv4_round_trips),
        cmocka_unit_test(ipv6_keeps_its_interface),
        cmocka_unit_test(other_families_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
