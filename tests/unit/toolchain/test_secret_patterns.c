#include <sodium.h>
#include <string.h>

#include "base/str.h"
#include "tests/unit/unit.h"
#include "toolchain/policy/secret_patterns.h"

#define HEX_32 "9f86d081884c7d659a2feaa0c55ad015"
#define HEX_40 HEX_32 "a3bf4f1b"
#define UUID "3f2b8c1e-7a4d-4e9b-b6f0-52c9d8e1a7b3"

static void credentials_are_found(void **state)
{
    (void)state;
    static const char *const entries[] = {
        "GITHUB_TOKEN=x",
        "aws_secret=x",
        "PGPASSWORD=1",
        "MAX_TOKENS=100",
        "APIKEY=x",
        "API_KEY=test",
        "MYSQL_PWD=x",
        "DB_PASS=1234",
        "SSHPASS=correct horse",
        "AUTHORIZATION=x",
        ("HEROKU_KEY=" UUID),
        "MAPS_KEY=a8Xk29qL",
        ("KEY_ID=" HEX_32),
        "OPENAI=sk-proj-abc",
        "ARGS=-v ghp_abc",
        "AWS=AKIAIOSFODNN7EXAMPLE",
        "AWS=wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
        "LOGIN=eyJhbGciOiJub25lIn0.e30.",
        "HEADER=Authorization: Bearer abcdefgh",
        ("DB=" HEX_32 HEX_32),
        ("WALLET=0x" HEX_32 HEX_32),
        "NOTIFY=https://hooks.slack.com/services/T0/B0/x",
        "NOTIFY=https://discord.com/api/webhooks/1/x",
        "NOTIFY=https://chat.example/hooks/xk3f9w1qzr8ty5mb7c2dh4jn6e",
        ("PING=https://ping.example/" UUID),
        ("SENTRY=https://" HEX_32 "@example.org/1"),
        "URL=pg://me:pw@db/x",
        "URL=https://example.org/?key=a8Xk29qL",
        "ID=-----BEGIN RSA PRIVATE KEY-----",
        "DB=host=a;Password=b",
        "CONFIG={\"user\": \"me\", \"password\": \"pw\"}",
        "ARGS=--api-key abc",
        "MAKEFLAGS= -- TOKEN=x",
    };
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (!secret_in_variable(entries[i]))
            fail_msg("%s would be sent", entries[i]);
}

static void settings_are_not_taken_for_them(void **state)
{
    (void)state;
    static const char *const entries[] = {
        "TOKEN=",
        "SIM_SORT_KEY=age",
        "CACHE_KEY=linux-x86_64-gcc12",
        "PARTITION_KEY=customerAccountNumber",
        "AUTH_MODE=kerberos",
        "RENDER_PASS=2",
        "LOW_PASS=0.25",
        "FIRST_PASS=True",
        "PROXY_BYPASS=localhost",
        "MESH_PASS=API_TOKEN,DB_PASS",
        "SSH_ASKPASS=ksshaskpass",
        "SSH_AUTH_SOCK=/tmp/ssh-XXXXXXa1B2c3/agent.1234",
        "XAUTHORITY=/run/user/1000/.mutter-Xwaylandauth.K3F9W1",
        "GOOGLE_APPLICATION_CREDENTIALS=/home/a/key.json",
        "PWD=/a",
        "OLDPWD=/home/ann/Projects/MyApp2/BuildX86/RelWithDebInfo",
        "PATH=/bin:/home/a@b/bin:/opt/secret:/nix/store/0c7xk3f9w1qzr8iy5mb7c2dh4jn6a1s5-gcc/bin",
        "CFLAGS=-O2 -I/opt/spack/zlib-1.3-xk3f7w2qzr6ty5mb7c2dh4jn6ea3s5vp/include",
        ("OUT=cache/" HEX_40 "/a.o"),
        "LS_COLORS=rs=0:di=01;34:*.key=00;90:*passwd=0;38;5;1:",
        ("DBUS_SESSION_BUS_ADDRESS=unix:abstract=/tmp/dbus-Xk29qLa8Zp,guid=" HEX_32),
        "SESSION_MANAGER=local/pc:@/tmp/.ICE-unix/1,unix/pc:/tmp/.ICE-unix/1",
        ("TERM_SESSION_ID=w0t0p0:" UUID),
        ("WT_SESSION=" UUID),
        ("INVOCATION_ID=" HEX_32),
        ("GIT_COMMIT=" HEX_40),
        ("GITHUB_SHA=" HEX_40),
        ("IMAGE=example.org/app:1@sha256:" HEX_32 HEX_32),
        "GIT_AUTHOR_NAME=A",
        "EMAIL=a@b.org",
        "CONTACT=mailto:a@b.org",
        "LANGUAGE=de:sr@latin",
        "URL=https://b.org:80/a@b",
        "HANDLER=/srv/webhooks/main.py",
        "MESSAGE=Bearer of bad news: the password is wrong, and the token has expired",
        "CLASS=org.example.AbstractSingletonProxyFactoryBean",
        "RUN=resnet50_lr1e3_bs32_fp16_seed42_2024a_v2b",
        "PI=3.14159265358979323846264338327950288419716939937510",
        "ARGS=--max-tokens=100 --sort-key=age --key-file /etc/a",
    };
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (secret_in_variable(entries[i]))
            fail_msg("%s would be withheld", entries[i]);
}

/* Of 1000 keys of 32 bytes. A variant of 0 is hex. */
static unsigned count_missed(int variant)
{
    static uint8_t keys[1000][32];
    randombytes_buf_deterministic(keys, sizeof keys, (uint8_t[randombytes_SEEDBYTES]){1});
    unsigned missed = 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char entry[80] = "DB=", *value = entry + strlen(entry);
        size_t room = sizeof entry - strlen(entry);
        if (variant)
            sodium_bin2base64(value, room, keys[i], sizeof keys[i], variant);
        else
            sodium_bin2hex(value, room, keys[i], sizeof keys[i]);
        missed += !secret_in_variable(entry);
    }
    return missed;
}

static void random_keys_are_found_by_their_look(void **state)
{
    (void)state;
    assert_true(sodium_init() >= 0);
    assert_int_equal(count_missed(0), 0);
    assert_in_range(count_missed(sodium_base64_VARIANT_ORIGINAL), 0, 5);
    assert_in_range(count_missed(sodium_base64_VARIANT_URLSAFE_NO_PADDING), 0, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(credentials_are_found),
        cmocka_unit_test(settings_are_not_taken_for_them),
        cmocka_unit_test(random_keys_are_found_by_their_look),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
