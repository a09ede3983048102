//! The course, embedded in the binary.

pub struct Lesson {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! course {
    ($($name:literal),* $(,)?) => {
        &[$(Lesson { name: $name, text: include_str!(concat!("../../assets/lessons/", $name, ".ctx")) }),*]
    };
}

/// In the order in which to take them.
pub static ALL: &[Lesson] = course![
    "what-is-a-context",
    "the-stack",
    "threads",
    "primary-basics",
    "the-runtime",
    "contexts-take-turns",
    "stalled-by-neighbour",
    "reset-under-owner",
    "over-release",
    "foreign-context",
    "destroyed-under-owner",
    "context-displaced",
    "unbalanced-stack",
    "no-current-context",
    "stale-handle",
    "capture-broken",
    "missed-by-capture",
    "context-leak",
    "out-of-memory",
    "memory-growth",
    "flags-changed",
    "wrong-device",
    "stray-context",
    "fork-after-init",
    "sticky-error",
    "late-teardown",
    "release-at-exit",
    "good-neighbour",
];

/// No part of the course, but listed after it.
pub static SANDBOX: Lesson = Lesson {
    name: "sandbox",
    text: "title Sandbox: type your own actions\nsay Press : and type actions, such as `torch: cudaMalloc x 1GiB` or `numba: reset`. Tab completes, Esc closes the line, and w then saves it all as a script.\n",
};

impl Lesson {
    pub fn title(&self) -> &'static str {
        self.text.lines().find_map(|line| line.strip_prefix("title ")).unwrap_or(self.name)
    }
}

pub fn find(name: &str) -> Option<&'static Lesson> {
    ALL.iter().find(|lesson| lesson.name.eq_ignore_ascii_case(name))
}

/// The lesson that follows the one of this name.
pub fn after(name: &str) -> Option<&'static Lesson> {
    ALL.iter().skip_while(|lesson| lesson.name != name).nth(1)
}
