//! Whose a call is and at which line, in installations and runs that make that hard to tell.

use crate::support::*;
use serde_json::{Value, json};

const GROW: &str = "void grow(void) { void *p; cuMemAlloc_v2(&p, 64 << 20); usleep(1); }";
const START: &str = "import driver\ndriver.cu.cuCtxSetCurrent(driver.retain_primary())\n";

fn python(scratch: &Scratch, interpreter: &str, arguments: &[&str]) -> Value {
    let path = format!("{}:{}", source("tests/gpu/workloads").display(), scratch.path("site-packages"));
    let mut run = command(CTXTOP, &["run", "--format", "json", "--report", &scratch.path("r"), interpreter]);
    finish(run.args(arguments).env("PYTHONPATH", path).current_dir(scratch.path("")));
    json(&std::fs::read_to_string(scratch.path("r")).unwrap())
}

fn owners(report: &Value) -> Vec<&str> {
    report["processes"][0]["bytes"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_shim_of_the_driver_owns_nothing_unless_it_is_called_by_a_name_of_its_own() {
    let scratch = Scratch::new();
    let shim = "static int pass(void **p, size_t size) {
                  volatile int code = ((int (*)())dlsym(dlopen(\"libcuda.so.1\", RTLD_NOW), \"cuMemAlloc_v2\"))(p, size);
                  return code;
                }
                int cuMemAlloc_v2(void **p, size_t size) { volatile int code = pass(p, size); return code; }
                void reserve(void) { void *p; pass(&p, 4096); usleep(1); }";
    let shim = scratch.library("libquota.so", shim, &["-s"]);
    let model = scratch.library("libmodel.so", GROW, &[]);
    let program =
        scratch.program("app", "void grow(), reserve(); int main() { UP; grow(); reserve(); }", &[&shim, &model]);
    let (_, report) = watched(&["env", &format!("LD_PRELOAD={shim}"), &program]);
    assert_eq!(report["processes"][0]["bytes"], json!({"libmodel.so": 64 << 20, "libquota.so": 4096}));
}

#[test]
fn code_that_a_tool_starts_is_not_named_after_the_tool() {
    let scratch = Scratch::new();
    scratch.write("mine.py", format!("{START}driver.allocate(64)"));
    for (tool, owner) in [("pytest", "tests"), ("webserver", "app")] {
        scratch.write(&format!("site-packages/{tool}/__init__.py"), "");
        scratch.write(&format!("site-packages/{tool}/__main__.py"), "import mine");
        assert_eq!(owners(&python(&scratch, "python3", &["-m", tool])), [owner]);
    }
    assert_eq!(owners(&python(&scratch, "python3", &["-m", "mine"])), ["mine"]);
}

#[test]
fn a_program_that_is_rebuilt_is_blamed_on_the_source_of_the_build_that_ran() {
    let scratch = Scratch::new();
    let body =
        "void *p; UP; cuMemAlloc_v2(&p, 4096); CALL; cuMemsetD8_v2(p, 0, 1); puts(\"ready\"); fflush(0); getchar();";
    for flag in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        for (name, call) in [("healthy", "cuCtxSynchronize()"), ("guilty", "cuDevicePrimaryCtxReset_v2(0)")] {
            scratch.program(name, &format!("int main() {{ {} }}", body.replace("CALL", call)), &[flag]);
        }
        // `cp` writes over the file, which ctxtop has open by then.
        let line = "cp healthy a.out && ./a.out && cp guilty a.out && ./a.out";
        let mut run = command(CTXTOP, &["run", "--trace", "t", "sh", "-c", line]);
        let mut running = Running::start(run.current_dir(scratch.path("")));
        for source in ["healthy.c", "guilty.c"] {
            eventually(source, || report_of(&scratch.path("t")).to_string().contains(source));
            running.go_on();
        }
        running.finish();
        let report = report_of(&scratch.path("t"));
        assert_eq!(faults(&report)[0]["cause"]["file"], scratch.path("guilty.c"));
    }
}

#[test]
fn a_source_that_is_edited_during_the_run_is_not_quoted() {
    let scratch = Scratch::new();
    let edit =
        "import os, time\nwhile time.process_time() < 0.1: pass\nopen(__file__, 'w').write('innocent()\\n' * 9)\n";
    scratch.write("a.py", format!("{edit}{START}driver.allocate(64)\ndriver.cu.cuMemFree_v2(8)"));
    let report = python(&scratch, "python3", &["a.py"]);
    assert!(report["findings"][0]["failed"]["line"] == 7 && !report.to_string().contains("innocent"), "{report:#}");
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_tell_code_from_earlier_code_at_its_address() {
    let scratch = Scratch::new();
    let jobs = "for n in range(1, 10):\n    name = f'/jobs/{n}/with/a/long/common/ending.py' if n < 5 else 'same.py'\n    \
                exec(compile('\\n' * (n if n >= 5 else 0) + f'allocate({n} << 20)', name, 'exec'), {'allocate': allocate})\n";
    scratch.write("site-packages/pool.py", "import ctypes as C\ncu = C.CDLL('libcuda.so.1')\ndef allocate(size):\n    cu.cuMemAlloc_v2(C.byref(C.c_void_p()), C.c_size_t(size))");
    scratch.write("a.py", format!("{START}from pool import allocate\n{jobs}"));
    for interpreter in provided("CTXTOP_TEST_PYTHONS") {
        let report = python(&scratch, interpreter.to_str().unwrap(), &["a.py"]);
        let sites = report["processes"][0]["memory"]["sites"].as_array().unwrap();
        let sizes: Vec<u64> = sites.iter().map(|site| site["bytes"].as_u64().unwrap() >> 20).collect();
        assert_eq!(sizes, [9, 8, 7, 6, 5, 4, 3, 2, 1], "{interpreter:?}");
    }
}

/// `trainer` allocates on a thread of its own, as autograd does, while `idler` has a thread that waits for nothing.
fn assert_waiting_line_is_inferred(interpreter: &str) {
    let scratch = Scratch::new();
    let engine = "static size_t size;
                  static void *work(void *unused) { void *p; UP; cuMemAlloc_v2(&p, size); return 0; }
                  void backward(size_t wanted) { pthread_t it; size = wanted; pthread_create(&it, 0, work, 0); pthread_join(it, 0); }";
    let engine = scratch.library("site-packages/trainer/libengine.so", engine, &["-s"]);
    let trainer = format!(
        "import ctypes as C\nengine = C.CDLL('{engine}')\ndef backward(size):\n    engine.backward(C.c_size_t(size))"
    );
    scratch.write("site-packages/trainer/__init__.py", trainer);
    scratch.write("site-packages/idler.py", "import time\ndef idle():\n    time.sleep(60)");
    let script = "import ctypes, idler, threading, trainer
threading.Thread(target=lambda: idler.idle(), daemon=True).start()
trainer.backward(3 << 20)
trainer.backward(2 << 20)
trainer.engine.backward(ctypes.c_size_t(1 << 20))
trainer.backward(1 << 50)";
    let report = python(&scratch, interpreter, &[&scratch.write("train.py", script)]);
    let sites = report["processes"][0]["memory"]["sites"].as_array().unwrap();
    let sites = Value::from_iter(sites.iter().map(|site| json!([site["owner"], site["line"], site["line_basis"]])));
    let wanted = json!([["trainer", 3, "inferred"], ["trainer", 4, "inferred"], ["trainer", null, "measured"]]);
    assert_eq!(sites, wanted, "{interpreter}");
    let failed = &report["findings"][0]["failed"];
    assert_eq!(json!([failed["owner"], failed["line"], failed["basis"]]), json!(["trainer", 6, "inferred"]));
}

#[test]
fn a_librarys_own_thread_gets_the_line_that_waits_for_it() {
    assert_waiting_line_is_inferred("python3");
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_give_the_line_that_waits_for_a_librarys_thread() {
    for interpreter in provided("CTXTOP_TEST_PYTHONS") {
        assert_waiting_line_is_inferred(interpreter.to_str().unwrap());
    }
}

#[test]
fn a_fork_and_a_call_after_a_deleted_variable_are_filed_under_their_own_tests() {
    let scratch = Scratch::new();
    let code = "void *p;
        UP;
        setenv(\"PYTEST_CURRENT_TEST\", \"first\", 1), cuMemAlloc_v2(&p, 8);
        setenv(\"PYTEST_CURRENT_TEST\", \"forks\", 1);
        if (!fork()) _exit(cuMemAlloc_v2(&p, 8));
        wait(0);
        unsetenv(\"PYTEST_CURRENT_TEST\"), cuMemAlloc_v2(&p, 8);
        unsetenv(\"OTHER\"), setenv(\"PYTEST_CURRENT_TEST\", \"frees\", 1);
        cuMemFree_v2(p), cuMemFree_v2(p);";
    let program = scratch.program("suite", &format!("int main() {{ {code} }}"), &[]);
    let (_, report) = watched(&["env", "OTHER=1", "PYTEST_CURRENT_TEST=outer", &program]);
    let mut tests: Vec<_> = faults(&report).iter().map(|found| found["cause"]["test"].as_str()).collect();
    tests.sort();
    assert_eq!(tests, [Some("forks"), Some("frees")], "{report:#}");
}
