//! The three kinds of edit: a merge, JSON operations, and replacing text.

use json_patch::jsonptr::PointerBuf;
use json_patch::{PatchErrorKind, PatchOperation};
use serde::Deserialize;
use serde_json::Value;

use super::fields::{Fields, Invalid};
use super::remarks::Remark;
use super::strategic::{self, ListOrder};
use crate::size::{MAX_OBJECT_WEIGHT, Measure, measure};
use crate::text::brief;

const MOST_EDITS: usize = 100;
/// The copies of a patch may add twice the object and this. Each could else double it.
const COPY_ALLOWANCE: usize = 4 << 10;
/// The most that the API server takes in one request.
const LARGEST_RESULT: usize = 3 << 20;
const DEEPEST_RESULT: usize = 100;
const NO_POINTER: &str = "is not a JSON pointer; write it like /data/key, with ~1 for a / within a key";

#[derive(Debug, Clone, Default)]
pub struct Edits {
    merge: Option<Value>,
    json: Vec<PatchOperation>,
    text: Vec<TextEdit>,
}

#[derive(Debug, Clone)]
struct TextEdit {
    path: PointerBuf,
    find: String,
    replace: String,
}

impl Edits {
    pub fn read(spec: &Fields<'_>) -> Result<Self, Invalid> {
        let (json, text) = (spec.list("json")?, spec.list("text")?);
        let merge = spec.mapping("merge")?.filter(|merge| !merge.is_empty());
        if merge.is_none() && json.is_empty() && text.is_empty() {
            return Err(Invalid::new("it has no edit; add spec.merge, spec.json or spec.text"));
        } else if json.len() + text.len() > MOST_EDITS {
            return Err(Invalid::new(format!("it has more than the limit of {MOST_EDITS} edits; split it")));
        }
        Ok(Self {
            merge: merge.cloned().map(Value::Object),
            json: json.iter().enumerate().map(operation).collect::<Result<_, _>>()?,
            text: text.iter().enumerate().map(TextEdit::read).collect::<Result<_, _>>()?,
        })
    }

    /// What its copies can add to an object of this many bytes.
    pub fn most_copied(&self, object: usize) -> usize {
        let copies = self.json.iter().any(|operation| matches!(operation, PatchOperation::Copy(_)));
        if copies { 2 * object + COPY_ALLOWANCE } else { 0 }
    }

    pub fn apply(&self, object: &mut Value, order: ListOrder) -> Result<Vec<Remark>, String> {
        let mut remarks = Vec::new();
        if let Some(merge) = &self.merge {
            remarks = strategic::merge(object, merge, order).map_err(|why| format!("spec.merge: {why}"))?;
        }
        let mut may_copy = self.most_copied(measure(object).bytes);
        for (index, operation) in self.json.iter().enumerate() {
            if let PatchOperation::Copy(copy) = operation
                && let Some(source) = object.pointer(copy.from.as_str()).map(measure)
            {
                if source.bytes > may_copy || source.weight + measure(object).weight > MAX_OBJECT_WEIGHT {
                    return Err(format!(
                        "spec.json[{index}]: the copies pass the limit of twice the object; copy less"
                    ));
                }
                may_copy -= source.bytes;
            }
            json_patch::patch_unsafe(object, std::slice::from_ref(operation))
                .map_err(|error| explain(operation, &error.kind))
                .and_then(|()| check_bounds(object))
                .map_err(|why| format!("spec.json[{index}]: {why}"))?;
        }
        for (index, edit) in self.text.iter().enumerate() {
            edit.apply(object).map_err(|why| format!("spec.text[{index}]: {why}"))?;
        }
        check_bounds(object).map(|()| remarks)
    }
}

fn pointer(fields: &Fields<'_>, key: &str) -> Result<PointerBuf, Invalid> {
    PointerBuf::parse(fields.required_text(key)?).map_err(|_| fields.wrong(key, NO_POINTER))
}

fn operation((index, value): (usize, &Value)) -> Result<PatchOperation, Invalid> {
    let place = format!("spec.json[{index}]");
    let fields = Fields::of(&place, value, &["op", "path", "value", "from"])?;
    pointer(&fields, "path")?;
    match fields.required_text("op")? {
        "move" | "copy" => drop(pointer(&fields, "from")?),
        "add" | "replace" | "test" | "remove" => {}
        _ => return Err(fields.wrong("op", "is unknown; write add, remove, replace, move, copy or test")),
    }
    PatchOperation::deserialize(value).map_err(|_| Invalid::new(format!("{place} lacks value; add it")))
}

fn explain(operation: &PatchOperation, fault: &PatchErrorKind) -> String {
    let path = match (operation, fault) {
        (PatchOperation::Move(it), PatchErrorKind::InvalidFromPointer) => &it.from,
        (PatchOperation::Copy(it), PatchErrorKind::InvalidFromPointer) => &it.from,
        _ => operation.path(),
    };
    let path = brief(path.as_str(), 200);
    match fault {
        PatchErrorKind::TestFailed => {
            format!("{path} has another value than the test expects; update the patch")
        }
        PatchErrorKind::CannotMoveInsideItself => format!("{path} lies within what is moved; correct it"),
        _ => format!("{path} points to nothing in the object; correct the path"),
    }
}

fn check_bounds(object: &Value) -> Result<(), String> {
    let Measure { bytes, depth, .. } = measure(object);
    if bytes > LARGEST_RESULT || depth > DEEPEST_RESULT {
        let limit = LARGEST_RESULT >> 20;
        return Err(format!(
            "the object passes the limit of {limit} MiB or {DEEPEST_RESULT} levels; add less"
        ));
    }
    Ok(())
}

impl TextEdit {
    fn read((index, value): (usize, &Value)) -> Result<Self, Invalid> {
        let place = format!("spec.text[{index}]");
        let fields = Fields::of(&place, value, &["path", "find", "replace"])?;
        let (path, find) = (pointer(&fields, "path")?, fields.required_text("find")?);
        if find.is_empty() {
            return Err(fields.wrong("find", "is empty; quote a text that occurs once"));
        }
        Ok(Self { path, find: find.into(), replace: fields.required_text("replace")?.into() })
    }

    fn apply(&self, object: &mut Value) -> Result<(), String> {
        let path = brief(self.path.as_str(), 200);
        let text = match object.pointer_mut(self.path.as_str()) {
            Some(Value::String(text)) => text,
            Some(_) => return Err(format!("{path} is not a string; use spec.merge or spec.json")),
            None => return Err(format!("{path} points to nothing in the object; correct the path")),
        };
        match text.find(&self.find).zip(text.rfind(&self.find)) {
            None => Err(format!("`find` does not occur in {path}; copy it from the text as it is now")),
            Some((first, last)) if first != last => {
                Err(format!("`find` occurs more than once in {path}; lengthen it until it is unique"))
            }
            Some((at, _)) => {
                text.replace_range(at..at + self.find.len(), &self.replace);
                Ok(())
            }
        }
    }
}
