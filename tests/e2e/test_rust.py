"""rustc and cargo: remote crates, early metadata, macros' variables and files, and the room's cache."""

import pytest
from emulation import wait_until

USES_CACHE = True
pytestmark = pytest.mark.needs("cargo", "rustc")

CARGO = "cargo build --offline --release -q"
OUTPUTS = "cd target/release && cksum app deps/* build/*/build-script-build && stat -c '%a %n' deps/*"
REGISTRY = ".cargo/registry/src/test"
MACROS = """extern crate proc_macro;
use proc_macro::TokenStream;
fn text(value: String) -> TokenStream { format!("{:?}", value).parse().unwrap() }
#[proc_macro] pub fn variable(name: TokenStream) -> TokenStream {
    text(std::env::var(format!("{}_{}", name, "TOKEN").replace("WORD_TOKEN", "WORD")).unwrap_or_default())
}
#[proc_macro] pub fn listed(_: TokenStream) -> TokenStream {
    text(std::env::vars().filter(|(name, _)| name.starts_with("WO")).map(|(_, value)| value).collect())
}
#[proc_macro] pub fn file(path: TokenStream) -> TokenStream {
    text(std::fs::read_to_string(path.to_string().trim_matches('"')).unwrap())
}
#[proc_macro] pub fn now(_: TokenStream) -> TokenStream {
    text(format!("{:?}", std::time::SystemTime::now()))
}
#[proc_macro] pub fn host(_: TokenStream) -> TokenStream {
    text(format!("{:?}", std::process::Command::new("hostname").output().unwrap()))
}
#[proc_macro] pub fn born(_: TokenStream) -> TokenStream {
    text(format!("{:?}", std::fs::metadata("logo.png").unwrap().created()))
}
#[proc_macro] pub fn changed(_: TokenStream) -> TokenStream {
    text(format!("{:?}", std::fs::File::open("logo.png").unwrap().metadata().unwrap().modified()))
}
extern "C" { fn getuid() -> u32; }
#[proc_macro] pub fn user(_: TokenStream) -> TokenStream { text(unsafe { getuid() }.to_string()) }
#[proc_macro] pub fn same(code: TokenStream) -> TokenStream { code }
"""


def package(pc, directory, name, extra="", **files):
    pc.write(f"{directory}/Cargo.toml", f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n'
             f'authors = ["A. Student <a@example.org>"]\n{extra}')
    for file, text in files.items():
        pc.write(f"{directory}/{'' if file == 'build' else 'src/'}{file}.rs", text)
    if directory.startswith(REGISTRY):
        pc.write(f"{directory}/.cargo-checksum.json", '{"files": {}}')


def write_project(pc, directory):
    """A program with a chain of dependencies, a build script with OUT_DIR, and a macro."""
    pc.write(".cargo/config.toml", '[source.crates-io]\nreplace-with = "test"\n'
             f'[source.test]\ndirectory = "{pc.home}/{REGISTRY}"\n')
    package(pc, f"{REGISTRY}/macros", "macros", "[lib]\nproc-macro = true\n", lib=MACROS)
    package(pc, f"{REGISTRY}/made", "made", lib='include!(concat!(env!("OUT_DIR"), "/made.rs"));',
            build='fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", '
                  '"pub fn place() -> &\'static str { file!() }").unwrap() }')
    package(pc, f"{REGISTRY}/middle", "middle", '[dependencies]\nmade = "0.1"\nmacros = "0.1"\n',
            lib='macros::same! { pub fn places() -> [&\'static str; 2] { [made::place(), file!()] } }')
    package(pc, directory, "app", '[dependencies]\nmiddle = "0.1"\n[profile.release]\ndebug = true\n',
            main='fn main() { println!("{:?}", middle::places()) }')


def crates(pc, command, **options):
    """Runs the command, and returns where each crate was compiled."""
    before = len(pc.log())
    pc.run(command, **options)
    return [line["where"] if line["where"] != "local" else line["reason"]
            for line in pc.log()[before:] if line["file"].endswith(".rs")]


@pytest.fixture(scope="module")
def students(module_room):
    """The first has no cores of its own."""
    return module_room.mesh(0, 2)


@pytest.fixture(scope="module")
def ada(students):
    pc = students[0]
    pc.write("one/macros.rs", MACROS)
    pc.run("rustc --crate-type proc-macro macros.rs", cwd="one")
    return pc


