//! What must not reach a trace, or another user.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;

#[test]
fn no_argument_and_no_title_reaches_a_trace() {
    let scratch = Scratch::new();
    let script = scratch.write("serve.py", "import ctypes\nctypes.CDLL('libcuda.so.1').cuInit(0)\n");
    let titled = format!("exec -a 'worker SECRET' {} reset healthy", built("kinds"));
    let commands: [(&[&str], &str); 5] = [
        (&["python3", "-umserve", "--token", "SECRET"], "serve"),
        (&["python3", "-", "SECRET"], "python3"),
        (&["python3", "-uc", "key = 'SECRET'; import serve"], "python3"),
        (&["python3", "SECRET"], "python3"),
        (&["bash", "-c", &titled], "kinds"),
    ];
    for (words, name) in commands {
        let mut run = command(CTXTOP, &[&["run", "--trace", &scratch.path("t"), "--"], words].concat());
        finish(run.current_dir(scratch.path("")).stdin(std::fs::File::open(&script).unwrap()));
        let report = report_of(&scratch.path("t"));
        assert!(!report.to_string().contains("SECRET") && report["processes"][0]["name"] == name, "{report:#}");
    }
}

#[test]
fn the_agent_is_put_into_no_folder_that_a_group_can_change() {
    let scratch = Scratch::new();
    let shared = scratch.path("lab");
    let own = scratch.path("own");
    let link = scratch.path("lab/link");
    std::fs::create_dir(&shared).unwrap();
    std::fs::create_dir(&own).unwrap();
    std::fs::set_permissions(&own, PermissionsExt::from_mode(0o700)).unwrap();
    std::fs::set_permissions(&shared, PermissionsExt::from_mode(0o775)).unwrap();
    std::os::unix::fs::symlink(&own, &link).unwrap();
    for folder in [&shared, &link] {
        for words in [&["run", "printenv", "CUDA_INJECTION64_PATH"][..], &["env"]] {
            let done = finish(command(CTXTOP, words).env("TMPDIR", folder).env("XDG_CACHE_HOME", folder));
            assert!(done.out.contains("ctxtop-agent") && !done.out.contains(&shared), "{}", done.out);
        }
    }
}

/// The auditor is run by hand, as a child that has outlived ctxtop would run it.
#[test]
#[ignore = "needs root, to be two users"]
fn as_root_the_auditor_tells_only_its_own_user() {
    let scratch = Scratch::new();
    std::fs::set_permissions(scratch.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    let auditor = scratch.path("auditor.so");
    let copy = "cp \"$LD_AUDIT\" \"$0\"; basename \"$(dirname \"$LD_AUDIT\")\"";
    let name = ctxtop(&["run", "--libraries", "sh", "-c", copy, &auditor]).out;
    let listen = "import os, socket, subprocess, sys
os.seteuid(int(sys.argv[1]))
listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
listener.bind(b'\\0' + sys.argv[2].encode().ljust(32, b'-'))
listener.listen()
os.seteuid(0)
child = subprocess.Popen(['/bin/true'], env={'LD_AUDIT': sys.argv[3]}, user=61001)
print(len(listener.accept()[0].recv(9000)))
listener.close()
child.wait()";
    let heard = |user| finish(&mut command("python3", &["-c", listen, user, name.trim(), &auditor])).out;
    assert_eq!([heard("61001"), heard("61002")], ["2\n", "0\n"]);
}
