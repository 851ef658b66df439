//! Gives the integers of `spec.set` the type that `helm --set` would, without a command line.
//!
//! Helm reads each number in a values file as a float: 1000000 then renders as `1e+06`, and
//! `eq .Values.n 3` is an error. Only `--set` makes integers, but anyone on the node can read a command
//! line. So the chart gains one template, which renders first, outputs nothing and retypes them.

use serde_json::Value;

use super::set::{Path, Step};

/// The path in the chart and the text of that template, if one is needed.
pub fn retyping_template<'a>(integers: impl Iterator<Item = (&'a Path, i64)>) -> Option<(String, String)> {
    let (mut local, mut global) = (String::new(), String::new());
    for (path, number) in integers {
        let is_global = matches!(path.steps().first(), Some(Step::Key(key)) if key == "global");
        let text = if is_global { &mut global } else { &mut local };
        text.push_str(&assignment(path.steps(), format!("(int64 \"{number}\")")));
    }
    if local.is_empty() && global.is_empty() {
        return None;
    }
    // Each subchart has its own copy of the globals.
    let text = format!(
        "{{{{- define \"manifestd.globals\" }}}}{global}\
         {{{{- range .Subcharts }}}}{{{{ include \"manifestd.globals\" . }}}}{{{{ end }}}}{{{{ end }}}}\
         {{{{- include \"manifestd.globals\" . }}}}{local}"
    );
    // Helm renders the deepest path first.
    Some((format!("templates/{}manifestd-set.yaml", "_/".repeat(30)), text))
}

/// An action that puts `value` at `steps`. Maps can be changed in place; lists have to be rebuilt.
fn assignment(steps: &[Step], value: String) -> String {
    let Some((last, parent)) = steps.split_last() else { return String::new() };
    let literal = |step: &Step| match step {
        Step::Key(key) => format!(" {}", Value::from(key.as_str())),
        Step::Index(index) => format!(" {index}"),
    };
    let holder = format!("(index .Values{})", parent.iter().map(literal).collect::<String>());
    match last {
        Step::Key(_) => format!("{{{{- $_ := set {holder}{} {value} }}}}", literal(last)),
        Step::Index(at) => {
            let after = at + 1;
            assignment(
                parent,
                format!("(concat (slice {holder} 0 {at}) (list {value}) (slice {holder} {after}))"),
            )
        }
    }
}