def expand(pc, expression, **env):
    """Returns where a crate with this constant was compiled, having compared it with the plain one."""
    pc.write("one/a.rs", f"pub const TEXT: &str = {expression};")
    command = "rustc --crate-type lib --edition 2021 --extern macros=libmacros.so --emit dep-info,link a.rs"
    line = pc.assert_same_as_plain(command, ["liba.rlib", "a.d"], cwd="one", env=env)
    return line["where"] if line["where"] != "local" else line["reason"]


def test_cargo_builds_remotely_and_then_has_nothing_to_do(ada):
    write_project(ada, "work/app")
    plain = ada.run(f"{CARGO} && ({OUTPUTS}) && rm -r target", cwd="work/app").stdout
    assert crates(ada, f"mesh build {CARGO}", cwd="work/app") == ["remote"] * 5
    assert ada.run(OUTPUTS, cwd="work/app").stdout == plain
    assert crates(ada, f"mesh build {CARGO}", cwd="work/app") == []
    assert crates(ada, f"rm -r target; RUSTC_WRAPPER=mesh {CARGO}", cwd="work/app") == ["cache"] * 5
    assert ada.run(OUTPUTS, cwd="work/app").stdout == plain
    assert crates(ada, f"RUSTC_WRAPPER=mesh {CARGO}", cwd="work/app") == []


@pytest.mark.parametrize("slots", [0, 2], ids=["made on a lender", "made on the origin"])
def test_a_second_student_compiles_nothing(room, slots):
    first, second = room.mesh(slots, 2 - slots)
    write_project(first, "work/app")
    write_project(second, "courses/rust/mine")
    assert "cache" not in crates(first, f"mesh build --reproducible {CARGO}", cwd="work/app")
    options = {"cwd": "courses/rust/mine",
               "env": {"TERM": "other", "PATH": second.env["PATH"] + ":/home/bin"}}
    assert crates(second, f"mesh build --reproducible {CARGO}", **options) == ["cache"] * 5
    cached = second.run(OUTPUTS, **options).stdout
    assert crates(second, f"mesh build --reproducible {CARGO}", **options) == []
    assert second.run(f"rm -r target; MESH=off mesh build --reproducible {CARGO} && {OUTPUTS}",
                      **options).stdout == cached


def test_a_path_in_the_code_is_not_shared(students):
    for pc in students:
        package(pc, "place", "place", lib='pub fn place() -> String { env!("CARGO_MANIFEST_DIR").into() }')
        assert "cache" not in crates(pc, f"mesh build --reproducible {CARGO}", cwd="place")


@pytest.mark.parametrize("expression", ['env!("WORD")', "macros::variable!(WORD)", "macros::listed!()"])
def test_a_result_depends_on_the_variables_that_were_read(ada, expression):
    other = {} if "listed" in expression else {"UNREAD": "1"}
    assert [expand(ada, expression, WORD="a"), expand(ada, expression, WORD="b"),
            expand(ada, expression, WORD="a", **other)] == ["remote", "remote", "cache"]


def test_a_secret_is_not_taken_for_unset(ada):
    assert expand(ada, "macros::variable!(API)", OTHER_TOKEN="hunter2") == "remote"
    assert "$API_TOKEN" in expand(ada, "macros::variable!(API)", API_TOKEN="hunter2")
    assert "API_TOKEN" in expand(ada, "macros::listed!()", API_TOKEN="hunter2")


def test_a_result_depends_on_the_files_that_a_macro_read(ada):
    for text in "one", "two":
        ada.write("one/data.txt", text)
        assert expand(ada, 'macros::file!("data.txt")') == "remote"


def test_a_macro_that_reads_the_clock_is_not_cached(ada):
    ada.write("one/now.rs", "pub const NOW: &str = macros::now!();")
    command = "mesh rustc --crate-type lib --edition 2021 --extern macros=libmacros.so now.rs"
    assert crates(ada, f"{command} && {command}", cwd="one") == ["remote"] * 2


@pytest.mark.parametrize("expression", ["macros::host!()", "macros::user!()"])
def test_a_macro_that_asks_who_it_is_runs_here_every_time(ada, expression):
    assert all(expand(ada, expression).startswith("a macro") for _ in range(2))


@pytest.mark.parametrize("macro, where", [("born", "a macro asks for the status of a data file"),
                                          ("changed", "remote")])
