//! Inside the pools, on the stand-ins for PyTorch's allocator, CuPy and JAX in `tests/pools`.

use crate::support::*;
use proptest::prelude::*;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const DECLARATIONS: &str = "void *c10_allocate(size_t), c10_free(void *), c10_empty_cache(void), c10_set_limit(size_t);
                            size_t c10_used(void), c10_reserved(void); const size_t MIB = 1 << 20, GIB = 1 << 30;";
const TORCH: &str = r#"
import ctypes, pathlib
lib = ctypes.CDLL(str(pathlib.Path(__file__).parent / "lib/libc10_cuda.so"))
lib.c10_allocate.restype = ctypes.c_void_p
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
class empty:
    def __init__(self, size):
        if not context:
            driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), driver.cuCtxSetCurrent(context)
        self.address = ctypes.c_void_p(lib.c10_allocate(ctypes.c_size_t(size)))
        if not self.address: raise MemoryError
    def __del__(self, free=lib.c10_free):
        if self.address: free(self.address)
def backward(size):
    lib.on_own_thread(ctypes.c_size_t(size))
"#;
const OWN_THREAD: &str = "static void *work(void *size) { UP; return c10_allocate((size_t)size); }
                          void on_own_thread(void *size) { pthread_t it; pthread_create(&it, 0, work, size); pthread_join(it, 0); }";

/// A folder with the three packages installed.
pub struct Site(Scratch);

impl Site {
    pub fn new(flags: &[&str]) -> Site {
        let scratch = Scratch::new();
        let included = |file: &str| format!("#include \"{}\"\n", source("tests/pools").join(file).display());
        scratch.write("site-packages/torch/__init__.py", TORCH);
        let c10 = scratch.library("site-packages/torch/lib/libc10.so", &included("c10.c"), &["-Wl,-soname,libc10.so"]);
        // Without `-g0` the stand-in's own lines would be there to blame.
        let flags = [&["-g0", &c10, "-Wl,-rpath,$ORIGIN"], flags].concat();
        scratch.library("site-packages/torch/lib/libc10_cuda.so", &(included("c10_cuda.c") + OWN_THREAD), &flags);
        for file in walkdir::WalkDir::new(source("tests/pools")).into_iter().map(Result::unwrap) {
            let inside = file.path().strip_prefix(source("tests/pools")).unwrap().to_str().unwrap();
            if inside.ends_with(".py") {
                scratch.write(&format!("site-packages/{inside}"), std::fs::read(file.path()).unwrap());
            }
        }
        Site(scratch)
    }

    /// Each line of `body` keeps its number.
    pub fn native(&self, body: &str) -> String {
        let code = format!("{} int main() {{ UP; {body} }}", DECLARATIONS.replace('\n', " "));
        let folder = format!("-Wl,-rpath,{}", self.0.path("site-packages/torch/lib"));
        self.0.program("app", &code, &[&self.0.path("site-packages/torch/lib/libc10_cuda.so"), &folder])
    }

    fn run(&self, options: &[&str], program: &[&str]) -> (Done, Value) {
        let report = self.0.path("report.json");
        let mut run = command(CTXTOP, &["run", "--format", "json", "--report", &report]);
        let done = finish(run.args(options).arg("--").args(program).env("PYTHONPATH", self.0.path("site-packages")));
        (done, json(&std::fs::read_to_string(report).unwrap()))
    }

    fn python(&self, options: &[&str], script: &str) -> (Done, Value) {
        self.run(options, &["python3", &self.0.write("app.py", script)])
    }
}

fn pools(report: &Value) -> Value {
    let pools = report["processes"][0]["memory"]["pools"].as_array().unwrap();
    pools.iter().map(|pool| json!([pool["owner"], pool["used"], pool["reserved"]])).collect()
}

fn lines(tensors: &Value) -> Value {
    tensors.as_array().unwrap().iter().map(|it| json!([it["owner"], it["line"], it["bytes"], it["count"]])).collect()
}

fn tensors(report: &Value) -> Value {
    lines(&report["processes"][0]["memory"]["tensors"])
}

/// Python's lines wait until the helper has started, as the making of a real context gives it time to.
const AWAIT_HELPER: &str = "import sys, time\ndef ready(): [time.sleep(0.001) for _ in iter(lambda: any(frame.f_code.co_filename == '<ctxtop>' and frame.f_code.co_name == 'run' for frame in sys._current_frames().values()), True)]";

