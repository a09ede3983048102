use super::*;
use crate::script::source::decode;
use proptest::prelude::*;

fn mistakes(text: &str) -> Vec<(u32, usize, String)> {
    parse("t.ctx", text).unwrap_err().mistakes.into_iter().map(|m| (m.line, m.column, m.message)).collect()
}

#[test]
fn every_mistake_has_its_place_and_a_suggestion() {
    let found = mistakes("a: acquire\na: pussh primary\nb: push primry\na: sync => SUCESS\npop\n");
    let places: Vec<_> = found.iter().map(|(line, column, _)| (*line, *column)).collect();
    assert_eq!(places, [(2, 4), (3, 9), (4, 12), (5, 1)]);
    for ((.., message), hint) in found.iter().zip(["`push`?", "`primary`?", "`SUCCESS`?", "`app: pop"]) {
        assert!(message.contains(hint), "{message}");
    }
}

#[test]
fn a_name_must_be_made_before_it_is_used() {
    for text in
        ["a: push primary", "a: free x", "a: launch m", "expect current w = none", "a: create c\nrestart\na: push c"]
    {
        assert!(mistakes(text)[0].2.contains("nothing has made"), "{text}");
    }
}

#[test]
fn sizes_are_read_as_people_write_them() {
    for (size, bytes) in
        [("512 MiB", 512 << 20), ("512mb", 512 << 20), ("1.5GiB", 3 << 29), ("4_096", 4096), ("7 bytes", 7)]
    {
        let script = parse("t", &format!("a: alloc x {size} # why")).unwrap();
        assert_eq!(script.steps().next().unwrap().action, Action::Alloc { name: "x".into(), bytes });
    }
    for size in ["-1MiB", "1.5", "1,5GiB", "99999999999TiB", "9 furlongs", "NaN"] {
        assert!(mistakes(&format!("a: alloc x {size}"))[0].2.contains("not a size"), "{size}");
    }
}

#[test]
fn an_ordinary_file_reads_like_a_clean_one() {
    let clean = parse("t", "a: acquire\na: push primary => SUCCESS\nexpect stack main = primary").unwrap();
    let messy = "\u{feff}a :\tACQUIRE \r\nA: Push PRIMARY=>cuda_success\r\nEXPECT Stack MAIN=Primary\r\n\r\n";
    let little_endian: Vec<u8> = messy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big_endian: Vec<u8> = messy.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let old_mac = messy.replace("\r\n", "\r");
    for bytes in [messy.as_bytes(), &little_endian, &big_endian, old_mac.as_bytes()] {
        assert_eq!(parse("t", &decode(bytes).unwrap()).unwrap().lines, clean.lines);
    }
}

#[test]
fn another_encoding_is_refused_with_its_line_and_the_remedy() {
    let cases: [(&[u8], &str); 4] = [
        (b"say caf\xc3\xa9\r\na: pop\rsay caf\xe9\n", "line 3 has bytes that are not valid UTF-8"),
        (b"\xff\xfea\0\n\0\x00\xd8", "line 2 has bytes that are not valid UTF-16LE"),
        (b"a\0:\0", "UTF-16 with no byte order mark: line 1"),
        (b"\0a\0:", "UTF-16 with no byte order mark: line 1"),
    ];
    for (bytes, cause) in cases {
        let message = decode(bytes).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("as UTF-8"), "{message}");
    }
}

#[test]
fn a_replacement_character_that_was_typed_is_text() {
    assert_eq!(decode("say \u{fffd}".as_bytes()).unwrap(), "say \u{fffd}");
}

#[test]
fn the_step_limit_is_stated() {
    assert!(mistakes(&"a: pop\n".repeat(MAX_STEPS + 9))[0].2.contains("at most 250000 steps"));
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn any_bytes_give_a_script_or_printable_errors(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
        if let Err(refusal) = decode(&bytes) {
            prop_assert!(refusal.to_string().contains("as UTF-8"));
        }
        // Random bytes are seldom UTF-8, so they are made into text to reach the parser.
        let text = String::from_utf8_lossy(&bytes).replace('\0', "");
        if let Err(errors) = parse("t", &decode(text.as_bytes()).unwrap()) {
            prop_assert!(!errors.to_string().contains('\x1b'));
        }
    }

    #[test]
    fn a_step_reads_back_as_it_is_printed(
        verb in prop::sample::select(&VERBS[..]),
        rest in prop::collection::vec(prop::sample::select(&["x", "1", "gpu", "legacy", "primary", "on", "1.5k", "é", "=>", "spin", "stream", "event", "capture", "local", "nonblocking"][..]), 0..4),
    ) {
        let prelude = "a: acquire\na: create x\na: alloc x 1\na: load x\na: stream x\na: event x\na: enter 1\n";
        if let Ok(script) = parse("t", &format!("{prelude}a: {verb} {}", rest.join(" "))) {
            let step = script.steps().last().unwrap();
            let again = parse("t", &format!("{prelude}{}", step.text())).unwrap();
            prop_assert_eq!(&again.steps().last().unwrap().action, &step.action);
        }
    }
}