def test_a_macro_gets_the_times_of_a_file(ada, macro, where):
    for year in 2001, 2002:
        ada.run(f"touch -d {year}-01-01 logo.png", cwd="one")
        assert expand(ada, f"macros::{macro}!()") == where


def test_a_crate_is_not_cached_if_its_macros_cannot_be_watched(pc):
    pc.up("--slots", 1)
    pc.write("a.rs", "")
    assert "cache" not in crates(pc, "for n in 1 2; do LD_BIND_NOW=1 mesh rustc --crate-type lib a.rs; done")


def test_a_module_about_time_zones_does_not_read_the_clock(ada):
    ada.write("zones/zoneinfo/mod.rs", "")
    ada.write("zones/a.rs", "mod zoneinfo;")
    assert crates(ada, 'mesh rustc --crate-type lib "$PWD/a.rs"', cwd="zones") == ["remote"]


def test_a_run_path_is_not_shared(students):
    for pc, directory in zip(students, ("near", "far/from/home")):
        package(pc, directory, "linked", main="fn main() {}")
        assert "cache" not in crates(pc, f"mesh build --reproducible {CARGO}", cwd=directory,
                                     env={"RUSTFLAGS": "-Crpath -Cprefer-dynamic"})


def test_an_unknown_linker_stays_here(ada):
    ada.write("one/main.rs", "fn main() {}")
    (reason,) = crates(ada, "ln -s /usr/bin/gcc sign-and-link; mesh rustc -C linker=./sign-and-link main.rs",
                       cwd="one")
    assert "may read any variable" in reason


def test_credentials_are_not_served_even_in_the_project(ada):
    ada.write("one/home/credentials.toml", "token = 'x'")
    assert "is not served" in expand(ada, 'include_str!("home/credentials.toml")',
                                     CARGO_HOME=f"{ada.home}/one/home")


def test_an_incremental_crate_stays_here(ada):
    package(ada, "dev", "dev", lib="")
    (reason,) = crates(ada, "mesh build cargo build --offline", cwd="dev")
    assert "incremental" in reason


def test_the_summary_does_not_tell_cargo_to_run_in_parallel(ada):
    write_project(ada, "advice")
    assert "-j" not in ada.run(f"MESH_CACHE=off mesh build {CARGO} -j1", cwd="advice").stderr


def test_the_rustc_behind_a_rustup_proxy_runs_remotely(ada):
    ada.write("proxies/rustup", '#!/bin/sh\nexec /usr/bin/rustc "$@"\n', mode=0o755)
    ada.write("one/proxied.rs", "")
    ada.run("ln -s rustup proxies/rustc")
    assert crates(ada, "mesh ../proxies/rustc --crate-type lib proxied.rs", cwd="one") == ["remote"]


def start_slow_crate(origin):
    """Returns once its .rmeta file is there."""
    origin.write("slow/a.rs", "".join(f"pub fn f{i}(v: &mut Vec<[u8; {i}]>) {{ v.sort() }}"
                                      for i in range(1, 9)))
    job = origin.start("mesh rustc --crate-type lib -O -C codegen-units=1 --emit metadata,link "
                       "--error-format json --json artifacts a.rs", cwd="slow")
    wait_until(lambda: '"metadata"' in job.stderr, "the notice")
    return job


@pytest.mark.parametrize("loses_lender", [False, True])
def test_an_edit_never_replaces_metadata_unnoticed(room, loses_lender):
    origin, lender = room.mesh(0, 1)
    job = start_slow_crate(origin)
    announced = origin.path("slow/liba.rmeta").read_bytes()
    origin.write("slow/a.rs", "pub fn edited() {}")
    if loses_lender:
        lender.kill_node()
    job.wait(check=False)
    assert (job.returncode, "build again" in job.stderr) == (loses_lender, loses_lender)
    assert (origin.path("slow/liba.rmeta").read_bytes() == announced) != loses_lender


def test_metadata_comes_early_and_is_announced_once(room):
    origin, lender = room.mesh(0, 1)
    job = start_slow_crate(origin)
    lender.kill_node()
    made = origin.path("slow/liba.rmeta").stat().st_mtime_ns
    assert not origin.path("slow/liba.rlib").exists()
    job.wait()
    assert origin.log()[-1]["where"] == "local"
    assert (job.stderr.count('"metadata"'), job.stderr.count('"link"')) == (1, 1)
    assert origin.path("slow/liba.rmeta").stat().st_mtime_ns == made