#[test]
fn used_is_told_from_reserved_by_default_and_an_emptied_cache_is_seen_to_go() {
    let site = Site::new(&[]);
    let body = "c10_allocate(3 * MIB); c10_free(c10_allocate(8 * GIB));";
    let (_, report) = site.run(&[], &[&site.native(body)]);
    assert_eq!(pools(&report), json!([["torch", 3 * MIB, 8 * GIB + 3 * MIB]]));
    assert_eq!(report["processes"][0]["memory"]["peak"]["pools"][0]["used"], 8 * GIB + 3 * MIB);
    assert_eq!(tensors(&report), json!([]));
    let (_, report) = site.run(&[], &[&site.native(&format!("{body} c10_empty_cache();"))]);
    assert_eq!(pools(&report), json!([["torch", 3 * MIB, 3 * MIB]]));
}

#[test]
fn an_unknown_version_gives_unknown_and_never_a_wrong_figure() {
    for flag in ["-DOTHER_VERSION", "-DSWAPPED"] {
        let site = Site::new(&[flag]);
        let (_, report) = site.run(&["--tensors"], &[&site.native("c10_allocate(MIB); c10_free(c10_allocate(GIB));")]);
        assert_eq!(pools(&report), json!([["torch", null, GIB + MIB]]), "{flag}");
        assert!(report["processes"][0]["memory"]["pools"][0]["reason"].is_string());
        assert_eq!(tensors(&report), json!([]));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: prop::test_runner::RngSeed::Fixed(27), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each line of the program fills or frees one of eight variables, and may then empty the cache.
    #[test]
    fn the_totals_are_those_that_the_allocator_counts_itself(steps in prop::collection::vec((0..8usize, 1..40u64, 0..8u8), 1..60)) {
        let mut body = "void *held[8];".to_owned();
        let mut live = BTreeMap::new();
        let mut at_peak = BTreeMap::new();
        for (line, (variable, mebibytes, luck)) in (2u64..).zip(steps) {
            if live.remove(&variable).is_some() {
                body += &format!("\nc10_free(held[{variable}]); if (!{luck}) c10_empty_cache();");
            } else {
                body += &format!("\nheld[{variable}] = c10_allocate({mebibytes} * MIB);");
                live.insert(variable, (line, mebibytes * MIB));
            }
            let sum = |blocks: &BTreeMap<usize, (u64, u64)>| blocks.values().map(|(_, bytes)| bytes).sum::<u64>();
            if sum(&live) > sum(&at_peak) {
                at_peak = live.clone();
            }
        }
        let site = Site::new(&[]);
        let program = site.native(&format!("{body}\nprintf(\"[\\\"torch\\\", %zu, %zu]\", c10_used(), c10_reserved());"));
        let (done, report) = site.run(&["--tensors"], &[&program]);
        let own = json(&done.out);
        prop_assert_eq!(pools(&report), if own[2] == 0 { json!([]) } else { json!([own]) });
        let memory = &report["processes"][0]["memory"];
        for (listed, expected) in [(&memory["tensors"], live), (&memory["peak"]["tensors"], at_peak)] {
            let by_line = |it: &Value| (it["line"].as_u64().unwrap(), it["bytes"].as_u64().unwrap());
            let listed: BTreeMap<u64, u64> = listed.as_array().unwrap().iter().map(by_line).collect();
            prop_assert_eq!(listed, expected.into_values().collect::<BTreeMap<_, _>>());
        }
    }
}

#[test]
fn a_million_live_blocks_are_all_counted_in_a_small_trace() {
    let site = Site::new(&[]);
    let program = site.native("\nfor (int turn = 0; turn < 1000000; turn++) c10_allocate(512);");
    let (_, report) = site.run(&["--tensors", "--trace", &site.0.path("t")], &[&program]);
    assert_eq!(tensors(&report), json!([["torch", 2, 512_000_000, 1_000_000]]));
    assert!(std::fs::metadata(site.0.path("t")).unwrap().len() < 100_000);
}

#[test]
fn out_of_memory_tells_live_tensors_from_an_idle_cache_from_fragments() {
    let site = Site::new(&[]);
    let judge = |body: &str| {
        let (_, report) = site.run(&["--tensors"], &[&site.native(&format!("{body} return 1;"))]);
        let found = report["findings"][0].clone();
        (json!([found["verdict"], found["cause"]["line"], found["holders"][0]["used"]]), found)
    };
    let other = "void *own; cuMemAlloc_v2(&own, 30 * GIB);";
    let (verdict, found) = judge(&format!("\nc10_free(c10_allocate(60 * GIB));\n{other}"));
    assert_eq!(verdict, json!(["idle-cache", 2, 0]));
    assert!(found["fix"].as_str().unwrap().contains("Call torch.cuda.empty_cache()"));
    // The second line has the block that the first one made the pool take, and frees it again after the failure.
    let body =
        format!("\nc10_free(c10_allocate(60 * GIB));\nvoid *kept = c10_allocate(60 * GIB);\n{other} c10_free(kept);");
    let (verdict, found) = judge(&body);
    assert_eq!(verdict, json!(["live-tensors", 3, 60 * GIB]));
    assert_eq!(lines(&found["holders"][0]["tensors"]), json!([["torch", 3, 60 * GIB, 1]]));
    let (verdict, found) = judge("\nc10_free(c10_allocate(60 * GIB));\nc10_allocate(GIB);\nc10_allocate(30 * GIB);");
    assert_eq!((verdict, &found["failed"]["call"]), (json!(["fragments", 2, GIB]), &json!("cuMemAlloc_v2")));
    assert!(found["fix"].as_str().unwrap().contains("expandable_segments"));
}

#[test]
fn a_pools_own_limit_is_out_of_memory_unless_the_program_recovers_even_from_the_cache() {
    let site = Site::new(&[]);
    let body = "c10_set_limit(3 * GIB);\nvoid *first = c10_allocate(2 * GIB);\nc10_allocate(2 * GIB);";
    let (_, report) = site.run(&[], &[&site.native(body)]);
    let found = &report["findings"][0];
    assert_eq!(
        json!([
            found["kind"],
            found["own_limit"],
            found["cause"]["line"],
            found["failed"]["line"],
            found["failed"]["owner"]
        ]),
        json!(["out-of-memory", true, 2, 3, "torch"])
    );
    let (_, report) = site.run(&[], &[&site.native(&format!("{body} c10_free(first); c10_allocate(GIB);"))]);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn one_of_the_drivers_pools_has_its_use_and_its_lines_by_default() {
    let site = Site::new(&[]);
    let body =
        "void *a, *b;\ncuMemAllocAsync(&a, 40 * MIB, 0);\ncuMemAllocAsync(&b, 5 * MIB, 0); cuMemFreeAsync(a, 0);";
    let (_, report) = site.run(&[], &[&site.native(body)]);
    assert_eq!(
        (pools(&report), tensors(&report)),
        (json!([["app", 5 * MIB, 64 * MIB]]), json!([["app", 3, 5 * MIB, 1]]))
    );
}

#[test]
fn an_attach_sees_what_was_reserved_before_and_the_lines_from_then_on() {
    let site = Site::new(&[]);
    let body = "c10_allocate(GIB); c10_free(c10_allocate(2 * GIB)); c10_free(c10_allocate(4 * GIB));
                puts(\"ready\"); fflush(0); getchar();
                c10_allocate(MIB); c10_empty_cache();";
    let mut target = Running::start(command(site.native(body), &[]).env("STANDIN_TRACEABLE", "1"));
    let trace = site.0.path("t");
    let arguments = ["attach", &target.pid(), "--for", "60", "--tensors", "--trace", &trace, "--format", "json"];
    let attach = command(CTXTOP, &arguments).stdout(std::process::Stdio::piped()).spawn().unwrap();
    // The agent's thread ends once every hook is in place.
    assert!(await_report(&trace, |report| report["processes"][0]["watched"] == true));
    eventually("the agent is in", || std::fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap().count() == 1);
    target.go_on();
    target.finish();
    let report = json(&String::from_utf8(attach.wait_with_output().unwrap().stdout).unwrap());
    assert_eq!(pools(&report), json!([["torch", GIB + MIB, 3 * GIB]]));
    assert_eq!(tensors(&report), json!([["torch", null, GIB, 1], ["torch", 3, MIB, 1]]));
}

#[test]
fn python_keeps_its_tensors_until_the_script_ends_and_a_librarys_thread_has_the_waiting_line() {
    let script = "import torch\nkept = [torch.empty(1 << 20) for _ in range(3)]\ntorch.backward(8 << 20)";
    let (_, report) = Site::new(&[]).python(&["--tensors"], script);
    assert_eq!(tensors(&report), json!([["torch", 3, 8 * MIB, 1], ["torch", 2, 3 * MIB, 3]]));
    assert_eq!(report["processes"][0]["memory"]["tensors"][0]["line_basis"], "inferred");
}

const THREE_FRAMEWORKS: &str = "import threading, jax, cupy
first = cupy.empty(64 << 20); ready()
kept = [cupy.empty(1 << 20) for _ in range(4)]
thread = threading.Thread(target=lambda: (kept.pop(), kept.append(cupy.empty(2 << 20)))); thread.start(); thread.join()
jax.ones(5 << 20)
print(cupy.cuda.get_allocator() == cupy.get_default_memory_pool().malloc)";

fn assert_three_frameworks(done: &Done, report: &Value) {
    assert_eq!((&*done.out, &*done.err), ("True\n", ""));
    assert_eq!(pools(report), json!([["jax", 5 * MIB, 60 * GIB], ["cupy", 69 * MIB, 70 * MIB]]));
    assert_eq!(tensors(report), json!([["cupy", 4, 64 * MIB, 1], ["cupy", 5, 3 * MIB, 3], ["cupy", 6, 2 * MIB, 1]]));
}

#[test]
fn cupy_and_jax_are_unknown_by_default_and_read_under_tensors() {
    let site = Site::new(&[]);
    let (done, report) = site.python(&["--tensors"], &format!("{AWAIT_HELPER}\n{THREE_FRAMEWORKS}"));
    assert_three_frameworks(&done, &report);
    let (_, report) = site.python(&[], &format!("ready = int\n{THREE_FRAMEWORKS}"));
    assert_eq!(pools(&report), json!([["jax", null, 60 * GIB], ["cupy", null, 70 * MIB]]));
    assert!(report["processes"][0]["memory"]["pools"][0]["reason"].as_str().unwrap().contains("--tensors"));
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_run_the_helper() {
    let site = Site::new(&[]);
    let script = site.0.write("app.py", format!("{AWAIT_HELPER}\n{THREE_FRAMEWORKS}"));
    for python in provided("CTXTOP_TEST_PYTHONS") {
        let (done, report) = site.run(&["--tensors"], &[python.to_str().unwrap(), &script]);
        assert_three_frameworks(&done, &report);
    }
}

#[test]
fn the_helper_imports_nothing_leaves_sitecustomize_alone_and_catches_a_later_cupy() {
    let site = Site::new(&[]);
    site.0.write("site-packages/sitecustomize.py", "print('customised')");
    let script =
        "import torch; before = set(sys.modules); torch.empty(1 << 20); ready(); print(set(sys.modules) - before)
import cupy; kept = cupy.empty(3 << 20)";
    let (done, report) = site.python(&["--tensors"], &format!("{AWAIT_HELPER}\n{script}"));
    assert_eq!((&*done.out, tensors(&report)), ("customised\nset()\n", json!([["cupy", 4, 3 * MIB, 1]])));
}

#[test]
fn an_error_in_the_helper_stops_it_and_is_reported_and_the_program_goes_on() {
    let script = "import cupy; cupy.empty(1 << 20); ready(); del cupy.cuda.memory.DevicePart.total_bytes
print(cupy.empty(2 << 20).mem.size)";
    let (done, report) = Site::new(&[]).python(&["--tensors"], &format!("{AWAIT_HELPER}\n{script}"));
    assert_eq!((done.code, &*done.out, &*done.err), (0, "2097152\n", ""));
    assert_eq!(pools(&report), json!([["cupy", null, 3 * MIB]]));
    assert!(report["processes"][0]["memory"]["pools"][0]["reason"].as_str().unwrap().contains("AttributeError"));
}

#[test]
fn cupys_own_limit_is_out_of_memory_and_its_traceback_is_the_programs_own() {
    let script = "import cupy; cupy.empty(1 << 20); ready(); cupy.get_default_memory_pool().limit = 3 << 30
kept = cupy.empty(2 << 30)
cupy.empty(2 << 30)";
    let (done, report) = Site::new(&[]).python(&["--tensors"], &format!("{AWAIT_HELPER}\n{script}"));
    let found = &report["findings"][0];
    assert_eq!(
        json!([found["verdict"], found["cause"]["line"], found["failed"]["line"]]),
        json!(["live-tensors", 4, 5])
    );
    assert!(done.err.contains("MemoryError") && !done.err.contains("<ctxtop>"), "{}", done.err);
}

#[test]
fn a_busy_threads_launches_have_sampled_lines_and_a_calm_ones_their_own() {
    let scratch = Scratch::new();
    let behind = |launches: u32| {
        let code = format!(
            "int main() {{ UP; void *kernel = load(\"sleep\");
               for (int turn = 0; turn < {launches}; turn++) cuLaunchKernel(kernel, 0, 1, 1, 1, 1, 1, 0, 0, 0, 0);
               cuCtxSynchronize();
               cuLaunchKernel(kernel, 400, 1, 1, 1, 1, 1, 0, 0, 0, 0); cuCtxSynchronize(); }}"
        );
        let report = watched(&[&scratch.program("app", &code, &[])]).1;
        report["processes"][0]["waited"]["longest"][0]["behind"][0].clone()
    };
    let calm = behind(100);
    assert_eq!(json!([calm["line"], calm["basis"]]), json!([4, "measured"]));
    // Whether it counts as busy depends on the machine's load, but a line that is not its own must say so.
    let busy = behind(20_000);
    assert!(busy["line"] == 4 || busy["line"] == 2 && busy["basis"] == "inferred", "{busy:#}");
}
