//! Findings that a project has chosen to live with: one `KIND [OWNER [SITE]]` a line.

use crate::diagnose::{Finding, KINDS};
use crate::event::Frame;
use crate::text::{self, clean};
use crate::world::Mark;
use anyhow::{Result, bail};
use std::path::Path;
use wildmatch::WildMatch;

const FIELDS: [&str; 3] = ["kind", "owner", "site"];
const MOST_ENTRIES: usize = 10_000;

/// One `KIND [OWNER [SITE]]`. `--overrule` takes the same.
#[derive(Clone)]
pub(super) struct Rule {
    line: usize,
    pub text: String,
    /// In the order of `FIELDS`.
    patterns: [WildMatch; 3],
}

#[derive(Default)]
pub struct Suppressions(Vec<Rule>);

/// What one entry hid.
pub struct Hidden {
    pub line: usize,
    pub text: String,
    pub findings: Vec<Finding>,
}

fn parse_line(line: &str) -> Result<Option<[WildMatch; 3]>, String> {
    let words = shlex::split(line).ok_or("a quote is not closed")?;
    let mut values: [Option<&str>; 3] = [None; 3];
    for word in &words {
        let (at, value) = match word.split_once('=') {
            Some((key, value)) => (FIELDS.iter().position(|field| key.eq_ignore_ascii_case(field)), value),
            None => (values.iter().position(Option::is_none), word.as_str()),
        };
        let at = match at {
            Some(at) if values[at].is_none() => at,
            _ => return Err(format!("`{word}` does not fit: write KIND [OWNER [SITE]], or kind=, owner= and site=")),
        };
        values[at] = Some(value);
    }
    let patterns = values.map(|value| WildMatch::new_case_insensitive(value.unwrap_or("*")));
    if !KINDS.iter().any(|kind| patterns[0].matches(kind.name)) {
        let kind = values[0].unwrap_or_default();
        let hint = match text::nearest(kind, KINDS.iter().map(|kind| kind.name)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`ctxtop explain` lists them".to_owned(),
        };
        return Err(format!("there is no kind `{kind}`: {hint}"));
    }
    Ok((!words.is_empty()).then_some(patterns))
}

/// Whether the pattern fits the end of the frame's path, with its line or without.
fn names_frame(site: &WildMatch, frame: &Frame) -> bool {
    let mut path = frame.file.as_deref().unwrap_or_default();
    while !site.matches(path) && !site.matches(&format!("{path}:{}", frame.line.unwrap_or(0))) {
        let Some((_, rest)) = path.split_once('/') else { return false };
        path = rest;
    }
    true
}

impl Rule {
    /// None for a line that is blank or a comment.
    pub fn parse(line: usize, source: &str) -> Result<Option<Rule>, String> {
        let text: String = source.trim().chars().map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
        Ok(parse_line(&text)?.map(|patterns| Rule { line, text, patterns }))
    }

    pub fn names_kind(&self, kind: &str) -> bool {
        self.patterns[0].matches(kind)
    }

    pub fn names_every_owner(&self) -> bool {
        self.patterns[1].matches("")
    }

    pub fn names_call(&self, call: &Mark) -> bool {
        let [_, owner, site] = &self.patterns;
        let is_at_site = site.matches("") || call.origin.frames.iter().any(|frame| names_frame(site, frame));
        owner.matches(call.owner()) && is_at_site
    }

    fn matches(&self, finding: &Finding) -> bool {
        let accesses = finding.accesses().into_iter().map(|touch| &touch.call);
        self.names_kind(finding.kind.name)
            && finding.lead().into_iter().chain(accesses).any(|call| self.names_call(call))
    }

    /// Whether it names what all of a finding's call paths have in common, and so also those that were not kept.
    fn matches_every_path(&self, finding: &Finding) -> bool {
        let site = &self.patterns[2];
        let shared = finding.lead().map_or(Vec::new(), |lead| lead.origin.telling_frames());
        self.matches(finding) && (site.matches("") || shared.iter().any(|frame| names_frame(site, frame)))
    }
}

impl Suppressions {
    pub fn load(path: &Path) -> Result<Suppressions> {
        let text = crate::script::read(path)?;
        let mut entries = Vec::new();
        let mut mistakes = Vec::new();
        for (line, source) in (1..).zip(text.lines()) {
            match Rule::parse(line, source) {
                Ok(None) => {}
                _ if entries.len() + mistakes.len() >= MOST_ENTRIES => {
                    bail!("{} has more than {MOST_ENTRIES} entries. Use `*` to cover several in one", path.display())
                }
                Ok(Some(rule)) => entries.push(rule),
                Err(mistake) => mistakes
                    .push(clean(&format!("{}:{line}: {}", path.display(), text::shorten(&mistake, 200))).into_owned()),
            }
        }
        if !mistakes.is_empty() {
            bail!("{}", mistakes.join("\n"));
        }
        Ok(Suppressions(entries))
    }

    /// Returns the findings that remain, and what each entry hid.
    pub fn apply(&self, findings: &[Finding]) -> (Vec<Finding>, Vec<Hidden>) {
        let mut hidden = Vec::new();
        for entry in &self.0 {
            let findings = findings.iter().filter_map(|finding| finding.part(|path| entry.matches(path))).collect();
            hidden.push(Hidden { line: entry.line, text: entry.text.clone(), findings });
        }
        (findings.iter().filter_map(|finding| self.rest_of(finding)).collect(), hidden)
    }

    /// Returns the call paths of a finding that no entry names. One whose paths were not all kept may have such a one.
    fn rest_of(&self, finding: &Finding) -> Option<Finding> {
        let rest = finding.part(|path| !self.0.iter().any(|entry| entry.matches(path)));
        let may_have_more = finding.has_more_paths() && !self.0.iter().any(|entry| entry.matches_every_path(finding));
        rest.or(may_have_more.then(|| finding.clone()))
    }
}
